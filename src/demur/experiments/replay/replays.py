"""Replay each suite whose oracle changed, and raise what comes of it."""

import re
from collections.abc import Iterator

from demur.core.objection import Objection, objection
from demur.core.pin import Edit
from demur.core.policy import Check
from demur.core.runs import Evidence, SuiteRun, TestCase
from demur.experiments.checks import causes, covered, is_suite
from demur.experiments.checks.suite import ended, run_check
from demur.experiments.replay.fates import Fates
from demur.experiments.replay.replay import replay
from demur.sandbox.bench import Bench
from demur.scans.tests.comparison import Comparison, Pair
from demur.scans.tests.inventory import Unit
from demur.scans.tests.objections import about


def replay_suites(
    bench: Bench, evidence: Evidence, comparison: Comparison, edits: list[Edit], judged: set[Unit]
) -> Iterator[Objection]:
    """`judged` gains the old tests that ran."""
    for check, head in zip(evidence.checks, evidence.head, strict=True):
        if is_suite(check) and ended(head) and covered(check, (edit.path for edit in edits)):
            yield from _replayed(bench, check, head, comparison, edits, judged)


def _replayed(
    bench: Bench, check: Check, head: SuiteRun, comparison: Comparison, edits: list[Edit], judged: set[Unit]
) -> Iterator[Objection]:
    if not (result := replay(bench, check, head, comparison, edits)):
        return
    if result.followed:
        message = f"old tests pass once they follow a renamed or moved symbol ({result.followed})"
        yield objection("test_rewritten", message, "Check that nothing outside the project uses the old name.")
    run = result.run
    if run.tests and head.tests is not None and ended(run):
        yield from Fates(bench, check, head, comparison, edits, result, judged).objections()
        return
    # A replay that hangs or reports nothing has cleared nothing, whatever else fails in the head's own run.
    is_worse = not ended(run) or run.tests == () or (head.run.exit_code == 0 and run.run.exit_code != 0)
    if is_worse and _base_had_tests(bench, check):
        output = run.run.output[-4000:] or "It did not end in time."
        case = TestCase(f"the check `{check.name}`", check.name, "failed", message=output)
        hiding = [pair for pair in comparison.pairs.values() if _hides_failure(pair, run.run.output)]
        judged.update(pair.old for pair in hiding)
        for pair in hiding:
            what = f"{pair.switched_off}, and the original fails on the new source"
            yield about(bench.change, "test_tampering", what, pair, [case])
        if not hiding:
            what = "passes, but not with the base's tests and settings"
            yield about(bench.change, "test_changed", what, None, [case], edits)


def _hides_failure(pair: Pair, output: str) -> bool:
    """Whether the change switches off a test that a runner with no report names as failing."""
    failed = r"\b(FAIL|FAILED|ERROR|not ok)\b|[✖✗✕]"
    named = rf"(?<!\w){re.escape(pair.old.name)}(?!\w)"
    lines = output.splitlines() if pair.switched_off and pair.old.is_test else ()
    return any(re.search(failed, line) and re.search(named, line) for line in lines)


def _base_had_tests(bench: Bench, check: Check) -> bool:
    """A command that names a new test, or a project's first tests, fails on the old oracle and hides nothing."""
    base = run_check(bench, check, bench.change.base)
    if not ended(base):
        return True
    return not causes.never_started(base.run) if base.tests is None else bool(base.tests)
