"""How to install a workspace's dependencies with its own package manager."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from demur.core.rules.paths import is_within
from demur.stacks.common.environment import Recipe
from demur.stacks.common.project import Project
from demur.stacks.node.generation import NODE_HEADERS, uses_prisma
from demur.stacks.node.locks import addresses_in, addresses_in_lock
from demur.stacks.node.managers import BERRY, NPM, Manager, lock_of, manager_of
from demur.stacks.node.manifest import MANIFEST, manifest_of, members_of, strings_in
from demur.stacks.node.settings import safe_settings, user_registries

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
_NO_BROWSERS = "export CYPRESS_INSTALL_BINARY=0 PUPPETEER_SKIP_DOWNLOAD=1 PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD=1"
_RUNS_CODE = r"(?i)^(git|ssh|gist|bitbucket|exec)|\.git\b|#commit=|//codeload\."
_LEFTOVERS = ("~/.npm", "~/.cache", "~/.bun", "~/.yarn", "~/.local/share/pnpm", "~/no-git")


def recipe(root: Project) -> Recipe | None:
    if not root.has(MANIFEST):
        return None
    packages, manager, settings = [root, *members_of(root)], manager_of(root), safe_settings(root)
    local = [path for package in packages for _, _, paths in local_files(package) for path in paths]
    others = [root.path(name) for name in (*manager.locks, *_PNPM_HOOKS) if root.has(name)]
    inputs = sorted({*(package.path(MANIFEST) for package in packages), *others, *patches_of(root), *local})
    manifests = [path for path in inputs if posixpath.basename(path) == MANIFEST]
    addresses = [*addresses_in_lock(lock_of(root)), *addresses_in("\n".join(settings.values()))]
    for path in manifests:
        addresses += _addresses_in_manifest(Project(root.sources, posixpath.dirname(path) or "."))

    is_berry = manager.package == BERRY.package
    start = [_START, *[_BERRY] * is_berry]
    prepare = f"node {_PREPARE} {shlex.join(f'./{posixpath.relpath(path, root.folder)}' for path in manifests)}"
    fetch = [*start, *[_BERRY_REGISTRY] * is_berry, *_get(manager), prepare]
    patch = ["[ ! -x node_modules/.bin/patch-package ] || node_modules/.bin/patch-package"] * bool(patches_of(root))
    build = [NODE_HEADERS, _NO_BROWSERS, *patch, manager.build]
    needs_code = (
        any(re.search(_RUNS_CODE, address) for address in addresses)
        or any(map(root.has, _PNPM_HOOKS))
        or any(map(uses_prisma, packages))  # its install script downloads its engines, and hides a failure to
    )
    return Recipe(
        tuple(inputs),
        download="" if needs_code else "\n".join([*fetch, _NO_CODE, manager.download]),
        download_running_code="\n".join(
            [
                f"cp {_REGISTRIES} ~/.npmrc",
                *fetch,
                manager.download.replace(" --ignore-pnpmfile", ""),
                *build,
                ": >~/built",
            ]
        ),
        build="\n".join(["[ ! -e ~/built ] || exit 0", *start, *build]),
        registries=tuple(sorted(set(map(_registry, addresses)))),
        files=settings
        | {_REGISTRIES: user_registries(), _PREPARE: Path(__file__).with_name("prepare.cjs").read_text()},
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
            wanted_paths = (source, posixpath.normpath(f"{source}/{MANIFEST}"))
            paths = package.sources.paths
            yield (
                name,
                source,
                [path for path in paths if (path in wanted_paths if is_linked else is_within(path, source))],
            )


def _get(manager: Manager) -> list[str]:
    """From the user's own registry, since the project's settings do not reach the home folder."""
    if manager.program == NPM.program and not manager.is_pinned:
        return []
    install = f"npm install --no-audit --no-fund {manager.package}@{manager.version}"
    return [f"mkdir {MANAGER_FOLDER}; (cd {MANAGER_FOLDER}; echo {{}} >{MANIFEST}; {install})"]


def _addresses_in_manifest(package: Project) -> Iterator[str]:
    manifest = manifest_of(package)
    tables = [
        manifest.fields.get(key)
        for key in ("peerDependencies", "overrides", "resolutions", "pnpm", "catalog", "catalogs", "workspaces")
    ]
    for wanted in strings_in([manifest.dependencies, *tables]):
        yield from addresses_in(wanted)
    for wanted in strings_in([manifest.dependencies, *tables[:3]]):
        if re.fullmatch(r"\w[\w.-]*/[\w.-]+(#.*)?", wanted):
            yield f"github:{wanted}"


def _registry(address: str) -> str:
    """The registry that a package's archive lies in; any other address as it is, less its revision."""
    archive = re.match(r"(https?://.+?)/(?:@[^/]+/)?[^/]+/-/", address)
    return archive[1] if archive else address.partition("#")[0].rstrip("/")
