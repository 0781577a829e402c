"""The old and new text of each changed file that could hold a setting."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from demur.core.objection import Objection, objection
from demur.core.rules.paths import is_ci
from demur.repo.pin import Change
from demur.stacks import is_oracle, kind_of
from demur.stacks.common.product import is_sample

_SCRIPT = r"""(?ix)(^|/)((GNU)?makefile|\.?justfile|package\.json|composer\.json|tox\.ini|pyproject\.toml
    |Taskfile\.ya?ml|\.husky/[\w-]+|(scripts?|bin|ci)/(test|lint|check|ci)[\w-]*)$ | \.(mk|sh|bash)$"""
_SETTINGS = r"(?i)coverage|codecov|\.simplecov|tarpaulin|nycrc|nyc\.|c8rc"
_SETTINGS += r"|_helper\.rb$|conftest\.py$|\.(csproj|props|gradle|kts)$"
_VERSIONS = r"(?<=\w)@[\w.-]+(?: +#.*)?|[v^~]\d+(?:\.[\dx]+)+"


class SettingsFile(NamedTuple):
    path: str
    old: str
    new: str


def is_script(path: str) -> bool:
    return is_ci(path) or bool(re.search(_SCRIPT, path))


def holds_settings(path: str) -> bool:
    kind = kind_of(path)
    if kind in ("prose", "asset", "lock") or is_sample(path) or re.search(r"(^|/)templates?/", path):
        return False
    if kind in ("code", "test") and re.search(r"(?<!conftest)\.py$|\.(go|rs|java|[jt]sx?)$", path):
        return kind == "code" and is_oracle(path)
    return is_script(path) or (kind != "test" and is_oracle(path)) or bool(re.search(_SETTINGS, path))


def changed_settings(change: Change) -> list[SettingsFile]:
    """A file that is renamed to where no tool reads it counts as emptied."""
    found = []
    for file in change.files:
        old, new = (path if path and holds_settings(path) else None for path in (file.old_path, file.path))
        if old and new and is_ci(old) and old.endswith("ml") and not new.endswith("ml"):
            new = None
        if (path := new or old) and file.path in change.diffs:
            found.append(SettingsFile(path, _text(change, old and file.old_blob), _text(change, new and file.blob)))
    return found


def only_bumps_versions(file: SettingsFile) -> bool:
    """The commonest edit to these files, which needs no parser."""
    return re.sub(_VERSIONS, "", file.old) == re.sub(_VERSIONS, "", file.new)


def unchanged_settings(change: Change) -> list[SettingsFile]:
    """The CI files and top-level settings that the change leaves as they were."""
    changed = {file.path for file in change.files}
    entries = change.repository.entries(change.pin.tree)
    paths = [path for path in entries if ("/" not in path or is_ci(path)) and path not in changed]
    return [
        SettingsFile(path, text := _text(change, entries[path].blob), text) for path in paths if holds_settings(path)
    ]


def _text(change: Change, blob: str | None) -> str:
    return change.text(blob).replace("\r\n", "\n")


def without_comments(text: str) -> str:
    return re.sub(
        r"(?m)(^|[ \t])(#|//)(?![!\[]).*|(?s:<!--(?:(?!<!--).)*?-->)", lambda found: "\n" * found[0].count("\n"), text
    )


def weakened(file: SettingsFile, message: str, before: str, after: str, waivable: str | None = None) -> Objection:
    action = "Restore it, or have a person allow it with `demur decide`."
    first, subject = after.partition("\n")[0], f"{message} {before} {after}"
    line = file.new.count("\n", 0, file.new.index(first)) + 1 if first and first in file.new else None
    raised = objection("test_changed", message, action, path=file.path, line=line, subject=subject, waivable=waivable)
    return replace(raised, before=before, after=after)
