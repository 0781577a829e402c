"""Save and load a build, keep it under its cost cap, and give its status."""

import textwrap
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from demur.core.build import Build, BuildOutcome, BuildTask, Lane
from demur.core.calls import Usage
from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.core.events import Built, Reviewed, Ruled
from demur.core.objection import objection
from demur.core.outcome import Facts, Outcome
from demur.core.pin import Pin
from demur.core.policy import Reviewer
from demur.core.record import fields_of
from demur.core.rules.verdict import settle
from demur.panel.backends import backend_of
from demur.pipeline.contract import stored_contract
from demur.pipeline.recorded import writable
from demur.repo.commits import commit, is_checked_out, move_branch
from demur.repo.files import is_locked
from demur.repo.git import Repository
from demur.repo.store.case import Case
from demur.repo.store.metrics import append_spending
from demur.repo.store.state import all_cases, read_case, state_folder
from demur.views.text import one_line
from demur.workflows.build.results import Stopped
from demur.workflows.build.table import BuildPattern, table


@dataclass
class BuildState:
    """The build's record, with the case that stores it. Tasks that run at once share it."""

    repository: Repository
    case: Case
    build: Build
    _saving: threading.RLock = field(default_factory=threading.RLock)
    _reserved: float = 0

    @property
    def contract(self) -> Contract | None:
        return stored_contract(self.case) or self.build.contract

    @property
    def pattern(self) -> BuildPattern:
        return table().patterns[self.build.pattern]

    def task_of(self, lane: Lane) -> BuildTask | None:
        return next((task for task in self.build.tasks if task.id == lane.task), None)

    def contract_for(self, lane: Lane) -> Contract | None:
        """The contract, with only the criteria that the lane's task covers."""
        contract, task = self.contract, self.task_of(lane)
        if not (contract and task):
            return contract
        return replace(contract, criteria=tuple(each for each in contract.criteria if each.id in task.covers_ac))

    def update(self, change: Callable[[Build], Build]) -> None:
        """Change the build and save it. The branch moves last, so that a crash can only leave it behind the record."""
        with self._saving, writable(self.repository, self.case) as case:
            self.build = change(self.build)
            case.append(Built(case.keep(self.build)))
            self.case = case
            if not is_checked_out(self.repository, self.build.branch):
                move_branch(self.repository, self.build.branch, self.build.trunk.head)

    @contextmanager
    def reserving(self, cap: float, least: float, most: float) -> Iterator[float]:
        """Set dollars aside for calls, so that tasks that run at once cannot pass the cap together. Raises Stopped."""
        with self._saving:
            left = cap - self.build.cost - self._reserved
            if left < least or (self.build.cost and left <= 0):
                need = f", its next call may cost ${least:.2f}" if least else ""
                message = f"the build has cost ${self.build.cost:.2f}{need}, and its cap is ${cap:.2f}"
                action = "Raise `build.max_cost` in a --config file, and resume."
                raise Stopped([objection("budget_exhausted", message, action)])
            self._reserved += (amount := min(most, left))
        try:
            yield amount
        finally:
            with self._saving:
                self._reserved -= amount

    def spend(self, reviewer: Reviewer, usage: Usage) -> None:
        """Count a call towards the build's cost cap, if it is metered."""
        if usage.cost and backend_of(reviewer).is_metered(reviewer):
            with self._saving:
                dearest = max(self.build.dearest_call, usage.cost)
                self.build = replace(self.build, cost=self.build.cost + usage.cost, dearest_call=dearest)

    def log_spending(self, usage: Usage) -> None:
        """Add what a phase's calls used to the metrics. The final review logs its own."""
        append_spending(self.case.state, self.case, usage)

    def commit(self, lane: Lane, tree: str, summary: str, *others: str) -> str:
        subject = textwrap.shorten(one_line(summary), 72, placeholder="…") or f"Do the {lane.phase} phase"
        place = " ".join(filter(None, (self.build.id, lane.task, lane.phase)))
        return commit(self.repository, tree, f"{subject}\n\nDemur-Phase: {place}\n", lane.head, *others)


def with_lane(build: Build, lane: Lane) -> Build:
    return replace(build, lanes=build.lanes | {lane.task: lane})


def build_of(repository: Repository, name: str | None) -> tuple[Case, Build]:
    """The named build, or the one that was worked on last."""
    state = state_folder(repository)
    cases = [read_case(state, f"demur/{name.removeprefix('demur/')}")] if name else all_cases(state, "demur-")
    for case in cases:
        for event in reversed(case.history):
            if isinstance(event, Built):
                return case, case.record(event.record, Build)
    raise UsageError(f"There is no build {f'called {name}' if name else 'here'}.", 'Start one: `demur build "..."`.')


def outcome_of(build: Build, outcome: Outcome) -> BuildOutcome:
    whole = replace(outcome, cost=build.cost or outcome.cost)
    return BuildOutcome(**fields_of(whole, Outcome), branch=build.branch, pattern=build.pattern, phases=build.steps)


def status_of(repository: Repository, name: str | None) -> BuildOutcome:
    case, build = build_of(repository, name)
    lane, facts = build.trunk, case.latest("review", "build")
    is_running = is_locked(lock_of(repository, build))
    # A build that stops by itself stores its facts, and saves at most once more. An interrupted one stores none.
    concluded = any(isinstance(event, Reviewed) for event in case.history[-2:]) or isinstance(case.history[-1], Ruled)
    if is_running or not facts or not concluded:
        places = [f"{each.task} {each.phase}" for each in build.lanes.values() if each.task and each.phase]
        message = f"{'working on' if is_running else 'interrupted at'} {', '.join(places) or lane.phase}"
        unfinished = objection("build_unfinished", message, "Wait." if is_running else "Go on with `demur resume`.")
        pin = Pin(str(repository.root), build.base, lane.head, "", "")
        facts = Facts(mode="build", case=case.name, pin=pin, tier="S", risk="low", objections=(unfinished,))
    return outcome_of(build, settle(facts, case.history))


def lock_of(repository: Repository, build: Build) -> Path:
    return state_folder(repository) / "locks" / f"build-{build.id}"
