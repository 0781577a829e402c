"""The verdict: a pure function of the facts and the case's history."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from demur.records import fields_of
from demur.records.events import History, reviews
from demur.records.objection import Effect, Objection, objection
from demur.records.outcome import Facts, Outcome, Result, Status

_STATUS_OF_EFFECT: dict[Effect, Status] = {"fail": "failed", "incomplete": "incomplete", "pending": "pending"}
_VERDICTS: dict[Status, Literal["ACCEPT", "REJECT"]] = {"passed": "ACCEPT", "failed": "REJECT", "incomplete": "REJECT"}
_HALTING = ("test_tampering", "tests_failed", "secret_added", "oracle_rule")


def status_of(objections: Iterable[Objection]) -> Status:
    effects = {raised.effect for raised in objections}
    return next((status for effect, status in _STATUS_OF_EFFECT.items() if effect in effects), "passed")


def halts(outcome: Outcome) -> list[Objection]:
    """The objections after which no reviewer is worth paying."""
    return [raised for raised in outcome.objections if raised.code in _HALTING and raised.effect == "fail"]


def settle(facts: Facts, history: History) -> Outcome:
    objections = list({raised.key: raised for raised in facts.objections}.values())
    if facts.needs_sign_off and status_of(objections) in ("passed", "pending"):
        objections.append(objection("sign_off", f"tier {facts.tier} needs a person's sign-off", "Sign off."))
    objections.sort(key=lambda raised: [*_STATUS_OF_EFFECT, "note"].index(raised.effect))
    status = status_of(objections)
    seats = tuple(replace(seat, attempts=tuple(replace(a, answer="") for a in seat.attempts)) for seat in facts.seats)
    earlier = {event.patch for event in reviews(history) if event.status != "incomplete"} - {facts.pin.patch}
    return Outcome(
        **fields_of(replace(facts, objections=tuple(objections), seats=seats), Result),
        status=status,
        verdict=_VERDICTS.get(status) if facts.mode == "review" else None,
        round=len(earlier) + 1,
    )
