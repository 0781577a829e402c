"""Find edited code that the base's tests ran and the head's do not, because something now stands in for it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePosixPath

from demur.core.objection import Objection, objection
from demur.core.pin import ChangedFile
from demur.core.runs import FileLines
from demur.experiments.compare import Suite, require_ended
from demur.experiments.coverage.head import changed_lines, changed_statements, entries
from demur.experiments.coverage.lines import has_run
from demur.experiments.coverage.statements import Statement, statements_of
from demur.repo.diff import added_lines, removed_lines
from demur.repo.pin import Change
from demur.stacks import is_oracle

Scope = tuple[str, ...]


def try_reach(change: Change, suites: Sequence[Suite], lines: Sequence[FileLines]) -> Iterator[Objection]:
    """At most one run of each suite on the base."""
    missed = {each.path for each in lines if each.missed}
    suspects = [
        (file, *suspect)
        for file, added in (changed_lines(change) if missed else {}).items()
        if file.old_path and file.path in missed
        for suspect in _suspects(change, file, added, suites)
    ]
    watched: dict[str, list[range]] = {}
    for file, old, _, _ in suspects:
        watched.setdefault(file.old_path or "", []).append(old.lines)
    for tests, head in (suite for suite in suites if any(file.path in suite.head.lines for file, *_ in suspects)):
        base = require_ended(replace(tests, watched=watched).on(change.base), f"{head.check} on the base")
        for file, old, new, stand_in in suspects:
            if has_run(file.old_path or "", old, [base]):
                yield _unreached(file, old, new, stand_in, head.check)


def _suspects(
    change: Change, file: ChangedFile, added: set[int], suites: Sequence[Suite]
) -> Iterator[tuple[Statement, Statement, str]]:
    """For each edited scope that no test enters, its first statement then and now, and what may stand in for it."""
    runs = [suite.head for suite in suites]
    before, after = _entries(change, file, file.old_blob), _entries(change, file, file.blob)
    others = [other for other in change.files if other is not file and other.path in change.diffs]
    is_unused = not any(any(run.lines.get(file.path, {}).values()) for run in runs)
    rows = change.text(file.blob).split("\n")
    changed = changed_statements(change, file, added)
    for scope in sorted({each.scope for each in changed} & before.keys()):
        if has_run(file.path, after[scope], runs) is not False:
            continue
        if any(before) and not any(before.keys() & after.keys()):
            continue  # all that the module defined has left it
        code = "\n".join(rows[line - 1] for each in changed if each.scope == scope for line in each.code & added)
        if _mentions(code, {name for other in others if other.kind == "code" for name in _new_names(change)[other]}):
            continue  # it hands over to code that has moved
        renamed = (new for new in after.keys() - before if new and has_run(file.path, after[new], runs) is not False)
        if _mentions(code, {new[-1] for new in renamed}):
            continue  # it hands over to its new name
        names = {*scope[-1:], *[_module(file.path)] * is_unused}
        if stand_in := next((other for other in others if _may_stand_in(change, other, names)), None):
            yield before[scope], after[scope], stand_in.path


def _may_stand_in(change: Change, other: ChangedFile, names: set[str]) -> bool:
    """Whether the file newly defines one of the names, or is a test or setting whose edit speaks of one."""
    hunks = change.diffs[other.path]
    if is_oracle(other.path):
        return _mentions("\n".join([*added_lines(hunks).values(), *removed_lines(hunks)]), names)
    return not names.isdisjoint(_new_names(change)[other])


@lru_cache(1)
def _new_names(change: Change) -> dict[ChangedFile, set[str]]:
    """Each file's new functions and types, and the file itself if it is new."""
    found = {}
    for file in (file for file in change.files if file.path in change.diffs):
        scopes = _entries(change, file, file.blob).keys() - _entries(change, file, file.old_blob).keys()
        found[file] = {scope[-1] for scope in scopes if scope} | {*[_module(file.path)] * (file.change != "modified")}
    return found


def _entries(change: Change, file: ChangedFile, blob: str | None) -> dict[Scope, Statement]:
    return entries(statements_of(file.path, change.text(blob)))


def _module(path: str) -> str:
    file = PurePosixPath(path)
    return file.parent.name if file.stem in ("__init__", "index", "mod") and file.parent.name else file.stem


def _mentions(text: str, names: set[str]) -> bool:
    return not names.isdisjoint(re.findall(r"\w+", text) + re.findall(r"[\w-]+", text))


def _unreached(file: ChangedFile, old: Statement, new: Statement, stand_in: str, check: str) -> Objection:
    name = f"`{'.'.join(new.scope)}`" if new.scope else "this module"
    message = f"the change edits {name} and takes the tests away from it: they ran it before, and now none does"
    action = f"Make the tests run {file.path} again, and not what {stand_in} puts in its place. Or a person agrees."
    detail = (
        f"On the base, {check} ran {file.old_path}:{old.lines.start}.\n"
        f"On the change, no suite ran {file.path}:{new.lines.start}."
    )
    subject = f"{name} {file.blob}"
    return objection(
        "test_changed", message, action, path=file.path, line=new.lines.start, subject=subject, detail=detail
    )
