"""Run the same tests on a control tree and on a variant, and say what differs. Every experiment stands on this."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Literal, NamedTuple

import msgspec

from demur.core.errors import UsageError
from demur.core.pin import Tree
from demur.core.policy import Check
from demur.core.runs import LINES, Evidence, Run, RunJob, SuiteRun, TestCase
from demur.experiments.checks import checks_for, covered, is_suite
from demur.experiments.checks.causes import DOCTOR
from demur.experiments.checks.steps import after_earlier_steps
from demur.experiments.checks.suite import FAILING, ended, is_reusable, is_sound, read_tests
from demur.experiments.coverage.measuring import Measuring
from demur.repo.pin import Change
from demur.sandbox.runner import Runner
from demur.stacks.common.coverage import Wanted
from demur.stacks.common.locator import Locator
from demur.stacks.common.planning import following_moves, plan_for
from demur.stacks.common.runner import RunPlan
from demur.stacks.python.calls import RECORDING, read_calls


@dataclass(frozen=True)
class Tests:
    """Some or all of one check's tests, ready to run on any tree."""

    __test__ = False  # pytest would collect it by its name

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
    watched: Wanted = field(default_factory=dict, hash=False)
    """The statements of which the result's `lines` are to say whether they ran."""
    records_calls: bool = False
    """A run that is watched also records which tests call each function, which slows it."""

    def only(self, tests: Iterable[TestCase]) -> "Tests":
        return replace(self, selection=tuple(test for test in tests if test.id != self.check.name))

    def again(self, attempt: int = 2) -> "Tests":
        return replace(self, attempt=attempt)

    def within(self, seconds: float) -> "Tests":
        return replace(self, timeout=seconds)

    def plan(self, locator: Locator) -> RunPlan:
        """The command is the base's, and may name a test file or folder that this tree has elsewhere."""
        return plan_for(following_moves(self.check.command, locator, self.runner.moved), locator, self.selection)

    def on(self, tree: Tree, label: str = "") -> SuiteRun:
        """The result's `tests` are empty when a report was due and is unreadable, and None when none was due."""
        check, locator = self.check, Locator(self.runner.repository, tree, self.check.cwd)
        plan = self.plan(locator)
        command, timeout = after_earlier_steps(check, plan.command), self.timeout or self.runner.policy.tests.timeout
        untrusted = self.untrusted and bool(tree.edits)
        env = plan.env | (RECORDING if self.records_calls and self.watched else {})
        job = RunJob(tree, command, timeout, check.cwd, env, plan.collect, untrusted, self.attempt)
        measuring = Measuring(check.command, self.watched, locator)

        @cache  # the runner asks whether to keep the run, and a large report should be read only once
        def read(reports: tuple[tuple[str, str], ...], exit_code: int | None) -> tuple[TestCase, ...] | None:
            return read_tests(plan, dict(reports), exit_code, locator)

        def result(run: Run) -> SuiteRun:
            tests = read(tuple(each for each in run.reports.items() if not each[0].endswith(LINES)), run.exit_code)
            calls = read_calls(run.reports) if env != plan.env else None
            brief = msgspec.structs.replace(run, reports={})
            return SuiteRun(check.name, check.command, brief, tests, *measuring.read(run.reports), calls)

        side = " on the base" if tree == self.runner.base else " with edits" if tree.edits else ""
        label = label or f"{check.name}{side}{', again' * (self.attempt > 1)}"
        return result(self.runner.run(measuring.added_to(job), label, keep=lambda run: is_reusable(result(run))))


class Suite(NamedTuple):
    """A check that runs tests, with its result on the head."""

    tests: Tests
    head: SuiteRun

    def covers(self, *paths: str) -> bool:
        return bool(covered(self.tests.check, paths))


def tests_for(change: Change, runner: Runner) -> list[Tests]:
    """Each suite that concerns the change."""
    return [Tests(runner, check) for check in checks_for(change, runner.policy) if is_suite(check)]


def suites_of(runner: Runner, evidence: Evidence) -> list[Suite]:
    """Without linters and type checkers."""
    results = zip(evidence.checks, evidence.head, strict=True)
    return [Suite(Tests(runner, check), head) for check, head in results if is_suite(check)]


class CouldNotRun(UsageError):
    """One side of a comparison says nothing about the code."""

    def __init__(self, name: str, run: Run) -> None:
        self.problem = run.problem or "it timed out"
        super().__init__(f"{name} could not run: {self.problem}", run.remedy or DOCTOR)


def require_ended(suite: SuiteRun, name: str) -> SuiteRun:
    if not ended(suite):
        raise CouldNotRun(name, suite.run)
    return suite


@dataclass(frozen=True)
class Difference:
    """What the variant does to the tests. A side runs when an answer first needs it.

    A suite that is judged by its exit code counts as one test, whose id is the check's name.
    Each list of tests raises CouldNotRun if a side that it needs could not run: ask `could_not_run` to avoid that.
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
    def could_not_run(self) -> bool:
        """Whether the sides cannot be compared. A variant that hangs can be: its tests have stopped running."""
        return bool(self.after.run.problem) or not ended(self.before)

    @cached_property
    def newly_failing(self) -> list[TestCase]:
        """The tests that fail on the variant and did not on the control, where they may not even exist."""
        now = self._now
        failing = (test for test in results(self.after) if now[test.id] in FAILING)
        return [test for test in failing if self._then.get(test.id) not in FAILING]

    @property
    def broke(self) -> list[TestCase]:
        """The tests that passed on the control and fail on the variant."""
        return [test for test in self.newly_failing if self._then.get(test.id) == "passed"]

    @property
    def lost(self) -> list[TestCase]:
        """The tests that passed on the control and do not on the variant: they fail, are skipped or are absent."""
        # A control that was known beforehand may hold tests that the variant was never asked to run.
        then, asked = self._then, {test.id for test in self.tests.selection if isinstance(self.control, SuiteRun)}
        tests = (test for test in results(self.before) if not asked or test.id in asked or test.path in asked)
        return [test for test in tests if then[test.id] == "passed" and self._now.get(test.id) != "passed"]

    @property
    def is_worse(self) -> bool:
        """Whether a pass is lost, or the command newly ends badly with no failing test to explain it."""
        name = self.tests.check.name
        return (self._now[name], self._then[name]) == ("failed", "passed") or bool(self.lost)

    def confirmed(self) -> "Difference":
        """The same, less the new failures that pass on a second attempt.

        They run alone first, which is quicker. Passing there is not enough: an earlier test may be what breaks them.
        """
        doubtful = [test for test in self.newly_failing if test.status != "unloadable"]
        again = self.tests.again(self.tests.attempt + 1)
        for tests in (again.only(doubtful), again):
            if not doubtful or not ended(self.after):
                return self
            second = replace(self, tests=tests)._now
            doubtful = [test for test in doubtful if second.get(test.id) == "passed"]
        return replace(self, flaky=self.flaky | {test.id for test in doubtful})

    @cached_property
    def _then(self) -> dict[str, str]:
        return _statuses(require_ended(self.before, self.before.check))

    @cached_property
    def _now(self) -> dict[str, str]:
        if self.after.run.problem:
            raise CouldNotRun(self.label or self.after.check, self.after.run)
        return _statuses(self.after) | dict.fromkeys(self.flaky, "passed")


def compare(control: Tree | SuiteRun, variant: Tree, tests: Tests, label: str = "") -> Difference:
    """`control` may be a run that is already known. `label` names the variant's run while it is in progress."""
    return Difference(control, variant, tests, label)


def results(suite: SuiteRun) -> tuple[TestCase, ...]:
    """Its tests. A suite that is judged by its exit code counts as one."""
    return (_as_one_test(suite),) if suite.tests is None else suite.tests


def passing(suite: SuiteRun) -> list[TestCase]:
    return [test for test in results(suite) if test.status == "passed"]


def _as_one_test(suite: SuiteRun) -> TestCase:
    status: Literal["passed", "failed"] = "passed" if is_sound(suite) else "failed"
    return TestCase(suite.check, f"a test in `{suite.command}`", status, message=suite.run.output)


def _statuses(suite: SuiteRun) -> dict[str, str]:
    """By id, and for the command as a whole under the check's name."""
    return {test.id: test.status for test in (_as_one_test(suite), *(suite.tests or ()))}
