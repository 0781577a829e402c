"""package.json, the workspace that a package belongs to, and its package manager."""

import posixpath
import re
from functools import lru_cache
from typing import NamedTuple

from demur.stacks.common.parsing import Parsed, parse_json, parse_yaml
from demur.stacks.common.project import Project, Sources

MANIFEST = "package.json"
PNPM_WORKSPACE = "pnpm-workspace.yaml"
KEPT_LOCK = "node_modules/.yarn.lock"
"""Later Yarns run no script without a lock file, so a project that commits none gets the one that installing made."""


class PackageJson(Parsed):
    def __init__(self, text: str) -> None:
        super().__init__(parse_json(text).value)
        self.name, self.version, self.scripts = self["name"].text, self["version"].text, self["scripts"].texts
        optional = self["optionalDependencies"].texts
        self.dependencies = self["dependencies"].texts | self["devDependencies"].texts | optional
        """All that installing the package itself brings."""


def manifest_of(project: Project) -> PackageJson:
    return _manifest(project.sources, project.folder)


def members_of(root: Project) -> list[Project]:
    """The packages of a workspace, without its root."""
    return [Project(root.sources, folder) for folder in _members(root.sources, root.folder)]


def root_of(project: Project) -> Project:
    """The root of its workspace, or the project itself."""
    roots = (each for each in project.above()[1:] if each.has(MANIFEST))
    return next((root for root in roots if project.folder in _members(root.sources, root.folder)), project)


@lru_cache(1024)
def _manifest(sources: Sources, folder: str) -> PackageJson:
    return PackageJson(Project(sources, folder).text(MANIFEST))


@lru_cache(16)
def _members(sources: Sources, folder: str) -> dict[str, None]:
    root = Project(sources, folder)
    listed = manifest_of(root)["workspaces"]
    globs = parse_yaml(root.text(PNPM_WORKSPACE))["packages"].lines or (listed["packages"] or listed).lines
    if not globs:
        return {}
    from pathspec import PathSpec

    lines = (
        "!" * glob.startswith("!") + "/" + root.path(f"{variant.lstrip('!')}/{MANIFEST}")
        for glob in globs
        for variant in _without_braces(glob)
    )
    matches = PathSpec.from_lines("gitignore", lines).match_file
    manifests = (path for path in sources.paths if path.endswith(f"/{MANIFEST}") and "node_modules/" not in path)
    return dict.fromkeys(sorted({posixpath.dirname(path) for path in manifests if matches(path)} - {folder}))


def _without_braces(glob: str) -> list[str]:
    choice = re.fullmatch(r"([^{]*)\{([^{}]*)\}(.*)", glob)
    return [f"{choice[1]}{option}{choice[3]}" for option in choice[2].split(",")] if choice else [glob]


class Manager(NamedTuple):
    program: str
    locks: tuple[str, ...]
    download: str
    """Runs no script. Like a developer's own install, it brings a lock file up to date with the manifests."""
    build: str
    """Runs the dependencies' install scripts."""
    package: str
    """The package that it comes in."""
    version: str = ""
    is_pinned: bool = False
    checksum: str = ""
    """As `packageManager` gives it, such as `sha512.1f0c`."""


_NPM_INSTALL = "npm install --ignore-scripts --include=dev --no-audit --no-fund"
# An install drops a package's optional dependency that does not build, while a rebuild stops at it.
_NPM_BUILD = r"""until npm rebuild 2>~/errors; do
    cat ~/errors >&2
    failed=$(sed -n 's/^npm [^ ]* path //p' ~/errors | head -n 1)
    npm query '.optional:not(:root > *)' | grep -qF "\"path\": \"$failed\"" || exit 1
    rm -rf "$failed"
done"""
NPM = Manager(
    "npm",
    ("npm-shrinkwrap.json", "package-lock.json"),
    f"{_NPM_INSTALL} || {_NPM_INSTALL} --legacy-peer-deps",  # as developers do when peer dependencies conflict
    _NPM_BUILD,
    "npm",
)
PNPM = Manager(
    "pnpm",
    ("pnpm-lock.yaml",),
    "pnpm install --ignore-scripts --ignore-pnpmfile --no-frozen-lockfile --store-dir ~/.cache/pnpm-store",
    "pnpm rebuild --recursive --store-dir ~/.cache/pnpm-store",
    "pnpm",
    "10",
)
YARN = Manager(
    "yarn",
    ("yarn.lock",),
    "yarn install --ignore-scripts --ignore-engines --non-interactive --production=false",
    _NPM_BUILD,  # Yarn 1 can only build by installing again, into the same layout as npm's
    "yarn",
    "1",
)
BERRY = Manager(
    "yarn",
    ("yarn.lock",),
    "yarn install --mode=skip-build",
    f"yarn rebuild; mkdir -p node_modules; cp yarn.lock {KEPT_LOCK}",
    "@yarnpkg/cli-dist",
    "4",
)
BUN = Manager("bun", ("bun.lock", "bun.lockb"), "bun install --ignore-scripts", _NPM_BUILD, "bun", "1")

_BY_LOCK_FORMAT = {"pnpm": {"5": "7", "6": "8"}, "yarn": {"4": "3", "5": "3", "6": "3"}}
_VERSION = r"\d+\.\d+\.\d+(?:-(?:alpha|beta|rc)[.\d]*\d)?"


def manager_of(project: Project) -> Manager:
    """The package manager that the workspace's `packageManager` names, else the one whose files it has."""
    root = root_of(project)
    named, _, version = manifest_of(root)["packageManager"].text.lstrip("^").partition("@")
    managers = (PNPM, BUN, YARN, NPM)
    manager = next((each for each in managers if each.program == named), None) or _by_files(root, managers)
    pin = re.match(f"({_VERSION})", version) if manager.program == named else None
    if manager is YARN:
        pin = re.search(rf"yarnPath:.*yarn-({_VERSION})", root.text(".yarnrc.yml")) or pin
        if not pin[1].startswith("1.") if pin else "__metadata:" in root.text(*YARN.locks)[:1000]:
            manager = BERRY
    if pin:
        checksum = re.fullmatch(rf"{re.escape(pin[1])}\+(sha\d+\.\w+)", version)
        return manager._replace(version=pin[1], is_pinned=True, checksum=checksum[1].lower() if checksum else "")
    if versions := _BY_LOCK_FORMAT.get(manager.program):
        written = re.search(r"(?:lockfileVersion|__metadata:\s+version): ['\"]?(\d+)", root.text(*manager.locks)[:1000])
        return manager._replace(version=versions.get(written[1] if written else "", manager.version))
    return manager


def _by_files(root: Project, managers: tuple[Manager, ...]) -> Manager:
    """Of two lock files, one is most often left over from before a move. CI installs from the other."""
    having = [each for each in managers if root.has(*each.locks)] or [PNPM if root.has(PNPM_WORKSPACE) else NPM]
    if len(having) == 1:
        return having[0]
    from demur.stacks.common.workflows import lines_running

    lines = (line for line in lines_running(root, "npm|pnpm|yarn|bun") if not re.search(r" (-g|--global)\b", line))
    used = {line.split()[0] for line in lines if re.match(r"\w+ +(ci|i|install)\b|yarn *($|--)", line)}
    return next((each for each in having if each.program in used), having[0])


def lock_of(root: Project) -> str:
    """The text of the lock file, unless it is Bun's binary one."""
    names = [name for name in manager_of(root).locks if root.has(name) and name != "bun.lockb"]
    return root.text(*names[:1])


def call(project: Project, script: str) -> str:
    """The command that runs one of the project's scripts."""
    program = manager_of(project).program
    return f"{program} test" if script == "test" and program != "bun" else f"{program} run {script}"
