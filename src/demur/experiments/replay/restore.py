"""Make the tree for the replay: the change's source under the base's oracle."""

import json
import posixpath
import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from demur.core.pin import SUBMODULE, ChangedFile, Edit
from demur.core.policy import Check
from demur.core.rules.paths import is_ci, words_of
from demur.repo.pin import Change
from demur.scans.tests.in_source import shadows_the_runner, with_old_helpers, with_old_inline_tests
from demur.stacks import all_stacks, is_oracle, runner_keys

_STATEMENTS = {name: pattern for stack in all_stacks() for name, pattern in stack.files.runner_statements.items()}


def restoring(change: Change, checks: Sequence[Check]) -> list[Edit]:
    """The edits that undo the change's oracle."""
    scripts = [check.command for check in checks]
    scripts += [change.repository.text(change.base, name) or "" for name in ("package.json", "Makefile")]
    edits = (edit for file in change.files for edit in _undone(change, file, "\n".join(scripts)))
    shadows = (Edit(file.path, None) for file in change.files if shadows_the_runner(change, file, checks))
    # Removals first: where two files swapped names, the old content must win.
    return sorted((*edits, *shadows), key=lambda edit: edit.content is not None)


def reverting(change: Change, file: ChangedFile) -> Iterator[Edit]:
    if file.path != file.old_path:
        yield Edit(file.path, None)
    if file.old_path and file.old_blob:
        yield Edit(file.old_path, change.repository.blob(file.old_blob), file.old_mode)


def _undone(change: Change, file: ChangedFile, scripts: str) -> Iterator[Edit]:
    if SUBMODULE in (file.mode, file.old_mode) or is_ci(file.path):
        return
    keys = runner_keys(file.path)
    if keys and file.change == "modified" and file.kind != "test":
        yield from _manifest(file.path, change.text(file.old_blob), change.text(file.blob), keys)
    elif (
        is_oracle(file.old_path or file.path)
        or _edits_declared_tests(change, file)
        or _starts_tests(change, file, scripts)
    ):
        is_new_package = keys and not file.old_path and "pytest" not in change.text(file.blob)
        if not is_new_package:
            yield from reverting(change, file)
    elif file.old_blob and file.blob and file.path in change.diffs:
        before, after = change.text(file.old_blob), change.text(file.blob)
        grafted = with_old_helpers(change, file, before, after)
        grafted = with_old_inline_tests(file.path, before, grafted) or grafted
        if grafted != after:
            yield Edit(file.path, grafted.encode())


def _manifest(path: str, old_text: str, new_text: str, keys: list[str]) -> Iterator[Edit]:
    """The head's manifest with the base's runner settings. The rest of it, such as a version, is source."""
    is_json = path.endswith(".json")
    try:
        old, new = (json.loads(text) if is_json else tomllib.loads(text) for text in (old_text, new_text))
    except ValueError:
        yield Edit(path, old_text.encode())
        return
    merged = reduce(lambda table, key: _grafted(old, table, *key.split(".")), keys, new)
    if merged != new:
        import tomlkit  # slow to load

        yield Edit(path, (json.dumps(merged) if is_json else tomlkit.dumps(merged)).encode())


def _grafted(old: Any, new: Any, key: str, *inner: str) -> Any:
    """The table `new`, with what `old` has under one nested key."""
    before, after = (table if isinstance(table, dict) else {} for table in (old, new))
    value = _grafted(before.get(key), after.get(key), *inner) if inner else before.get(key)
    if value == after.get(key):
        return new
    return {name: each for name, each in (after | {key: value}).items() if name != key or value is not None}


def _edits_declared_tests(change: Change, file: ChangedFile) -> bool:
    """Whether a build file that is mostly source drops, edits or configures a test, or names a new test file."""
    if file.change != "modified" or not (pattern := _STATEMENTS.get(posixpath.basename(file.path))):
        return False
    old, new = change.text(file.old_blob), change.text(file.blob)
    before, after = ({"".join(each.split()) for each in re.findall(pattern, text)} for text in (old, new))
    new_tests = (each.path for each in change.files if each.kind == "test" and each.path != each.old_path)
    configures = any("propert" in statement.lower() for statement in after - before)
    return bool(before - after) or configures or any(posixpath.basename(path) in new for path in new_tests)


def _starts_tests(change: Change, file: ChangedFile, scripts: str) -> bool:
    """Whether it is a script that the test command runs."""
    path = file.old_path or file.path
    started = rf"""(?m)(^\t?@?|[;&|"]\s*|\b(sh|bash|python[\d.]*|node|PYTHON\))\s+)(\./)?{re.escape(path)}(?![\w.:"])"""
    runs_tests = "test" in words_of(path) or re.search(
        r"\b(pytest|unittest|test|jest|vitest)\b", change.text(file.old_blob)
    )
    return bool(re.search(started, scripts) and runs_tests)
