"""How a build stands. Nothing here runs anything."""

from msgspec.structs import replace

from demur.change.git import Repository
from demur.errors import UsageError
from demur.kernel.verdict import settle
from demur.records import fields_of
from demur.records.build import Build, BuildOutcome
from demur.records.events import Built
from demur.records.objection import objection
from demur.records.outcome import Facts, Outcome
from demur.records.pin import Pin
from demur.store.case import Case
from demur.store.state import all_cases, read_case, state_folder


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


def standing(repository: Repository, name: str | None) -> BuildOutcome:
    case, build = build_of(repository, name)
    lane, facts = build.lanes[""], case.latest("review", "build")
    if not facts or facts.pin.head != lane.head or not (build.asked or lane.phase in (None, "finish")):
        pin = Pin(str(repository.root), build.base, lane.head, "", "")
        unfinished = objection(
            "review_halted", f"the build is at {lane.phase}", "If it is not running, `demur resume`."
        )
        kept = [
            raised
            for raised in (facts.objections if facts and facts.mode == "build" else ())
            if raised.effect == "incomplete"
        ]
        facts = Facts(mode="build", case=case.name, pin=pin, tier="S", risk="low", objections=(*kept, unfinished))
    return outcome_of(build, settle(facts, case.history))
