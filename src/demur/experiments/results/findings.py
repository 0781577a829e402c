"""One check's run on the head, and what has been found out about it so far."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from demur.core.objection import Objection, objection
from demur.core.policy import Check
from demur.core.rules.paths import is_within
from demur.core.runs import SuiteRun, TestCase
from demur.experiments.checks import causes
from demur.experiments.checks.steps import Step
from demur.experiments.checks.suite import run_check
from demur.experiments.results.blind import Blind
from demur.experiments.results.flakiness import Flakiness
from demur.experiments.results.sameness import Sides
from demur.sandbox.bench import Bench

OUTPUT_SHOWN = 4000


@dataclass
class Findings:
    bench: Bench
    check: Check
    head: SuiteRun
    objections: list[Objection] = field(default_factory=list)
    already_failing: list[str] = field(default_factory=list)
    unseen: list[Blind] = field(default_factory=list)
    """Tests that skip for what the sandbox withholds, and cannot reach the change."""
    never_run: list[str] = field(default_factory=list)
    """Tests that did not pass, and that the policy lists."""

    @property
    def name(self) -> str:
        check = self.check
        return f"{check.name} (`{causes.headline(check.command)}`)" if isinstance(check, Step) else check.name

    @property
    def rejects(self) -> bool:
        return any(raised.effect == "fail" for raised in self.objections)

    @property
    def is_new_package(self) -> bool:
        change = self.bench.change
        folder = self.check.cwd.removeprefix("./").rstrip("/") or "."
        return not any(is_within(path, folder) for path in change.repository.entries(change.base.hash))

    @cached_property
    def flakiness(self) -> Flakiness:
        return Flakiness(self.bench, self.check)

    @cached_property
    def sides(self) -> Sides:
        return Sides(self.bench.change, self.check.cwd, self.head)

    def on_base(self, only: Iterable[TestCase] = (), attempt: int = 1) -> SuiteRun:
        former = tuple(self.sides.former(only).values())
        return run_check(self.bench, self.check, self.bench.change.base, only=former, attempt=attempt)

    def failed(self, what: str, action: str = "", detail: str = "") -> None:
        """The command as a whole, as against one of its tests."""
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
