"""Run the same tests on a control tree and on a variant, and say what differs. Every experiment stands on this."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import msgspec

from demur.core.errors import UsageError
from demur.core.pin import Tree
from demur.core.policy import Check
from demur.core.runs import Evidence, Run, RunJob, SuiteRun, TestCase
from demur.experiments.checks import covered, is_suite
from demur.experiments.checks.causes import DOCTOR
from demur.experiments.checks.steps import after_earlier_steps
from demur.experiments.checks.suite import FAILING, ended, is_reusable, is_sound, passes, read_tests
from demur.sandbox.runner import Runner
from demur.stacks.common.locator import Locator
from demur.stacks.common.planning import plan_for


@dataclass(frozen=True)
class Tests:
    """Some or all of one check's tests, ready to run on any tree."""

    runner: Runner
    check: Check
    selection: tuple[TestCase, ...] = ()
    """Empty for all of them. It narrows a run only as far as the test runner allows, so further tests may run."""
    timeout: float | None = None
    """In seconds. The policy's `tests.timeout` is the default."""
    attempt: int = 1
    """A run with the same inputs is recalled and not repeated, unless it has another number here."""
    untrusted: bool = False
    """A reviewer wrote the tree's edits."""

    def only(self, tests: Iterable[TestCase]) -> "Tests":
        return replace(self, selection=tuple(test for test in tests if test.id != self.check.name))

    def again(self, attempt: int = 2) -> "Tests":
        return replace(self, attempt=attempt)

    def within(self, seconds: float) -> "Tests":
        return replace(self, timeout=seconds)

    def on(self, tree: Tree, label: str = "") -> SuiteRun:
        """The result's `tests` are empty when a report was due and is unreadable, and None when none was due."""
        check, locator = self.check, Locator(self.runner.repository, tree, self.check.cwd)
        plan = plan_for(check.command, locator, self.selection)
        command, timeout = after_earlier_steps(check, plan.command), self.timeout or self.runner.policy.tests.timeout
        job = RunJob(tree, command, timeout, check.cwd, plan.env, plan.collect, self.untrusted, self.attempt)

        @cache  # the runner asks whether to keep the run, and a large report should be read only once
        def read(reports: tuple[tuple[str, str], ...], exit_code: int | None) -> tuple[TestCase, ...] | None:
            return read_tests(plan, dict(reports), exit_code, locator)

        def result(run: Run) -> SuiteRun:
            tests = read(tuple(run.reports.items()), run.exit_code)
            return SuiteRun(check.name, check.command, msgspec.structs.replace(run, reports={}), tests)

        side = " on the base" if tree == self.runner.base else " with edits" if tree.edits else ""
        label = label or f"{check.name}{side}{', again' * (self.attempt > 1)}"
        return result(self.runner.run(job, label, keep=lambda run: is_reusable(result(run))))


class Suite(NamedTuple):
    """A check that runs tests, with its result on the head."""

    tests: Tests
    head: SuiteRun

    def covers(self, *paths: str) -> bool:
        return bool(covered(self.tests.check, paths))


def suites_of(runner: Runner, evidence: Evidence) -> list[Suite]:
    """Without linters and type checkers."""
    results = zip(evidence.checks, evidence.head, strict=True)
    return [Suite(Tests(runner, check), head) for check, head in results if is_suite(check)]


class CouldNotRun(UsageError):
    """One side of a comparison says nothing about the code."""


@dataclass(frozen=True)
class Difference:
    """What the variant does to the tests. A side runs when an answer first needs it.

    A suite that is judged by its exit code counts as one test, whose id is the check's name.
    Each list of tests raises CouldNotRun if a side that it needs could not run: ask `problem` first to avoid that.
    """

    control: Tree | SuiteRun
    variant: Tree
    tests: Tests
    label: str = ""
    flaky: frozenset[str] = frozenset()
    """The ids that failed on the variant and passed when they were run again. They count as passing."""

    @cached_property
    def before(self) -> SuiteRun:
        return self.control if isinstance(self.control, SuiteRun) else self.tests.on(self.control)

    @cached_property
    def after(self) -> SuiteRun:
        return self.tests.on(self.variant, self.label)

    @property
    def problem(self) -> str | None:
        """Why the sides cannot be compared. A variant that hangs can be: its tests have stopped running."""
        return self.after.run.problem or _unfinished(self.before)

    @property
    def newly_failing(self) -> list[TestCase]:
        """The tests that fail on the variant and did not on the control, where they may not even exist."""
        failing = (test for test in self._now.values() if test.status in FAILING)
        return [test for test in failing if _status(self._then, test) not in FAILING]

    @property
    def broke(self) -> list[TestCase]:
        """The tests that passed on the control and fail on the variant."""
        return [test for test in self.newly_failing if _status(self._then, test) == "passed"]

    @property
    def mended(self) -> list[TestCase]:
        """The tests that pass on the variant and did not on the control."""
        return [test for test in self._now.values() if test.status == "passed" != _status(self._then, test)]

    @property
    def stopped(self) -> list[TestCase]:
        """The tests that ran on the control, and are skipped or absent on the variant."""
        ran = (test for test in self._selected if test.status in ("passed", "failed", "error"))
        return [test for test in ran if _status(self._now, test) in ("skipped", None)]

    @property
    def lost(self) -> list[TestCase]:
        """The tests that passed on the control and do not on the variant, whether they broke or stopped."""
        return [test for test in self._selected if test.status == "passed" != _status(self._now, test)]

    @property
    def is_worse(self) -> bool:
        """Whether a pass is lost, or the command newly ends badly with no failing test to explain it."""
        return bool(self.lost) or (is_sound(self.before) and not is_sound(self.after))

    def confirmed(self) -> "Difference":
        """The same, less the new failures that pass on a second attempt."""
        doubtful = [test for test in self.newly_failing if test.status != "unloadable"]
        if not doubtful:
            return self
        second = self.tests.only(doubtful).again(self.tests.attempt + 1).on(self.variant, self.label)
        recovered = passes(second) | ({second.check} if second.tests is None and is_sound(second) else set())
        return replace(self, flaky=self.flaky | {test.id for test in doubtful if test.id in recovered})

    @cached_property
    def _then(self) -> dict[str, TestCase]:
        return self._results(self.before, _unfinished(self.before))

    @cached_property
    def _now(self) -> dict[str, TestCase]:
        results = self._results(self.after, self.after.run.problem)
        return results | {name: msgspec.structs.replace(results[name], status="passed") for name in self.flaky}

    @property
    def _selected(self) -> list[TestCase]:
        """A control that was known beforehand may hold tests that the variant was never asked to run."""
        asked = {test.id for test in self.tests.selection} if isinstance(self.control, SuiteRun) else None
        return [test for test in self._then.values() if not asked or test.id in asked or test.path in asked]

    def _results(self, suite: SuiteRun, problem: str | None) -> dict[str, TestCase]:
        if problem:
            raise CouldNotRun(f"{self.label or suite.check} could not run: {problem}", suite.run.remedy or DOCTOR)
        return {test.id: test for test in results(suite)}


def compare(control: Tree | SuiteRun, variant: Tree, tests: Tests, label: str = "") -> Difference:
    """`control` may be a run that is already known. `label` names the variant's run while it is in progress."""
    return Difference(control, variant, tests, label)


def results(suite: SuiteRun) -> tuple[TestCase, ...]:
    """Its tests. A suite that is judged by its exit code counts as one."""
    if suite.tests is not None:
        return suite.tests
    name = f"a test in `{suite.command}`"
    return (TestCase(suite.check, name, "passed" if is_sound(suite) else "failed", message=suite.run.output),)


def _unfinished(suite: SuiteRun) -> str | None:
    return None if ended(suite) else suite.run.problem or "it timed out"


def _status(among: dict[str, TestCase], test: TestCase) -> str | None:
    return among[test.id].status if test.id in among else None
