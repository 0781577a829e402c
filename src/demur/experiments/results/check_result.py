"""One check's run on the head, and what has been concluded about it so far."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from demur.core.objection import Objection, objection
from demur.core.policy import Check
from demur.core.rules.paths import is_within
from demur.core.runs import CheckSummary, SuiteRun, TestCase
from demur.experiments.checks import causes
from demur.experiments.checks.steps import CheckStep
from demur.experiments.checks.suite import failures
from demur.experiments.compare import Tests
from demur.experiments.results.blind import Blind
from demur.experiments.results.flakiness import Flakiness
from demur.experiments.results.old_failures import FailureMatcher
from demur.repo.pin import Change

OUTPUT_SHOWN = 4000


@dataclass
class CheckResult:
    change: Change
    tests: Tests
    head: SuiteRun
    objections: list[Objection] = field(default_factory=list)
    already_failing: list[str] = field(default_factory=list)
    unseen: list[Blind] = field(default_factory=list)
    """Tests that skip for what the sandbox withholds, and cannot reach the change."""
    never_run: list[str] = field(default_factory=list)
    """Tests that did not pass, and that the policy lists."""

    @property
    def check(self) -> Check:
        return self.tests.check

    @property
    def summary(self) -> CheckSummary:
        head, counts = self.head, Counter(test.status for test in self.head.tests or ())
        return CheckSummary(
            head.check,
            head.command,
            head.run.exit_code,
            by_exit_code=head.tests is None,
            passed=counts["passed"],
            failed=len(failures(head)),
            skipped=counts["skipped"],
            already_failing=len(self.already_failing),
            seconds=head.run.seconds,
            narrowed=bool(self.tests.selection),
        )

    @property
    def name(self) -> str:
        check = self.check
        return f"{check.name} (`{causes.headline(check.command)}`)" if isinstance(check, CheckStep) else check.name

    @property
    def rejects(self) -> bool:
        return any(raised.effect == "fail" for raised in self.objections)

    @property
    def is_new_package(self) -> bool:
        folder = self.check.cwd.removeprefix("./").rstrip("/") or "."
        return not any(is_within(path, folder) for path in self.change.repository.entries(self.change.base.hash))

    @cached_property
    def flakiness(self) -> Flakiness:
        return Flakiness(self.change, self.tests)

    @cached_property
    def matcher(self) -> FailureMatcher:
        return FailureMatcher(self.change, self.check.cwd, self.head)

    def on_base(self, only: Iterable[TestCase] = (), attempt: int = 1) -> SuiteRun:
        """Runs these tests of the head on the base, under the ids that they have there; or all, if none is given."""
        return self.tests.only(self.matcher.former(only).values()).again(attempt).on(self.change.base)

    def failed(self, what: str, action: str = "", detail: str = "") -> None:
        """Object that the command as a whole fails."""
        message, action = f"{self.name} {what}", action or f"Make `{self.check.command}` pass again."
        detail = detail[:OUTPUT_SHOWN] or self.head.run.output[-OUTPUT_SHOWN:]
        self.objections.append(objection("tests_failed", message, action, subject=self.name, detail=detail))

    def not_installed(self, package: str, detail: str) -> None:
        action = f"Install {package}, or set `tests.setup` in demur.toml to the command that installs dependencies."
        message = f"{self.name} needs {package}, which this change adds and which is not installed"
        self.objections.append(objection("tests_not_run", message, action, detail=detail[-OUTPUT_SHOWN:]))

    def not_run(self, why: str, action: str | None = None, detail: str = "") -> None:
        run = self.head.run
        detail = detail or "\n".join(filter(None, (run.problem, run.output[-OUTPUT_SHOWN:])))
        action = action or causes.DOCTOR
        action = action if run.timed_out else run.remedy or causes.remedy(detail, action)
        message, subject = f"{self.name} {why}", f"{self.name} {why.partition(': ')[0]}"
        self.objections.append(objection("tests_not_run", message, action, subject=subject, detail=detail))
