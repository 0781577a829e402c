"""How to install a workspace's dependencies with its own package manager."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from datetime import date
from pathlib import Path

from demur.core.rules.paths import is_within
from demur.stacks.common.environment import Recipe
from demur.stacks.common.parsing import parse_yaml, read_file, without_logins
from demur.stacks.common.project import Project
from demur.stacks.node.generation import NODE_HEADERS, uses_prisma
from demur.stacks.node.locks import addresses_in, addresses_in_lock
from demur.stacks.node.manifest import (
    BERRY,
    MANIFEST,
    NPM,
    PNPM,
    PNPM_WORKSPACE,
    Manager,
    PackageJson,
    lock_of,
    manager_of,
    manifest_of,
    members_of,
)

MANAGER_FOLDER = "~/.package-manager"

_PREPARE = "~/prepare.cjs"
_REGISTRIES = "~/registries"
_PNPM_HOOKS = (".pnpmfile.cjs", ".pnpmfile.mjs")
_START = f"set -e; export PATH={MANAGER_FOLDER}/node_modules/.bin:$PATH YARN_IGNORE_PATH=1"
_BERRY = "export YARN_NODE_LINKER=node-modules YARN_ENABLE_IMMUTABLE_INSTALLS=false YARN_ENABLE_TELEMETRY=false"
_BERRY_REGISTRY = """grep -qs npmRegistryServer .yarnrc.yml ~/.yarnrc.yml ||
export YARN_NPM_REGISTRY_SERVER="${YARN_NPM_REGISTRY_SERVER:-$(cd; npm config get registry)}\""""
# Some versions of npm run `prepare` in spite of --ignore-scripts, and every manager runs that of a git dependency.
_NO_CODE = """mkdir ~/no-git; ln -s "$(which false)" ~/no-git/git
export PATH=~/no-git:$PATH npm_config_script_shell=true"""
# Browsers are not part of an environment.
_NO_BROWSERS = """export CYPRESS_INSTALL_BINARY=0 PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD=1 CHROMEDRIVER_SKIP_DOWNLOAD=true
export PUPPETEER_SKIP_DOWNLOAD=1 PUPPETEER_SKIP_CHROMIUM_DOWNLOAD=1"""
_VERIFY = """const [algorithm, wanted] = process.argv[1].split("."), archive = fs.readFileSync(process.argv[2]);
if (require("crypto").createHash(algorithm).update(archive).digest("hex") !== wanted) {
  console.error("The package manager does not have the hash that packageManager names in package.json.");
  process.exit(1);
}"""
_RUNS_CODE = r"(?i)^(git|ssh|gist|bitbucket|exec)|\.git\b|#commit=|//codeload\."
_LEFTOVERS = ("~/.npm", "~/.cache", "~/.bun", "~/.yarn", "~/.local/share/pnpm", "~/no-git")
# The settings that a download gets from the project, in lower case and without their hyphens.
_SAFE = (
    r"(@[\w.]+:)?registry|registries|npm(registryserver|scopes)|unsafehttpwhitelist|packages|catalogs?|overrides|force"
    r"|\w*peer\w*|\w*hoist\w*|nodelinker|nmmode|installstrategy|installlinks|packageextensions|patcheddependencies"
    r"|\w*builtdependencies|allowbuilds|dangerouslyallowallbuilds|ignorescripts|enablescripts|supportedarchitectures"
    r"|(link|prefer)workspacepackages|resolutionmode|ignoredoptionaldependencies|compressionlevel|packagelock"
    r"|excludelinksfromlockfile|sharedworkspacelockfile|minimumreleaseage\w*|enabletransparentworkspaces"
)
_LINES = (".npmrc", ".yarnrc")
_YAML = (".yarnrc.yml", PNPM_WORKSPACE)


def recipe(root: Project, day: date | None = None) -> Recipe | None:
    """With a `day`, npm takes no version that was released after it."""
    if not root.has(MANIFEST):
        return None
    packages, manager, settings = [root, *members_of(root)], manager_of(root), _safe_settings(root)
    local = [path for package in packages for _, _, paths in local_files(package) for path in paths]
    others = [root.path(name) for name in (*manager.locks, *_PNPM_HOOKS) if root.has(name)]
    inputs = sorted({*(package.path(MANIFEST) for package in packages), *others, *patches_of(root), *local})
    manifests = [path for path in inputs if posixpath.basename(path) == MANIFEST]
    addresses = [*addresses_in_lock(lock_of(root)), *addresses_in("\n".join(settings.values()))]
    addresses += (address for path in manifests for address in _addresses_in_manifest(root.sources.text(path)))

    is_berry = manager.package == BERRY.package
    start = [_START, *[_BERRY] * is_berry]
    prepare = f"node {_PREPARE} {shlex.join(f'./{posixpath.relpath(path, root.folder)}' for path in manifests)}"
    fetch = [*start, *[_BERRY_REGISTRY] * is_berry, *_install_manager(manager), prepare]
    fetch += [f"export npm_config_before={day}T23:59:59Z"] * bool(day)
    patch = ["[ ! -x node_modules/.bin/patch-package ] || node_modules/.bin/patch-package"] * bool(patches_of(root))
    build = [NODE_HEADERS, _NO_BROWSERS, *patch, manager.build]
    with_hooks = manager.download.replace(" --ignore-pnpmfile", "")
    needs_code = (
        any(re.search(_RUNS_CODE, address) for address in addresses)
        or root.has(*_PNPM_HOOKS)
        or any(map(uses_prisma, packages))  # its install script downloads its engines, and hides a failure to
    )
    return Recipe(
        tuple(inputs),
        download="" if needs_code else "\n".join([*fetch, _NO_CODE, manager.download]),
        download_running_code="\n".join([f"cp {_REGISTRIES} ~/.npmrc", *fetch, with_hooks, *build, ": >~/built"]),
        build="\n".join(["[ ! -e ~/built ] || exit 0", *start, *build]),
        registries=tuple(sorted(set(map(_registry, addresses)))),
        files=settings
        | {_REGISTRIES: _user_registries(), _PREPARE: Path(__file__).with_name("prepare.cjs").read_text()},
        leftovers=_LEFTOVERS,
    )


def patches_of(root: Project) -> list[str]:
    """The patches that are applied to dependencies."""
    folders = (f"{root.path('patches')}/", f"{root.path('.yarn/patches')}/")
    return [path for path in root.sources.paths if path.startswith(folders) and path.endswith((".patch", ".diff"))]


def local_files(package: Project) -> Iterator[tuple[str, str, list[str]]]:
    """For each dependency on a folder or archive of the tree: its name, its path, and the files that decide it."""
    for name, wanted in manifest_of(package).dependencies.items():
        if local := re.fullmatch(r"(?:(file|link|portal):|(?=\.\.?/))(.*)", wanted):
            source = package.path(local[2])
            is_linked = local[1] in ("link", "portal") or manager_of(package).program == NPM.program
            own = (source, posixpath.normpath(f"{source}/{MANIFEST}"))
            paths = (path for path in package.sources.paths if (path in own if is_linked else is_within(path, source)))
            yield name, source, list(paths)


def _install_manager(manager: Manager) -> list[str]:
    """Lines that install the package manager in home, where only the user's own settings choose the registry."""
    if manager.program == NPM.program and not manager.is_pinned:
        return []
    wanted, steps = f"{manager.package}@{manager.version}", []
    # For Yarn 2 and later, the hash is of a build from Yarn's own site, which the one in the registry may differ from.
    if manager.checksum and manager.package != BERRY.package:
        steps = [f"npm pack --silent {wanted}", f"node -e {shlex.quote(_VERIFY)} {manager.checksum} *.tgz"]
        wanted = "./*.tgz"
    steps.append(f"npm install --no-audit --no-fund {wanted}")
    if manager.is_pinned and manager.program == PNPM.program:  # a newer one may not start on this Node
        steps.append(f"pnpm store path >/dev/null || npm install --no-audit --no-fund pnpm@{PNPM.version}")
    return [f"mkdir {MANAGER_FOLDER}; (cd {MANAGER_FOLDER}; echo {{}} >{MANIFEST}; {'; '.join(steps)})"]


def _addresses_in_manifest(source: str) -> Iterator[str]:
    manifest = PackageJson(source)
    ranges = [*manifest.dependencies.values()]
    ranges += (text for key in ("peerDependencies", "overrides", "resolutions") for text in manifest[key].walk())
    others = (text for key in ("pnpm", "catalog", "catalogs", "workspaces") for text in manifest[key].walk())
    yield from addresses_in(" ".join((*ranges, *others)))
    yield from (f"github:{text}" for text in ranges if re.fullmatch(r"\w[\w.-]*/[\w.-]+(#.*)?", text))


def _registry(address: str) -> str:
    """The registry that a package's archive lies in; any other address as it is, less its revision."""
    archive = re.match(r"(https?://.+?)/(?:@[^/]+/)?[^/]+/-/", address)
    return archive[1] if archive else address.partition("#")[0].rstrip("/")


def _safe_settings(root: Project) -> dict[str, str]:
    """The project's settings files by path, cut down to what chooses packages and can start no program.

    Nothing in them names a variable, since the download's variables may hold logins.
    """
    files = {}
    for name in filter(root.has, _LINES):
        pairs = re.findall(r"""(?m)^[ \t]*("?([\w@:.-]+)(?:\[\])?"?[ \t=].*)""", root.text(name))
        files[root.path(name)] = "".join(f"{line}\n" for line, key in pairs if _is_safe(key, line))
    for name in filter(root.has, _YAML):
        kept = {key: each.value for key, each in parse_yaml(root.text(name), typed=True).items() if _is_safe(key, "")}
        files[root.path(name)] = re.sub(r"\$(?=\{)", "", json.dumps(kept, default=str, ensure_ascii=False))
    if registry := re.search(r"""(?m)^\s*registry\s*=.*?["'](https?://[^"'$\s]+)""", root.text("bunfig.toml")):
        files[root.path("bunfig.toml")] = f"[install]\nregistry = {json.dumps(registry[1])}\n"
    return files


def _user_registries() -> str:
    """The lines of the user's .npmrc that choose a registry, without logins, for a download that runs code."""
    lines = re.findall(r"(?m)^ *((?:@[\w.-]+:)?registry *= *\S+://\S+)", read_file(Path.home() / ".npmrc"))
    return without_logins("".join(f"{line}\n" for line in lines))


def _is_safe(key: str, line: str) -> bool:
    return bool(re.fullmatch(_SAFE, key.lower().replace("-", ""))) and not re.search(r"[$\\]", line)
