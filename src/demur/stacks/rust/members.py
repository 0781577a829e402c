"""A workspace's packages, and the features that each declares."""

import posixpath
import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from demur.core.rules.paths import folders_above
from demur.stacks.common.parsing import Parsed, parse_toml
from demur.stacks.common.project import Project
from demur.stacks.rust.conditions import Condition, conditions_in, features_in

UNSTABLE = re.compile(r"(?i)nightly|unstable|simd|rustc.dep")
_NEEDS_NIGHTLY = r"#!\[cfg_attr\(([^\]]*?),\s*feature\("
_EXCLUSIVE = r"#\[cfg\((?![^\]]*not\()([^\]]*)\]\s*compile_error!"
_DEPENDENCIES = ("dependencies", "dev-dependencies", "build-dependencies")


class Member:
    """One package, or the workspace's root."""

    def __init__(self, workspace: Project, folder: str = ".") -> None:
        self._workspace, self.folder = workspace, folder
        self._manifest = parse_toml(workspace.text(f"{folder}/Cargo.toml"))
        self.name = self._manifest["package.name"].text
        self.declared = {name: needs.lines for name, needs in self._manifest["features"].items()}

    def dependencies(self) -> Iterator[tuple[str, Parsed]]:
        tables = (self._manifest, self._manifest["workspace"], *dict(self._manifest["target"].items()).values())
        return (entry for table in tables for key in _DEPENDENCIES for entry in table[key].items())

    def features(self) -> set[str]:
        """With those that an optional dependency implies."""
        needs = {need for needs in self.declared.values() for need in needs}
        optional = (name for name, entry in self.dependencies() if entry["optional"].value)
        return {*self.declared, *(name for name in optional if f"dep:{name}" not in needs)}

    def unstable(self) -> set[str]:
        return self.with_users(self._named_in(_NEEDS_NIGHTLY) | set(filter(UNSTABLE.search, self.declared)))

    def exclusive(self) -> set[str]:
        """Those that it refuses to compile together."""
        return self.with_users(self._named_in(_EXCLUSIVE))

    def with_users(self, names: set[str]) -> set[str]:
        """With every feature that switches one of them on."""
        while more := {name for name, needs in self.declared.items() if names.intersection(needs)} - names:
            names = names | more
        return names

    def conditions(self) -> Iterator[Condition]:
        own = self.features()
        paths = filter(self._owns, self._workspace.having(r"(^|/)(src|tests)/.*\.rs$") if own else ())
        # One that names none of the crate's own features is most often sample code that a test is given.
        yield from (each for each in conditions_in(self._workspace, list(paths)) if own & features_in(each.text))
        for target in self._manifest["test"]:
            path = target["path"].text or f"tests/{target['name'].text}.rs"
            terms = ", ".join(f'feature = "{name}"' for name in target["required-features"].lines)
            yield Condition(f"all({terms})", (posixpath.normpath(f"{self.folder}/{path}"),))

    def _owns(self, path: str) -> bool:
        above = folders_above(posixpath.dirname(path))
        return next((each for each in above if self._workspace.has(f"{each}/Cargo.toml")), "") == self.folder

    def _named_in(self, attribute: str) -> set[str]:
        inside = f"{self.folder}/".removeprefix("./")
        roots = self._workspace.having(rf"^{re.escape(inside)}(.*/)?src/(lib|main)\.rs$")
        return features_in(" ".join(re.findall(attribute, self._workspace.text(*roots))))


def members_of(workspace: Project) -> list[Member]:
    root = Member(workspace)
    listed = parse_toml(workspace.text("Cargo.toml"))["workspace.members"].lines
    globs = [posixpath.normpath(each) for each in (*listed, *(entry["path"].text for _, entry in root.dependencies()))]
    folders = map(posixpath.dirname, workspace.having(r"/Cargo\.toml$"))
    return [root, *(Member(workspace, each) for each in folders if any(fnmatchcase(each, glob) for glob in globs))]


def enabled_by(asked: Collection[str], members: list[Member]) -> dict[Member, set[str]]:
    """Each member's features in a run of them all, where they also switch on each other's."""
    dependencies = (entry for member in members for entry in member.dependencies())
    asked = {*asked, *(f"{name}/{feature}" for name, entry in dependencies for feature in entry["features"].lines)}
    by_name = {member.name: member for member in members}
    enabled: dict[Member, set[str]] = {member: set() for member in members}
    waiting = [(member, name) for member in members for name in asked]
    for member, name in waiting:
        if name in enabled[member]:
            continue
        enabled[member].add(name)
        needs = member.declared.get(name, [])
        # `serde/std` switches on `serde` too, and `serde?/std` does not.
        waiting += ((member, each) for need in needs for each in (need, need.partition("/")[0]))
        owner, _, feature = name.replace("?/", "/").partition("/")
        if feature and owner in by_name:
            waiting.append((by_name[owner], feature))
    return enabled
