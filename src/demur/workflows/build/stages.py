"""Run the stages of a review on a range of a build's commits."""

import dataclasses
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from demur.core.calls import Usage
from demur.core.contract import Contract
from demur.core.objection import Objection
from demur.core.options import Options
from demur.core.outcome import Facts, Mode, Outcome, Seat
from demur.core.policy import SeatPlan
from demur.core.rules.seating import Roster
from demur.core.rules.verdict import settle
from demur.core.runs import Evidence
from demur.experiments.results import gather
from demur.panel.budget import metered_margin
from demur.panel.run import run_panel
from demur.panel.selection import Focus, select_panel
from demur.pipeline.facts import first_facts, record
from demur.pipeline.recorded import writable
from demur.pipeline.review import review
from demur.pipeline.running import compare_behaviour, run_tests
from demur.pipeline.settings import Settings, settings_of, under
from demur.pipeline.stages import run_scans
from demur.pipeline.submission import Submission
from demur.repo.pin import Change, pin_change
from demur.repo.store.state import read_case
from demur.sandbox.runner import Runner
from demur.workflows.build.results import Stopped
from demur.workflows.build.state import BuildState


@dataclass(frozen=True)
class Stages:
    """Only `final_review` counts as a round of the case."""

    _state: BuildState
    _runner: Runner
    _roster: Roster
    author: str
    """The writer's model family."""
    _started: float = dataclasses.field(default_factory=time.monotonic)

    def change(self, base: str, head: str) -> Change:
        return under(self._runner.policy, pin_change(self._state.repository, base, head))

    def facts(self, change: Change, mode: Mode, contract: Contract | None = None) -> Facts:
        return first_facts(mode, Submission(change, self._state.case, contract), self._settings)

    def scan(self, change: Change) -> list[Objection]:
        """The scans alone, before a commit joins the branch. Raises Stopped if one breaks, as it may miss a secret."""
        facts = run_scans(self.facts(change, "check"), change, self._runner.policy)
        if broken := [raised for raised in facts.objections if raised.code == "gate_error"]:
            raise Stopped(broken)
        return list(settle(facts, self._state.case.history).objections)

    def check(self, change: Change) -> tuple[list[Objection], Evidence]:
        """The scans and the tests."""
        facts = run_scans(self.facts(change, "check"), change, self._runner.policy)
        facts, evidence = run_tests(facts, change, self._runner, self._state.case.history)
        if self._settings.refactor:
            submission = Submission(change, self._state.case)
            facts = compare_behaviour(facts, submission, self._settings, self._runner, evidence)
        return list(settle(facts, self._state.case.history).objections), evidence

    def ask_reviewer(self, change: Change, facts: Facts, lens: str, focus: Focus, with_tests: bool) -> Facts:
        """A panel of one seat, with the usual verification of its findings."""
        runner, policy = self._runner, self._runner.policy
        evidence = gather(change, runner) if with_tests else Evidence()
        panel = select_panel(change, self._settings.policy, facts, "M", 1, runner.progress)
        most = policy.review.max_cost["M"] + max(map(metered_margin, panel.roster.values()), default=0)
        with self._state.reserving(policy.build.max_cost, 0, most) as left:
            plans = [SeatPlan((lens,))]
            panel = dataclasses.replace(panel, plans=plans, focus=focus, pictures=(), must_see=False, left=left)
            facts = replace(facts, pin=replace(facts.pin, authors=panel.authors), checks=evidence.summaries)
            facts = run_panel(change, runner, panel, facts, evidence)
            self._state.log_spending(self._pay(facts.seats))
        return facts

    def final_review(self, head: str) -> Outcome:
        state, build = self._state, self._state.build
        options = replace(
            self._options,
            cwd=str(state.repository.root),
            base=build.base,
            head=head,
            config=build.config,
            policy_base=build.policy_base,
            case=build.branch,
        )
        with state.reserving(self._runner.policy.build.max_cost, 0, math.inf) as budget:
            outcome = review(options, self._runner.progress, build.batch, budget)
            self._pay(outcome.seats)
        state.case = read_case(self._runner.state, build.branch)
        return outcome

    def record(self, change: Change, facts: Facts) -> Outcome:
        """Store the facts in the build's case, as a review does with its own."""
        with writable(self._state.repository, self._state.case) as case:
            return record(facts, change, case, self._started)

    def _pay(self, seats: Iterable[Seat]) -> Usage:
        paid = [each for seat in seats for each in seat.attempts if not each.cached]
        for each in paid:
            self._state.spend(self._roster[each.reviewer], each.usage)
        return sum((each.usage for each in paid), Usage())

    @property
    def _options(self) -> Options:
        state = self._state
        return Options(author=self.author, same_family=state.build.same_family, refactor=state.pattern.refactor)

    @property
    def _settings(self) -> Settings:
        return settings_of(self._runner.policy, self._options)
