"""The verdict, and whether it lets the work be merged: pure functions of the facts and the case's history."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from msgspec.structs import replace

from demur.core.events import History, Ruled, frozen_contract, last_word
from demur.core.finding import Signal
from demur.core.objection import EFFECTS, Effect, Objection, objection
from demur.core.outcome import Facts, Outcome, Result, Seat, Status
from demur.core.record import fields_of
from demur.core.rules.criteria import with_violations
from demur.core.rules.rounds import escalation_of, rounds_before
from demur.core.rules.synthesis import MARKERS, upholds

_STATUS_OF_EFFECT: dict[Effect, Status] = {"fail": "failed", "incomplete": "incomplete", "pending": "pending"}
_VERDICTS: dict[Status, Literal["ACCEPT", "REJECT"]] = {"passed": "ACCEPT", "failed": "REJECT", "incomplete": "REJECT"}
_HALTING = ("test_tampering", "tests_failed", "secret_added", "oracle_rule")
ORACLE_CODES = ("test_tampering", "test_changed", "oracle_rule", "hardcoded_answer")
_BEYOND_RULING = {
    "criterion_failed": "An unmet MUST is fixed, or removed with `demur case amend`.",
    "empty_change": "There is nothing to accept.",
    "sign_off": "Use `demur decide proceed`, or `demur decide reject`.",
    "build_stopped": "Use `demur decide directed --reason`, then `demur resume`.",
    "approval": "Use `demur decide proceed`, or `demur decide directed --reason`.",
}


def settle(facts: Facts, history: History) -> Outcome:
    """Apply people's rulings and the contract's waiver to the objections. The gravest one left gives the status."""
    said = [event for event in history if isinstance(event, Ruled)]
    markers = {ruling.key: ruling.marker for event in said for ruling in event.rulings}
    signals = tuple(replace(signal, ruling=markers.get(signal.key)) for signal in facts.signals)
    raised: dict[tuple[str, str], Objection] = {}
    for each in sorted((*facts.objections, *_rejections(facts, said)), key=_gravest_first):
        raised.setdefault((each.key, each.id), each)
    objections = [_ruled(each, markers.get(each.key) or _by_parts(each, said), facts) for each in raised.values()]
    if facts.mode == "build" and any(event.patch == facts.pin.patch for event in said):
        # Answered, but not accepted: the work that it asked about is still to be done.
        objections = [_answered(each) if each.code in ("approval", "build_stopped") else each for each in objections]
    objections = _upheld(objections, signals, facts, markers)
    criteria, objections = with_violations(facts.criteria, facts.findings, objections)
    if status_of(objections) in ("passed", "pending"):
        objections += _sign_off(facts, said, signals)
    objections.sort(key=_gravest_first)

    status, is_review = status_of(objections), facts.mode == "review"
    seats = tuple(map(_without_answers, facts.seats))
    blockers = [each for each in objections if each.effect == "fail"]
    settled = replace(facts, objections=tuple(objections), criteria=criteria, seats=seats, signals=signals)
    return Outcome(
        **fields_of(settled, Result),
        status=status,
        verdict=None if facts.mode == "check" else _VERDICTS.get(status),
        round=len(rounds_before(facts.pin.patch, history)) + 1,
        escalation=escalation_of(facts, blockers, history) if is_review else facts.stalled,
    )


def at_the_gate(outcome: Outcome, *obstacles: Objection) -> Outcome:
    """A review's outcome as `demur gate` gives it, with what stands in the way of a merge."""
    status = status_of(objections := (*obstacles, *outcome.objections))
    return replace(
        outcome, mode="gate", objections=objections, status=status, verdict=_VERDICTS.get(status), escalation=None
    )


def status_of(objections: Iterable[Objection]) -> Status:
    effects = {raised.effect for raised in objections}
    return next((status for effect, status in _STATUS_OF_EFFECT.items() if effect in effects), "passed")


def causes_of(outcome: Outcome) -> tuple[str, ...]:
    return tuple(raised.key for raised in outcome.objections if raised.effect == "fail")


def halts(outcome: Outcome) -> list[Objection]:
    """The objections after which no reviewer is worth paying."""
    return [raised for raised in outcome.objections if raised.code in _HALTING and raised.effect == "fail"]


def beyond_ruling(raised: Objection) -> str | None:
    """Why nobody may sustain or overrule it, if that is so."""
    if EFFECTS[raised.code] == "incomplete" and raised.code != "finding_unverified":
        return f"Validation that did not happen cannot be ruled on. {raised.action}"
    return _BEYOND_RULING.get(raised.code)


def unruled(signals: Iterable[Signal]) -> list[Signal]:
    return [signal for signal in signals if signal.kind in MARKERS and not signal.ruling]


def _without_answers(seat: Seat) -> Seat:
    """They are long, and only `demur show R1` prints them, from the facts."""
    return replace(seat, attempts=tuple(replace(attempt, answer="", uses=()) for attempt in seat.attempts))


def _gravest_first(raised: Objection) -> int:
    return [*_STATUS_OF_EFFECT, "note"].index(raised.effect)


def _by_parts(raised: Objection, said: list[Ruled]) -> str | None:
    """The newest ruling on another version of a test, if it was given for every row that this objection is about."""
    rulings = (ruling for event in reversed(said) for ruling in event.rulings) if raised.parts else ()
    return next((ruling.marker for ruling in rulings if set(raised.parts) <= set(ruling.parts)), None)


def _ruled(raised: Objection, marker: str | None, facts: Facts) -> Objection:
    waiver = facts.contract.waiver if facts.contract and not facts.contract.from_author else None
    if marker and not beyond_ruling(raised):
        return replace(raised, effect="note" if marker == "OVERRULED" else "fail", ruling=marker)
    if waiver and raised.waivable in waiver.classes and raised.effect != "note":
        return replace(raised, effect="note", ruling="WAIVED")
    return raised


def _answered(raised: Objection) -> Objection:
    return replace(
        raised, message=f"answered: {raised.message}", action="Go on with `demur resume`.", ruling="ANSWERED"
    )


def _rejections(facts: Facts, said: list[Ruled]) -> Iterator[Objection]:
    for number, event in enumerate(said):
        if event.directive == "reject" and event.patch == facts.pin.patch:
            message = f"{event.by} rejected it: {event.reason}"
            yield objection("rejected_by_person", message, "Rework the change.", subject=f"{number} {event.patch}")


def _upheld(
    objections: list[Objection], signals: Iterable[Signal], facts: Facts, markers: Mapping[str, str]
) -> list[Objection]:
    """A person who rules that a serious finding is real has the last word over its verifier."""
    by_id: Mapping[str, Objection] = {raised.id: raised for raised in objections}
    upheld = {}
    for finding in facts.findings:
        if any(upholds(signal, finding) for signal in signals):
            message, action = f"{finding.title} (upheld at sign-off)", f"Fix it: {finding.minimal_fix}"
            new = objection("finding_confirmed", message, action, path=finding.path, line=finding.line, id=finding.id)
            raised = by_id.get(finding.id, new)
            upheld[finding.id] = _ruled(raised, markers.get(raised.key, "SUSTAINED"), facts)
    return [*upheld.values(), *(raised for raised in objections if raised.id not in upheld)]


def _sign_off(facts: Facts, said: list[Ruled], signals: Iterable[Signal]) -> list[Objection]:
    last = last_word(said)
    # Work that a person rejected goes back to a person, or an edit to white space would undo their decision.
    was_rejected = bool(last and not last.signs_off and last.patch != facts.pin.patch)
    signed = any(e.signs_off and (e.patch, e.contract) == (facts.pin.patch, facts.pin.contract) for e in said)
    if facts.mode != "review" or not (facts.needs_sign_off or was_rejected) or (signed and not unruled(signals)):
        return []
    why = "a person rejected the last version" if was_rejected else f"tier {facts.tier} needs a person's sign-off"
    return [objection("sign_off", why, "Read it, then `demur decide`.", subject="sign-off")]


def merge_obstacle(facts: Facts, history: History) -> str | None:
    """Why exactly the tree that was examined may not be merged, if it may not."""
    outcome = settle(facts, history)
    if outcome.status != "passed":
        return f"the {facts.mode} of this tree is {outcome.status}"
    if outcome.verdict != "ACCEPT":
        return "the check passed, but nothing has reviewed the change"
    if facts.checks_replaced:
        return "the review ran --test-command in place of the policy's checks"
    return "the contract changed after the review" if has_new_contract(facts, history) else None


def has_new_contract(facts: Facts, history: History) -> bool:
    frozen = frozen_contract(history)
    return bool(frozen and frozen.hash != facts.pin.contract)
