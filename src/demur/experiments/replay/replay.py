"""Run the base's oracle on the new source, and compare the result with the head's own run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from demur.core.objection import Objection, objection
from demur.core.pin import Edit
from demur.core.runs import SuiteRun, TestCase, whole_file
from demur.experiments.checks import causes
from demur.experiments.checks.suite import ended, passes
from demur.experiments.compare import Difference, Suite, compare
from demur.experiments.replay.carry import Carrier
from demur.experiments.replay.follow import following, source_interface, with_new_settings
from demur.experiments.replay.old_tests import OldTests
from demur.repo.diff import added_lines
from demur.repo.pin import Change
from demur.scans.tests.comparison import Comparison, Pair
from demur.scans.tests.listing import unit_of
from demur.scans.tests.objections import about
from demur.scans.tests.units import Unit
from demur.stacks import is_test_module, kind_of, stack_of


@dataclass
class Replay:
    change: Change
    suite: Suite
    comparison: Comparison
    ran: set[str]
    """It adds the ids of the tests that it ran."""

    def objections(self, named: list[Edit], observed: list[Edit]) -> list[Objection]:
        """Both lists of edits restore the base's oracle."""
        found = list(self._judge([*named, *observed]))
        # A file that only tests use may be what they test. Restoring it would then hide an edited expectation.
        is_edited = any(pair.has_new_values or pair.weakened or not pair.new for pair in self.comparison.pairs.values())
        if observed and is_edited and all(each.effect == "note" for each in found):
            return list(self._judge(named))
        return found

    def _judge(self, edits: list[Edit]) -> Iterator[Objection]:
        change, (tests, head), comparison = self.change, self.suite, self.comparison
        if not ended(head) or not self.suite.covers(*(edit.path for edit in edits)):
            return
        if (files := _files_to_run(change, comparison, edits)) == []:  # new tests that cannot touch the old ones
            return
        difference = compare(head, change.head.edited(*edits), tests.only(files or ()))
        # A selection can hold no test, or undo the project's own, as with `-k`.
        if files and _is_badly_selected(difference, comparison):
            difference = compare(head, difference.variant, tests)
        if (followed := self._followed(difference, edits)) is not difference:
            difference = followed
            message = "old tests pass once they follow the source's new names, places and parameters"
            yield objection("test_rewritten", message, "Check that nothing outside the project uses the old ones.")

        difference = difference.confirmed()
        self.ran |= {test.id for test in difference.after.tests or () if test.status != "skipped"}
        if difference.after.tests and head.tests is not None and ended(difference.after):
            yield from OldTests(change, difference, comparison, edits).objections()
        elif _hides_something(difference) and _had_tests(tests.on(change.base)):
            yield from _without_a_report(change, difference.after, comparison, edits)

    def _followed(self, first: Difference, edits: list[Edit]) -> Difference:
        """The replay with the old oracle carried over to the new source, if that mends anything."""
        if not _fails(first):
            return first
        source = source_interface(self.change, edits)
        followed, carrier = following(self.change, edits, source), Carrier(self.comparison, source)
        files, after = self.comparison.inventory.old, first.after.tests or ()
        failed = {unit_of(test, files) for test in first.newly_failing if after and _has_loaded(test)}
        passed = {unit_of(test, files) for test in after if test.status == "passed"} - failed
        edited = (file for path, file in files.items() if kind_of(path) == "test" and self.suite.covers(path))
        needed = {unit for file in edited for unit in file.units.values() if unit.is_test} - passed
        # With no report, any of the tests may be the one that failed.
        if (after or any(carrier.carries(old, True) for old in needed)) and carrier.explains(failed, needed):
            carried = {old for old in needed if carrier.carries(old, old in failed)}
            carried = {old for old in carried if self._runs(old, carrier.successors(old))}
            if (carried or not needed) and (second := self._with_new_tests(first, followed, carrier)):
                self.comparison.carried |= carried
                self.comparison.judged |= carried
                if carried == needed:
                    pairs = (pair for old, pair in self.comparison.pairs.items() if old in passed)
                    self.comparison.judged |= {p.old for p in pairs if p.new and not (p.switched_off or p.is_hollow)}
                    return second
        return self._best(first, followed, edits)

    def _with_new_tests(self, first: Difference, followed: list[Edit], carrier: Carrier) -> Difference | None:
        """The head's test code with the base's data and settings, if it passes so, even without the added tests."""
        inventory = self.comparison.inventory
        code = {path for path in (*inventory.old, *inventory.new) if kind_of(path) == "test"}
        second = self._best(first, [edit for edit in followed if edit.path not in code])
        if second is first or _fails(second):
            return None
        added = {unit for unit in inventory.added if unit.is_test} - carrier.all_successors
        ids, cases = {test.id for test in first.newly_failing}, self.suite.head.tests or ()
        units = {case: unit_of(case, inventory.new) for case in cases if added}
        successors = [case for case, unit in units.items() if case.id in ids or unit in carrier.all_successors]
        alone = compare(self.suite.head, second.variant, self.suite.tests.only(successors))
        return None if successors and _fails(alone.confirmed()) else second

    def _best(self, first: Difference, followed: list[Edit], tried: list[Edit] | None = None) -> Difference:
        """The replay with the `followed` edits, under the head's runner settings if nothing else loads."""
        best = self._better(first, followed) if followed != tried else first
        # The ledger sees to it that the head's settings leave no test out, which takes a result for each test.
        cannot_load = all(test.status in ("unloadable", "error") for test in best.newly_failing)
        if _fails(best) and cannot_load and self.suite.head.tests:
            best = self._better(best, with_new_settings(self.change, followed))
        return best

    def _runs(self, old: Unit, successors: list[Unit]) -> bool:
        """Whether the runner finds a test in its new form. One that stays in its place is left to the ledger."""
        stays = any((new.path, new.title) == (old.path, old.title) for new in successors)
        return stays or not self.suite.head.tests or not self._found.isdisjoint(successors)

    @cached_property
    def _found(self) -> set[Unit | None]:
        return {unit_of(test, self.comparison.inventory.new) for test in self.suite.head.tests or ()}

    def _better(self, first: Difference, edits: list[Edit]) -> Difference:
        """The replay with these edits if more passes with them, and otherwise the first."""
        change, (tests, head) = self.change, self.suite
        final = {edit.path: edit.content for edit in edits}
        if all(change.repository.read(change.head, path) == content for path, content in final.items()):
            return compare(head, change.head, tests)
        moved = (whole_file(path) for path, content in final.items() if content and is_test_module(path))
        if selection := first.tests.selection:
            tests = tests.only(dict.fromkeys((*selection, *moved)))
        second = compare(head, change.head.edited(*edits), tests)
        is_better = passes(second.after) - passes(first.after) or (second.after.run.exit_code == 0)
        return second if ended(second.after) and is_better and second.variant != first.variant else first


def _fails(difference: Difference) -> bool:
    return bool(difference.newly_failing or (difference.after.run.exit_code and not difference.after.tests))


def _has_loaded(test: TestCase) -> bool:
    """A build that fails is reported as an error with no file."""
    return test.status == "failed" or (test.status == "error" and bool(test.path))


def _files_to_run(change: Change, comparison: Comparison, edits: list[Edit]) -> list[TestCase] | None:
    """The old test files that the change edits; None when its edits to the oracle can reach further than those."""
    paths = {edit.path for edit in edits}
    for path in paths:
        if not (stack := stack_of(path)) or not is_test_module(path):
            return None
        added, sign = added_lines(change.diffs.get(path, "")).values(), stack.files.shared_state
        if sign and (comparison.edited_helpers or any(re.search(sign, line) for line in added)):
            return None
    return [whole_file(path) for path in comparison.inventory.old if path in paths]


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
