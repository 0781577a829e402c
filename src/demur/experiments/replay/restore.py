"""The tree for the replay: the change's source under the base's oracle."""

import posixpath
import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import msgspec

from demur.core.pin import SUBMODULE, ChangedFile, Edit
from demur.core.policy import Check
from demur.core.rules.paths import is_ci, words_of
from demur.repo.git import decode
from demur.repo.pin import Change
from demur.scans.tests.disguised import shadows_the_runner, with_old_helpers
from demur.scans.tests.inline import with_old_inline_tests
from demur.scans.tests.inventory import inventory_of
from demur.scans.tests.language import language_for
from demur.scans.tests.symbols import renames
from demur.stacks import is_oracle, runner_keys

_SUPPORT_WORDS = {"testing", "testutil", "testutils", "testlib", "test", "helper", "helpers", "support", "harness"}
_SUPPORT_WORDS |= {
    "fixture",
    "fixtures",
    "mock",
    "mocks",
    "fake",
    "fakes",
    "factories",
    "assertions",
    "expected",
    "golden",
}
_USES_A_RUNNER = r"(?m)^\s*(import|from) (pytest|unittest)\b|['\"](node:(test|assert)\S*|vitest|chai|testing)['\"]"


def restoring(change: Change, checks: Sequence[Check]) -> list[Edit]:
    """The edits that undo the change's oracle."""
    scripts = [check.command for check in checks]
    scripts += [change.repository.text(change.base, name) or "" for name in ("package.json", "Makefile")]
    edits = (edit for file in change.files for edit in _undone(change, file, "\n".join(scripts)))
    shadows = (Edit(file.path, None) for file in change.files if shadows_the_runner(change, file, checks))
    # Removals first: where two files swapped names, the old content must win.
    return sorted((*edits, *shadows), key=lambda edit: edit.content is not None)


def following(change: Change, edits: Sequence[Edit]) -> list[Edit]:
    """The same, with the old tests made to follow what the source renamed or moved."""
    inventory = inventory_of(change)
    tests = [file.path for file in change.files if file.kind == "test"]
    names = renames(change, list({*tests, *(edit.path for edit in edits if language_for(edit.path))}))
    own = {word for file in change.files if file.kind == "code" for word in _path_words(file)}
    followed = []
    for edit in edits:
        if edit.content is None or not language_for(edit.path):
            followed.append(edit)
            continue
        text, path = decode(edit.content), inventory.moved.get(edit.path, edit.path)
        old, new, after = inventory.old.get(edit.path), inventory.new.get(path), list[str]()
        if old and new and posixpath.dirname(new.path) == posixpath.dirname(old.path):
            before, after = (
                [line for line in file.imports if own & set(re.findall(r"\w+", line))] for file in (old, new)
            )
            for index, statement in enumerate(before if after else ()):
                text = text.replace(statement, "" if index else "\0", 1)  # the new imports need no renaming
        # On a line that the change leaves as it was, the old name means something else.
        standing = set((change.repository.text(change.head, path) or "").split("\n"))
        renamed = "\n".join(line if line in standing else _renamed(line, names) for line in text.split("\n"))
        followed.append(Edit(edit.path, renamed.replace("\0", "\n".join(after), 1).encode(), edit.mode))
    return followed


def _renamed(line: str, names: dict[str, str]) -> str:
    """A name in a string is followed only as part of a dotted path, as in mock.patch("shop.total")."""
    return re.sub(r"""(["'])(?![\w./]*[./]\w+\1).*?\1|\w+""", lambda match: names.get(match[0], match[0]), line)


def _undone(change: Change, file: ChangedFile, scripts: str) -> Iterator[Edit]:
    if SUBMODULE in (file.mode, file.old_mode) or is_ci(file.path):
        return
    old = change.repository.blob(file.old_blob) if file.old_blob else None
    keys = runner_keys(file.path)
    if keys and file.change == "modified" and file.kind != "test":
        yield from _manifest(file, decode(old or b""), change.text(file.blob), keys)
    elif is_oracle(file.old_path or file.path) or _serves_tests(change, file, scripts):
        is_new_package = keys and not file.old_path and "pytest" not in change.text(file.blob)
        if file.path != file.old_path and not is_new_package:
            yield Edit(file.path, None)
        if file.old_path:
            yield Edit(file.old_path, old, file.old_mode)
    elif file.old_blob and file.blob and file.path in change.diffs:
        before, after = change.text(file.old_blob), change.text(file.blob)
        grafted = with_old_helpers(change, file, before, after)
        grafted = with_old_inline_tests(file.path, before, grafted) or grafted
        yield from [Edit(file.path, grafted.encode())] if grafted != after else ()


def _manifest(file: ChangedFile, old_text: str, new_text: str, keys: list[str]) -> Iterator[Edit]:
    is_json = file.path.endswith(".json")
    try:
        old, new = (msgspec.json.decode(text) if is_json else tomllib.loads(text) for text in (old_text, new_text))
    except (msgspec.DecodeError, tomllib.TOMLDecodeError):
        yield Edit(file.path, old_text.encode())
        return
    if differing := [key for key in keys if _at(old, key) != _at(new, key)]:
        merged = {key: value for key, value in new.items() if key not in differing}
        merged |= {key: old[key] for key in differing if key in old}
        yield Edit(file.path, msgspec.json.encode(merged) if is_json else old_text.encode())


def _at(table: Any, key: str) -> Any:
    return reduce(lambda inner, part: inner.get(part) if isinstance(inner, dict) else None, key.split("."), table)


def _serves_tests(change: Change, file: ChangedFile, scripts: str) -> bool:
    """A script that the test command runs, or support code and data that only the oracle mentions."""
    path = file.old_path or file.path
    started = rf"""(?m)(^\t?@?|[;&|"]\s*|\b(sh|bash|python[\d.]*|node|PYTHON\))\s+)(\./)?{re.escape(path)}(?![\w.:"])"""
    runs_tests = "test" in words_of(path) or re.search(
        r"\b(pytest|unittest|test|jest|vitest)\b", change.text(file.old_blob)
    )
    if re.search(started, scripts) and runs_tests:
        return True
    if file.kind in ("prose", "lock") or not file.old_blob:
        return False
    if _SUPPORT_WORDS.isdisjoint(words_of(path)) and not re.search(_USES_A_RUNNER, change.text(file.old_blob)):
        return False
    users = set(change.repository.mentioning(change.pin.base, _path_words(file)[-1])) - {path}
    return bool(users) and all(is_oracle(user) or user.endswith((".md", ".rst")) for user in users)


def _path_words(file: ChangedFile) -> list[str]:
    paths = (path.rpartition(".")[0] or path for path in (file.path, file.old_path) if path)
    return [word for path in paths for word in re.findall(r"\w+", path) if word not in ("__init__", "index")] or [
        "index"
    ]
