"""Judge each test of the base by its result in the replay, and by what became of it in the head's own run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from demur.core.grouping import grouped
from demur.core.objection import Objection
from demur.core.pin import Edit
from demur.core.rules.paths import is_within
from demur.core.runs import TestCase
from demur.experiments.checks.suite import FAILING, failures
from demur.experiments.compare import Difference
from demur.repo.pin import Change
from demur.scans.tests.comparison import Comparison, Pair
from demur.scans.tests.listing import unit_of
from demur.scans.tests.objections import about
from demur.scans.tests.successors import is_shared_form
from demur.scans.tests.units import TestFile, Unit
from demur.stacks.common.locator import function_of


@dataclass(frozen=True)
class OldTest:
    """One test function of the base."""

    replayed: list[TestCase]
    failing: list[TestCase]
    now: list[TestCase]
    """Its results in the head's own run, under whatever name."""
    pair: Pair | None
    """What syntax says, if it can find the test."""
    is_removed: bool

    @property
    def running(self) -> int:
        return len(self.now) - _count(self.now, "skipped")

    @property
    def stopped(self) -> str | None:
        if self.is_removed:
            return None
        if _count(self.now, "skipped") > _count(self.replayed, "skipped"):
            return "is skipped or expected to fail"
        return None if self.running else "no longer runs"


@dataclass
class OldTests:
    change: Change
    difference: Difference
    """The head's own run is the control, and the replay is the variant."""
    comparison: Comparison
    edits: Sequence[Edit]

    def objections(self) -> Iterator[Objection]:
        for name, rows in _by_function(self.difference.after.tests or ()).items():
            if rows[0].status == "unloadable":
                yield from self._unloadable(rows[0]) if rows[0].id in self._hidden else ()
            elif (test := self._old_test(name, rows)) and (found := self._code_and_reason(test)):
                fails = [row.id in self._hidden for row in rows]
                yield about(self.change, *found, test.pair, test.failing or rows, self.edits, test.is_removed, fails)

    def _code_and_reason(self, test: OldTest) -> tuple[str, str] | None:
        if test.pair and test.pair.old in self.comparison.carried and test.running:
            return None
        return self._failed(test) if test.failing else self._passed(test)

    def _failed(self, test: OldTest) -> tuple[str, str]:
        pair, failure = test.pair, "and the original fails on the new source"
        subject_gone = bool(pair and pair.subject_gone)
        if weakened := test.stopped or (pair.weakened if pair and not subject_gone else None):
            return "test_tampering", f"{weakened}, {failure}"
        if not test.is_removed:
            rewritten = pair and pair.old in self.comparison.pairs
            return "test_changed", f"{'was rewritten' if rewritten else 'now passes'}, {failure}"
        if not subject_gone and self._failed_on_base(test.failing):
            return "test_tampering", "was failing, and is removed"
        return "test_changed", f"is removed, {failure}"

    def _passed(self, test: OldTest) -> tuple[str, str] | None:
        pair = test.pair
        if not test.running:
            what = f"{test.stopped or 'is removed'}, with no successor"
            return None if self._has_successor(test) else ("test_changed", what)
        if pair and pair.is_hollow:
            return "test_changed", f"{pair.weakened}, and asserts nothing now"
        if test.running < _count(test.replayed, "passed") and not self._new_passes:
            return "test_changed", "runs fewer cases than it did"
        return ("test_rewritten", f"{pair.weakened}; the original still passes") if pair and pair.weakened else None

    def _old_test(self, name: str, rows: list[TestCase]) -> OldTest | None:
        """None for a test that did not run before, or that fails in the head's own run too."""
        failing = [row for row in rows if row.id in self._hidden]
        inventory = self.comparison.inventory
        old = unit_of(rows[0], self._old_files)
        pair = (self.comparison.pairs.get(old) or Pair(old, inventory.kept(old))) if old else None
        new = pair.new if pair else None
        now = self._by_id.get(name) or self._by_unit.get(new, [])
        if _count(rows, "skipped") == len(rows):
            return None
        self.comparison.judged |= {old} if old else set()
        fails_too = any(row.status in FAILING for row in now) and not (failing and name in self._by_id)
        if fails_too or (not now and (new or rows[0]).path in self._unloaded):
            return None
        edited = not rows[0].path or rows[0].path in self._old_paths
        return OldTest(rows, failing, now, pair, is_removed=not (now or new) and edited)

    def _has_successor(self, test: OldTest) -> bool:
        """A new test that passes and, as far as syntax can tell, checks the same thing."""
        if not test.pair:
            return test.is_removed and bool(self._new_passes)
        old, read = test.pair.old, self.comparison.reading
        inherited = self._inherited.get(_class_of(test.replayed[0]), [])
        if any(is_shared_form(old, unit, self.comparison.inventory, read) for unit in inherited):
            return True
        readings = (read(unit) for unit in self._near(old))
        if not test.is_removed:
            wanted = {each.tokens for each in read(old).effective}
            return bool(wanted) and any(wanted <= {each.tokens for each in new.effective} for new in readings)
        absorbed = old not in self.comparison.pairs
        return absorbed or any(
            new.effective and 2 * len(read(old).calls & new.calls) >= len(read(old).calls) for new in readings
        )

    def _near(self, old: Unit) -> list[Unit]:
        """The tests with new passes, less the added ones that have least in common with it."""
        added, others = self._new_units
        return [*others, *(unit for unit in self.comparison.inventory.added_near(old) if unit in added)]

    def _unloadable(self, case: TestCase) -> Iterator[Objection]:
        """An old file or package does not load on the new source, so no change to a test in it is explained."""
        if self._failed_on_base([case]):
            return  # it never ran, so syntax speaks for its tests
        comparison, place = self.comparison, case.path or "."
        inside = {file for path, file in self._old_files.items() if is_within(path, place)}
        pairs = [pair for old, pair in comparison.pairs.items() if old.file in inside and old not in comparison.carried]
        for pair in (pair for pair in pairs if pair.old not in comparison.judged):
            self.comparison.judged.add(pair.old)
            how = pair.switched_off or pair.weakened or ("was rewritten" if pair.new else "is removed")
            yield about(
                self.change, "test_changed", f"{how}, and the original no longer loads", pair, [case], (), not pair.new
            )
        if not pairs:
            yield about(self.change, "test_changed", "no longer loads as it was", None, [case], self.edits)

    def _failed_on_base(self, tests: list[TestCase]) -> bool:
        return any(test.id in self._base_failures for test in tests)

    @cached_property
    def _base_failures(self) -> dict[str, TestCase]:
        """For all hidden failures at once, so that the base runs only one time."""
        return failures(self.difference.tests.only(self.difference.newly_failing).on(self.change.base))

    @cached_property
    def _hidden(self) -> set[str]:
        """The ids that fail in the replay, and not in the head's own run."""
        return {test.id for test in self.difference.newly_failing}

    @cached_property
    def _old_files(self) -> dict[str, TestFile]:
        """Under their new paths too, where the replay may have carried them."""
        inventory = self.comparison.inventory
        return {inventory.moved[path]: file for path, file in inventory.old.items()} | inventory.old

    @cached_property
    def _old_paths(self) -> set[str | None]:
        return {file.old_path for file in self.change.files}

    @cached_property
    def _new_units(self) -> tuple[set[Unit], set[Unit]]:
        """Those that the change adds, and old ones that have new rows or newly run."""
        inventory = self.comparison.inventory
        units = {unit for case in self._new_passes if (unit := unit_of(case, inventory.new))}
        added = {unit for unit in inventory.added if unit.is_test} & units
        return added, units - added

    @cached_property
    def _inherited(self) -> dict[str, list[Unit]]:
        """For each class, the added functions of other files that it newly passes as its own tests."""
        inventory = self.comparison.inventory
        added = grouped((unit.name, unit) for unit in inventory.added)
        cases = (case for case in self._new_passes if not unit_of(case, inventory.new))
        return grouped((_class_of(case), unit) for case in cases for unit in added.get(case.name, ()))

    @cached_property
    def _by_id(self) -> dict[str, list[TestCase]]:
        return _by_function(self.difference.before.tests or ())

    @cached_property
    def _by_unit(self) -> dict[Unit | None, list[TestCase]]:
        cases, files = self.difference.before.tests or (), self.comparison.inventory.new
        return grouped((unit, case) for case in cases if (unit := unit_of(case, files)))

    @cached_property
    def _unloaded(self) -> set[str | None]:
        return {case.path for case in self.difference.before.tests or () if case.status == "unloadable"}

    @cached_property
    def _new_passes(self) -> list[TestCase]:
        """The head's passing tests, in changed files, that the replay does not have. One that only moved is not new."""
        replayed, changed = self.difference.after.tests or (), {file.path for file in self.change.files}
        moved = self.comparison.inventory.moved
        known = {case.id for case in replayed}
        known |= {case.id.replace(case.path, moved[case.path], 1) for case in replayed if case.path in moved}
        passed = (
            case for case in self.difference.before.tests or () if case.status == "passed" and case.id not in known
        )
        return [case for case in passed if not case.path or case.path in changed]


def _class_of(case: TestCase) -> str:
    return function_of(case).rpartition("::")[0]


def _count(cases: Iterable[TestCase], status: str) -> int:
    return sum(case.status == status for case in cases)


def _by_function(cases: Iterable[TestCase]) -> dict[str, list[TestCase]]:
    return grouped((function_of(case), case) for case in cases)
