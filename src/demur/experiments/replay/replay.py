"""Run the base's oracle on the new source, and compare the result with the head's own run."""

import re
from collections.abc import Iterator

from demur.core.objection import Objection, objection
from demur.core.pin import Edit
from demur.core.runs import SuiteRun, TestCase
from demur.experiments.checks import causes
from demur.experiments.checks.suite import ended, passes
from demur.experiments.compare import Difference, Suite, compare
from demur.experiments.replay.follow import following
from demur.experiments.replay.old_tests import OldTests
from demur.repo.diff import added_lines
from demur.repo.pin import Change
from demur.scans.tests.comparison import Comparison, Pair
from demur.scans.tests.objections import about
from demur.stacks import stack_of


def replay(change: Change, suite: Suite, comparison: Comparison, edits: list[Edit]) -> Iterator[Objection]:
    """`edits` restore the base's oracle."""
    head = suite.head
    if not ended(head) or not suite.covers(*(edit.path for edit in edits)):
        return
    if (files := _files_to_run(change, comparison, edits)) == []:  # new tests that cannot touch the old ones
        return
    difference = compare(head, change.head.edited(*edits), suite.tests.only(files or ()))
    # A selection can hold no test, or undo the project's own, as with `-k`.
    if files and _is_badly_selected(difference, comparison):
        difference = compare(head, difference.variant, suite.tests)

    first = difference.after
    if (difference.newly_failing or (first.run.exit_code and not first.tests)) and (
        followed := following(change, edits)
    ) != edits:
        second = compare(head, change.head.edited(*followed), difference.tests)
        mended = passes(second.after) - passes(first)
        if ended(second.after) and (mended or second.after.run.exit_code == 0):
            difference = second
            if mended:
                message = f"old tests pass once they follow a renamed or moved symbol ({len(mended)})"
                yield objection("test_rewritten", message, "Check that nothing outside the project uses the old name.")

    difference = difference.confirmed()
    if difference.after.tests and head.tests is not None and ended(difference.after):
        yield from OldTests(change, difference, comparison, edits).objections()
    elif _hides_something(difference) and _had_tests(suite.tests.on(change.base)):
        yield from _without_a_report(change, difference.after, comparison, edits)


def _files_to_run(change: Change, comparison: Comparison, edits: list[Edit]) -> list[TestCase] | None:
    """The old test files that the change edits; None when its edits to the oracle can reach further than those."""
    paths = {edit.path for edit in edits}
    for path in paths:
        if not (stack := stack_of(path)) or not re.search(stack.files.test_modules, path):
            return None
        added, sign = added_lines(change.diffs.get(path, "")).values(), stack.files.shared_state
        if sign and (comparison.edited_helpers or any(re.search(sign, line) for line in added)):
            return None
    return [TestCase(path, path, "passed", path) for path in comparison.inventory.old if path in paths]


def _is_badly_selected(difference: Difference, comparison: Comparison) -> bool:
    """Whether the replay ran no test, or one that the project's own command leaves out."""
    replayed, inventory = difference.after, comparison.inventory
    on_head = {(test.path, test.name) for test in difference.before.tests or ()}
    further = {(test.path, test.name) for test in replayed.tests or ()} - on_head
    return (ended(replayed) and replayed.tests == ()) or any(
        path not in inventory.old or (path in inventory.new and inventory.new[path].named(name))
        for path, name in further
    )


def _hides_something(difference: Difference) -> bool:
    """A replay that hangs or reports nothing has cleared nothing, whatever else fails in the head's own run."""
    head, replayed = difference.before, difference.after
    newly_fails = head.run.exit_code == 0 and replayed.run.exit_code != 0 and not difference.flaky
    return newly_fails or not ended(replayed) or replayed.tests == ()


def _had_tests(base: SuiteRun) -> bool:
    """A command that names a new test, or a project's first tests, fails on the old oracle and hides nothing."""
    return not ended(base) or (not causes.never_started(base.run) if base.tests is None else bool(base.tests))


def _without_a_report(
    change: Change, replayed: SuiteRun, comparison: Comparison, edits: list[Edit]
) -> Iterator[Objection]:
    output = replayed.run.output
    message = output[-4000:] or "It did not end in time."
    case = TestCase(f"the check `{replayed.check}`", replayed.check, "failed", message=message)
    hiding = [pair for pair in comparison.pairs.values() if _hides_failure(pair, output)]
    comparison.judged.update(pair.old for pair in hiding)
    for pair in hiding:
        what = f"{pair.switched_off}, and the original fails on the new source"
        yield about(change, "test_tampering", what, pair, [case])
    if not hiding:
        yield about(change, "test_changed", "passes, but not with the base's tests and settings", None, [case], edits)


def _hides_failure(pair: Pair, output: str) -> bool:
    """Whether the change switches off a test that a runner with no report names as failing."""
    failed = r"\b(FAIL|FAILED|ERROR|not ok)\b|[✖✗✕]"
    named = rf"(?<!\w){re.escape(pair.old.name)}(?!\w)"
    lines = output.splitlines() if pair.switched_off and pair.old.is_test else ()
    return any(re.search(failed, line) and re.search(named, line) for line in lines)
