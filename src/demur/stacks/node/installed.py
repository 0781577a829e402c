"""Find a workspace's node_modules, and check it against the manifests and the lock file."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from demur.stacks.common.environment import Environment, Folder, Place
from demur.stacks.common.parsing import read_file
from demur.stacks.common.project import Project
from demur.stacks.node import NODE_MODULES
from demur.stacks.node.generation import after_install, uses_prisma
from demur.stacks.node.locks import excludes, release_of, versions_in
from demur.stacks.node.manifest import (
    BERRY,
    KEPT_LOCK,
    MANIFEST,
    NPM,
    PNPM_WORKSPACE,
    PackageJson,
    lock_of,
    manager_of,
    manifest_of,
    members_of,
)
from demur.stacks.node.recipe import MANAGER_FOLDER, local_files, patches_of

_CACHES = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp", ".prisma")
_INSTALL_RECORDS = (".package-lock.json", ".pnpm/lock.yaml", ".yarn-integrity")
# A commit of a git dependency, or the hash of a patch. Neither shows in a package's version.
_REVISION = r"(?:(?:git[+:@]\S*|\.git)#|/tar\.gz/|commit: |patch_hash=)(\w{26,})"
# Installed packages are read-only, so the package manager must not try to bring them or itself up to date.
_AS_INSTALLED = {
    "pnpm": {
        "pnpm_config_verify_deps_before_run": "false",
        "npm_config_verify_deps_before_run": "false",
        # As a file too, since pnpm hands a false one down as empty to a script that calls it again.
        "~/.config/pnpm/rc": "manage-package-manager-versions=false\npackage-manager-strict=false\n",
        "npm_config_manage_package_manager_versions": "false",
        "npm_config_package_manager_strict": "false",
    },
    "yarn": {"YARN_IGNORE_ENGINES": "true"},
    BERRY.package: {"YARN_NODE_LINKER": "node-modules"},
}


def environment(root: Project, places: Sequence[Place]) -> Environment:
    packages, manager = [root, *members_of(root)], manager_of(root)
    names = [each.path(NODE_MODULES) for each in (*root.above(), *packages[1:])]
    env = _AS_INSTALLED.get(manager.package, {})
    reasons = []
    having = [place for place in places if any(map(place.folder, names))]
    for place in having or places[:1]:
        if not place.is_made and (reason := next(_faults(root, place), None)):
            reasons.append(reason)
            continue
        # Prisma writes its client beside the real path of its package, which a run can seldom extend.
        is_flat = place.can_mount and manager.program in ("npm", "yarn")
        is_written = not is_flat and any(map(uses_prisma, packages))
        is_copied = is_written or (not place.can_mount and _load_own_code(packages, place))
        origin = None if place.can_mount else place.origin
        folders = [
            Folder(name, source, "copy" if is_copied else "extend", ".bin", _CACHES, origin, ("@*", ".bin"))
            for name in names
            if (source := place.folder(name))
        ]
        if place.is_made and (own := place.folder(f"{MANAGER_FOLDER}/{NODE_MODULES}")):
            folders.append(Folder(f"{MANAGER_FOLDER}/{NODE_MODULES}", own, programs=".bin"))
        needs_lock = manager.package == BERRY.package and not root.has("yarn.lock")
        generate = [*[f"cp {KEPT_LOCK} yarn.lock"] * needs_lock, *after_install(root)]
        return Environment(folders=tuple(folders), env=env, generate="\n".join(generate))
    return Environment(lacks=reasons[0] if reasons else "")


def _load_own_code(packages: list[Project], place: Place) -> bool:
    """Whether a dependency needs one of the workspace's packages, which it would look for beside its real path."""
    own, tree = {manifest_of(package).name for package in packages[1:]}, str(place.tree.resolve())
    for package in packages if own else ():
        for name in manifest_of(package).dependencies.keys() - own:
            found = _resolve(name, str(Path(tree, package.folder)), tree, _real)
            manifest = _manifest_in(found) if found else PackageJson("")
            if own & {*manifest["dependencies"].texts, *manifest["peerDependencies"].texts}:
                return True
    return False


def _faults(root: Project, place: Place) -> Iterator[str]:
    """Each reason why what is installed in a place is not what the workspace asks for."""
    lock, manager = lock_of(root), manager_of(root)
    yield from _wrong_packages(root, place.tree.resolve(), versions_in(lock))
    if not root.has(MANIFEST):
        return
    if manager.program != NPM.program and not shutil.which(manager.program):
        yield f"{manager.program} is not installed"
    if manager.package == BERRY.package and not _can_run_berry(root, place):
        yield f"Yarn {manager.version} is not installed, or made no {NODE_MODULES}"
    folder = place.tree / root.path(NODE_MODULES)
    if revisions := set(re.findall(_REVISION, lock)):
        record = "".join(read_file(folder / name) for name in _INSTALL_RECORDS)
        yield from (f"revision {each} is not installed" for each in revisions if record and each not in record)
    for path in patches_of(root):
        if _differs(root, path, place.tree / path):
            yield f"{path} is not the patch that is installed"
    for package in (root, *members_of(root)):
        for name, source, paths in local_files(package):
            copy = _resolve(name, str(place.tree / package.folder), str(place.tree), _real)
            if copy and NODE_MODULES in Path(copy).parts:
                pairs = ((path, Path(copy, path.removeprefix(f"{source}/"))) for path in paths)
                if any(file.is_file() and _differs(root, path, file) for path, file in pairs):
                    yield f"the installed {name} is an old copy of {source}"


def _can_run_berry(root: Project, place: Place) -> bool:
    """Yarn 1 hands over to the release that the project keeps, and Corepack to the one that it names."""
    is_corepack = "corepack" in os.path.realpath(shutil.which("yarn") or "")
    has_state = (place.tree / root.path(f"{NODE_MODULES}/.yarn-state.yml")).is_file()
    return has_state and root.has("yarn.lock") and (is_corepack or "yarnPath" in root.text(".yarnrc.yml"))


def _wrong_packages(root: Project, tree: Path, locked: dict[str, set[str]]) -> Iterator[str]:
    """Each package that is missing or has another version. Dependencies are followed as Node finds them."""
    packages = [root, *members_of(root)]
    siblings = {manifest_of(package).name: manifest_of(package).version for package in packages[1:]}
    overridden = repr([manifest_of(root)[key].value for key in ("overrides", "resolutions", "pnpm")])
    overridden += root.text(PNPM_WORKSPACE)
    # Without a manifest, only the lock file says what is needed.
    own = PackageJson(json.dumps({"optionalDependencies": dict.fromkeys(locked, "*")}))
    waiting = [(str(tree / each.folder), manifest_of(each) if each.has(MANIFEST) else own, True) for each in packages]
    seen, real = set(), cache(_real)
    for folder, manifest, is_own in waiting:
        optional = manifest["optionalDependencies"].texts
        for name, wanted in (manifest.dependencies if is_own else manifest["dependencies"].texts | optional).items():
            if not (found := _resolve(name, folder, str(tree), real)):
                if name not in optional and (is_own or name in locked) and wanted != "-":
                    yield f"{name} is not installed"
                continue
            if f"/{NODE_MODULES}/" not in found.removeprefix(str(tree)):
                continue  # a link to the project's own code
            if found in seen and not is_own:
                continue
            installed = _manifest_in(found)
            version, versions = release_of(installed.version), locked.get(installed.name, ())
            if version and versions and version not in versions and not re.search(r"[:/]", wanted.removeprefix("npm:")):
                yield f"{name} {' or '.join(sorted(versions))} is locked, but {version} is installed"
            elif is_own and excludes(wanted, version) and name not in overridden:
                yield f"{name} {wanted} is wanted, but {version} is installed"
            elif is_own and name in siblings and not versions and not excludes(wanted, siblings[name]):
                yield f"the installed {name} is a copy, and not the workspace's package"
            is_bundle = installed["bundleDependencies"].value or installed["bundledDependencies"].value
            if found not in seen and not is_bundle:
                waiting.append((found, installed, False))
            seen.add(found)


def _resolve(name: str, folder: str, tree: str, real: Callable[[str], str | None]) -> str | None:
    """The real folder of a package, looked up from `folder` to the tree or to a linked node_modules' own top."""
    top = tree if f"{folder}/".startswith(f"{tree}/") else folder.partition(f"/{NODE_MODULES}/")[0]
    while folder and len(folder) >= len(top):
        if (packages := real(f"{folder}/{NODE_MODULES}")) and (found := real(f"{packages}/{name}")):
            return found
        folder = folder.rpartition("/")[0]
    return None


def _real(path: str) -> str | None:
    return os.path.realpath(path) if os.access(path, os.F_OK) else None


def _manifest_in(folder: str) -> PackageJson:
    return PackageJson(read_file(Path(folder, MANIFEST)))


def _differs(root: Project, path: str, file: Path) -> bool:
    return root.sources.text(path).split() != read_file(file).split()
