"""Run one check on the base with chosen grants, and compare the results."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path

from demur.core.policy import Check, Policy
from demur.core.runs import STEP_FAILED, Run, RunJob, TestCase
from demur.experiments.checks import is_suite
from demur.experiments.compare import Tests
from demur.experiments.results.blind import Blind, blind_tests, is_listed
from demur.experiments.results.other_environments import days_to_try
from demur.experiments.results.withheld import Host, Withheld
from demur.repo.config.grants import Grant, with_grants
from demur.repo.pin import Change
from demur.sandbox.progress import Progress
from demur.sandbox.startup import open_runner
from demur.stacks.common.messages import said

WHOLE_CHECK = ""
"""The id of the result that stands for a check whose tests do not explain its exit code."""


@dataclass(frozen=True)
class TrialResult:
    """One run of the check, with these grants."""

    grants: tuple[Grant, ...]
    run: Run
    tests: dict[str, TestCase]
    blind: dict[str, Blind]
    withheld: list[Withheld]
    """All that the tests are seen to lack."""

    @property
    def has_run(self) -> bool:
        return self.run.exit_code is not None and not self.run.problem and STEP_FAILED not in self.run.output

    @cached_property
    def passed(self) -> set[str]:
        return {name for name, test in self.tests.items() if test.status == "passed"}

    @cached_property
    def troubled(self) -> list[TestCase]:
        return [test for test in self.tests.values() if test.status != "passed"]

    @cached_property
    def messages(self) -> str:
        return "\n".join(dict.fromkeys(test.message for test in self.troubled))

    @cached_property
    def complaints(self) -> set[str]:
        """What the failures say, without the numbers and temporary paths that differ from run to run."""
        lines = (line for test in self.troubled for line in said(test.message))
        return {re.sub(r"0x\w+|\d+|/\S*/", "", line) for line in lines}

    def gain_over(self, other: "TrialResult") -> tuple[int, int]:
        """How many more tests pass, and how many more of the others are not blind."""
        both = self.tests.keys() & other.tests.keys() - self.passed - other.passed
        sighted = len(both & other.blind.keys()) - len(both & self.blind.keys())
        return len(self.passed) - len(other.passed), sighted


@dataclass
class Trials:
    base: Change
    """The base compared with itself, so that no code of the change can run."""
    policy: Policy
    check: Check
    state: Path
    progress: Progress
    day: date | None = None
    """The packages are those of this day."""
    has_ci: bool = True
    _results: dict[tuple[frozenset[Grant], bool], TrialResult] = field(default_factory=dict, init=False)

    def in_fitting_environment(self) -> "Trials":
        """Trials without `CI` or with an earlier day's packages, if the base gets further so, as in a check."""
        best, newest = self, self.whole()
        if all(test.status == "skipped" for test in newest.troubled):
            return self
        if self.has_ci and (trials := replace(self, has_ci=False)).whole().passed > newest.passed:
            return trials.in_fitting_environment()
        if newest.withheld:
            return self
        for day in days_to_try(self.base, bool(newest.passed)):
            older = (trials := replace(self, day=day)).whole()
            if older.passed > newest.passed:
                return trials
            if not newest.passed and older.has_run and older.complaints != newest.complaints:
                best = trials
        return best

    def whole(self, grants: Sequence[Grant] = ()) -> TrialResult:
        return self._result(tuple(grants), ())

    def selected(self, grants: Sequence[Grant] = ()) -> TrialResult:
        """Only the tests that do not pass without any grant, where they can be selected and are not most of them."""
        first = self.whole()
        can_select = all(test.id != WHOLE_CHECK and test.status != "unloadable" for test in first.troubled)
        is_worth_it = can_select and len(first.passed) >= len(first.troubled)
        return self._result(tuple(grants), first.troubled if is_worth_it else ())

    def _result(self, grants: tuple[Grant, ...], only: Sequence[TestCase]) -> TrialResult:
        if (key := (frozenset(grants), bool(only))) not in self._results:
            self._results[key] = self._run(grants, only)
        return self._results[key]

    def _run(self, grants: tuple[Grant, ...], only: Sequence[TestCase]) -> TrialResult:
        check, policy = self.check, with_grants(self.policy, grants)
        label = f"{check.name} on the base" + (f", with {', '.join(map(str, grants))}" if grants else "")
        with open_runner(self.base, policy, self.state, self.progress) as runner:
            runner.use_packages_of(self.day, RunJob(self.base.base, check.command, policy.tests.timeout, check.cwd))
            runner.use_ci(self.has_ci, check.cwd)
            every = Tests(runner, check)
            suite = every.only(only).on(self.base.base, label)
            run, never_run = suite.run, policy.tests.never_run
            hosts = [Host(self.base, policy, check.cwd, checkout) for checkout in self.base.repository.checkouts]
            counted = (test for test in suite.tests or () if test.status == "passed" or not is_listed(test, never_run))
            tests = {test.id: test for test in counted}
            blind = {each.test.id: each for each in blind_tests(self.base, every, suite) if each.test.id in tests}
            is_explained = any(test.status not in ("passed", "skipped") for test in suite.tests or ())
            if suite.tests is None and run.exit_code == 0:
                tests[WHOLE_CHECK] = TestCase(WHOLE_CHECK, check.name, "passed")
            elif not suite.tests or (run.exit_code != 0 and not is_explained):
                tests[WHOLE_CHECK] = whole = TestCase(WHOLE_CHECK, check.name, "error", message=run.output)
                if (lacks := Host(self.base, policy, check.cwd).withheld_in(run.output)) or is_suite(check):
                    blind[WHOLE_CHECK] = Blind(whole, lacks)
            troubled = (test for test in tests.values() if test.status != "passed")
            withheld = dict.fromkeys(each for test in troubled for at in hosts for each in at.all_withheld_from(test))
        return TrialResult(grants, run, tests, blind, list(withheld))
