"""Everything that a phase works with, and the build's state as it is saved."""

import dataclasses
import textwrap
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from demur.core.build import Build, Lane, Task
from demur.core.calls import Usage
from demur.core.contract import Contract
from demur.core.events import Built, Ruled
from demur.core.options import Options
from demur.core.outcome import Attempt, Seat
from demur.core.pin import ChangedFile
from demur.core.policy import Reviewer
from demur.core.rules.seating import Roster
from demur.panel.backends import backend_of
from demur.pipeline.policy import flagged, under
from demur.pipeline.recorded import writable
from demur.pipeline.sitting import Sitting
from demur.pipeline.terms import Terms, stored_contract
from demur.repo.commits import commit, is_checked_out, move_branch
from demur.repo.git import Repository
from demur.repo.pin import pin_change
from demur.repo.store.case import Case
from demur.repo.store.metrics import append_spending
from demur.sandbox.bench import Bench
from demur.views.text import one_line
from demur.workflows.build.table import Pattern, table


@dataclass
class Site:
    bench: Bench
    case: Case
    build: Build
    writer: Reviewer
    roster: Roster
    same_family: bool
    started: float = field(default_factory=time.monotonic)
    _saving: threading.RLock = field(default_factory=threading.RLock)

    @property
    def repository(self) -> Repository:
        return self.bench.change.repository

    @property
    def contract(self) -> Contract | None:
        return stored_contract(self.case) or self.build.contract

    @property
    def pattern(self) -> Pattern:
        return table().patterns[self.build.pattern]

    @property
    def budget(self) -> float:
        return max(self.bench.policy.build.max_cost - self.build.cost, 0)

    def task_of(self, lane: Lane) -> Task | None:
        return next((task for task in self.build.tasks if task.id == lane.task), None)

    def contract_for(self, lane: Lane) -> Contract | None:
        contract, task = self.contract, self.task_of(lane)
        if not (contract and task):
            return contract
        return replace(contract, criteria=tuple(each for each in contract.criteria if each.id in task.covers_ac))

    def last_say_on(self, patch: str | None) -> Ruled | None:
        said = (event for event in reversed(self.case.history) if isinstance(event, Ruled))
        return next((event for event in said if event.patch == patch), None)

    def path_of(self, name: str) -> str:
        return f"docs/dev/{self.build.id}/{name}"

    def update(self, change: Callable[[Build], Build]) -> None:
        """The record first, then the branch: after a crash between the two, the branch is only behind."""
        with self._saving, writable(self.repository, self.case) as case:
            self.build = change(self.build)
            case.append(Built(case.keep(self.build)))
            self.case = case
            if not is_checked_out(self.repository, self.build.branch):
                move_branch(self.repository, self.build.branch, self.build.trunk.head)

    def spend(self, reviewer: Reviewer, usage: Usage) -> None:
        """Towards the cap, which only metered calls count against."""
        if usage.cost and backend_of(reviewer).is_metered(reviewer):
            with self._saving:
                self.build = replace(self.build, cost=self.build.cost + usage.cost)

    def pay(self, seats: Iterable[Seat]) -> None:
        for attempt in paid_attempts(seats):
            self.spend(self.roster[attempt.reviewer], attempt.usage)

    def log_spending(self, usage: Usage) -> None:
        """For the metrics: what a phase's calls used. The finish has a line of its own, as any review does."""
        append_spending(self.bench.state, self.case, usage)

    def commit(self, lane: Lane, tree: str, summary: str, *others: str) -> str:
        subject = textwrap.shorten(one_line(summary), 72, placeholder="…") or f"Do the {lane.phase} phase"
        place = " ".join(filter(None, (self.build.id, lane.task, lane.phase)))
        return commit(self.repository, tree, f"{subject}\n\nDemur-Phase: {place}\n", lane.head, *others)

    def between(self, base: str, head: str, contract: Contract | None = None) -> Sitting:
        """The stages of a review, on part of the work. Nothing that they find is recorded as a round."""
        options = Options(author=self.writer.family, same_family=self.same_family)
        change = under(self.bench.policy, pin_change(self.repository, base, head))
        bench = dataclasses.replace(self.bench, change=change, policy=flagged(self.bench.policy, options, self.budget))
        return Sitting(options, bench, self.case, "", 0, Terms(contract))

    def files_between(self, base: str, head: str) -> tuple[ChangedFile, ...]:
        return self.between(base, head).bench.change.files


def paid_attempts(seats: Iterable[Seat]) -> list[Attempt]:
    return [attempt for seat in seats for attempt in seat.attempts if not attempt.cached]


def with_lane(build: Build, lane: Lane) -> Build:
    return replace(build, lanes=build.lanes | {lane.task: lane})
