"""Find a saved build and say how it stands, without running anything."""

from pathlib import Path

from msgspec.structs import replace

from demur.core.build import Build, BuildOutcome
from demur.core.errors import UsageError
from demur.core.events import Built, Reviewed, Ruled
from demur.core.objection import objection
from demur.core.outcome import Facts, Outcome
from demur.core.pin import Pin
from demur.core.record import fields_of
from demur.core.rules.verdict import settle
from demur.repo.git import Repository
from demur.repo.locks import is_locked
from demur.repo.store.case import Case
from demur.repo.store.state import all_cases, read_case, state_folder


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
    # Whenever a build stops by itself, the last thing that it saves is preceded by its facts.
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
