"""The package managers, and which of them a project uses."""

import re
from typing import NamedTuple

from demur.stacks.common.project import Project
from demur.stacks.node.manifest import PNPM_WORKSPACE, manifest_of, root_of

KEPT_LOCK = "node_modules/.yarn.lock"
"""Later Yarns run no script without a lock file, so a project that commits none gets the one that installing made."""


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


NPM = Manager(
    "npm",
    ("npm-shrinkwrap.json", "package-lock.json"),
    "npm install --ignore-scripts --include=dev --no-audit --no-fund",
    "npm rebuild",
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
    "npm rebuild",  # Yarn 1 can only build by installing again, into the same layout as npm's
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
BUN = Manager("bun", ("bun.lock", "bun.lockb"), "bun install --ignore-scripts", "npm rebuild", "bun", "1")

_BY_LOCK_FORMAT = {"pnpm": {"5": "7", "6": "8"}, "yarn": {"4": "3", "5": "3", "6": "3"}}
_VERSION = r"\d+\.\d+\.\d+(?:-(?:alpha|beta|rc)[.\d]*\d)?"


def manager_of(project: Project) -> Manager:
    """The package manager that the workspace's `packageManager` names, else the one whose files it has."""
    root = root_of(project)
    named, _, version = manifest_of(root)["packageManager"].text.lstrip("^").partition("@")
    managers = (PNPM, BUN, YARN, NPM)
    by_files = next((each for each in managers if root.has(*each.locks)), PNPM if root.has(PNPM_WORKSPACE) else NPM)
    manager = next((each for each in managers if each.program == named), by_files)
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


def lock_of(root: Project) -> str:
    """The text of the lock file, unless it is Bun's binary one."""
    names = [name for name in manager_of(root).locks if root.has(name) and name != "bun.lockb"]
    return root.text(*names[:1])


def call(project: Project, script: str) -> str:
    """The command that runs one of the project's scripts."""
    program = manager_of(project).program
    return f"{program} test" if script == "test" and program != "bun" else f"{program} run {script}"
