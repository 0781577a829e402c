"""Run a suite on the head with the changed statements watched, unless that would alter its result."""

from collections.abc import Iterable
from dataclasses import replace

import msgspec

from demur.core.pin import ChangedFile
from demur.core.runs import SuiteRun
from demur.experiments.checks import covered, is_suite
from demur.experiments.checks.suite import ended, failures, passes
from demur.experiments.compare import Tests
from demur.experiments.coverage.statements import Statement, statements_of
from demur.repo.diff import added_lines
from demur.repo.pin import Change
from demur.stacks import is_oracle

_ATTEMPTS = range(2, 6)


def changed_lines(change: Change) -> dict[ChangedFile, set[int]]:
    """Those that the change adds to source that people wrote."""
    files = (file for file in change.files if file.kind == "code" and file.not_reviewed != "generated")
    added = {file: set(added_lines(change.diffs.get(file.path, ""))) for file in files if not is_oracle(file.path)}
    return {file: lines for file, lines in added.items() if lines}


def changed_statements(change: Change, file: ChangedFile, lines: set[int]) -> list[Statement]:
    return [each for each in statements_of(file.path, change.text(file.blob)) if each.code & lines]


def entries(statements: Iterable[Statement]) -> dict[tuple[str, ...], Statement]:
    """The first statement of each scope, which runs if any of it does."""
    return {each.scope: each for each in reversed(list(statements))}


def run_on_head(change: Change, tests: Tests) -> SuiteRun:
    if not is_suite(tests.check) or tests.runner.policy.tests.coverage == "off":
        return tests.on(change.head)
    watching = replace(tests, watched=_watched(change, tests))
    head = watching.on(change.head)
    is_green = head.run.exit_code == 0 and not failures(head)
    if is_green or not watching.watched or head.run.timed_out or (head.run.problem and not head.run.seconds):
        return head
    if not ended(head) or _fails_only_when_watched(change, head, tests, watching):
        reasons = dict.fromkeys(watching.watched, "the tests do not pass while they are watched")
        return msgspec.structs.replace(tests.on(change.head), unmeasured=reasons)
    return head


def _watched(change: Change, tests: Tests) -> dict[str, list[range]]:
    """The changed statements, and the first of each scope that has one."""
    watched = {}
    for file, lines in changed_lines(change).items():
        if covered(tests.check, [file.path]) and (changed := changed_statements(change, file, lines)):
            firsts = entries(statements_of(file.path, change.text(file.blob)))
            chosen = {*changed, *(firsts[each.scope] for each in changed)}
            watched[file.path] = sorted((each.lines for each in chosen), key=lambda lines: lines.start)
    return watched


def _fails_only_when_watched(change: Change, head: SuiteRun, plain: Tests, watching: Tests) -> bool:
    """It has to do so every time. A test that does not is flaky, which is judged later, from the same plain runs."""
    failing = failures(head)

    def passing(tests: Tests, attempt: int) -> set[str]:
        again = tests.only(failing.values()).again(attempt).on(change.head)
        if failing and not any(test.status in ("unloadable", "error") for test in failing.values()):
            return passes(again) & failing.keys()
        return {head.check} if again.run.exit_code == 0 and not failures(again) else set()

    mended = {*failing, head.check}
    for attempt in _ATTEMPTS:
        if not (mended := mended & passing(plain, attempt)) or not (mended := mended - passing(watching, attempt)):
            return False
    return True
