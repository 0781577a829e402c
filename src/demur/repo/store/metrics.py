"""metrics.jsonl: how a round stood after each review of it and each ruling on it. It outlives the cases."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from demur.core.calls import Usage
from demur.core.objection import Objection
from demur.core.outcome import Facts, Mode, Outcome, Seat, Status
from demur.core.record import Record, Tier, digest
from demur.core.rules.resolution import SERIOUS, is_proven
from demur.repo.files import lock, private_opener
from demur.repo.masking import masked
from demur.repo.store.case import Case

METRICS_FILE, SCHEMA = "metrics.jsonl", 1

ClaimResult = Literal["confirmed", "rejected", "overruled", "lowered", "open"]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class Cause(Record, frozen=True):
    code: str
    key: str
    """The same for as long as the objection is about the same thing."""
    path: str | None = None
    message: str = ""
    ruling: str | None = None


class SeatUsage(Record, frozen=True):
    """One reviewer's turn in one seat. Answers from the cache are neither calls nor cost."""

    id: str
    role: str
    reviewer: str
    family: str | None = None
    model: str | None = None
    calls: int = 0
    cost: Amount | None = None
    failures: tuple[str, ...] = ()


class Claimed(Record, frozen=True):
    """A seat's claim at P0 or P1."""

    seat: str
    key: str
    fate: ClaimResult
    reproduced: bool = False


class Line(Record, frozen=True, kw_only=True):
    schema: int = SCHEMA
    event: Literal["reviewed", "ruled", "spent"] = "reviewed"
    at: Annotated[datetime, msgspec.Meta(tz=True)]
    mode: Mode = "review"
    case: str
    case_id: str
    """Tells apart the cases of a branch name that is used again."""
    domain: str = "dev"
    tier: Tier
    round: Annotated[int, msgspec.Meta(ge=1, le=10**9)]
    patch: str
    status: Status
    verdict: str | None = None
    blockers: tuple[Cause, ...] = ()
    """What stands in the way, or would if a person had not overruled it."""
    pre_existing: tuple[Cause, ...] = ()
    seats: tuple[SeatUsage, ...] = ()
    claims: tuple[Claimed, ...] = ()
    seconds: Amount = 0
    tokens: int = 0
    cost: Amount | None = None


def append_metrics(case: Case, facts: Facts, outcome: Outcome, is_ruling: bool = False) -> None:
    """A ruling spends nothing, so its line has no seats, time or cost."""
    seats = () if is_ruling else outcome.seats
    paid = sum((attempt.usage for seat in seats for attempt in seat.attempts if not attempt.cached), Usage())
    line = Line(
        event="ruled" if is_ruling else "reviewed",
        at=datetime.now(UTC),
        mode=outcome.mode,
        case=outcome.case,
        case_id=case.id,
        domain=facts.contract.domain if facts.contract else "dev",
        tier=outcome.tier,
        round=outcome.round,
        patch=outcome.pin.patch[:16],
        status=outcome.status,
        verdict=outcome.verdict,
        blockers=tuple(_cause(o) for o in outcome.objections if o.effect != "note" or o.ruling == "OVERRULED"),
        pre_existing=tuple(_cause(o) for o in outcome.objections if o.code == "pre_existing" and not o.ruling),
        seats=tuple(turn for seat in seats for turn in _turns(seat)),
        claims=tuple(_claims(outcome)),
        seconds=0 if is_ruling else outcome.seconds,
        tokens=paid.input_tokens + paid.output_tokens,
        cost=paid.cost,
    )
    _append(case.state, line)


def append_spending(state: Path, case: Case, usage: Usage) -> None:
    """What a build's writer, or the reviewer of one of its phases, used. It belongs to no round."""
    line = Line(
        event="spent",
        at=datetime.now(UTC),
        mode="build",
        case=case.name,
        case_id=case.id,
        tier="S",
        round=1,
        patch="",
        status="pending",
        tokens=usage.input_tokens + usage.output_tokens,
        cost=usage.cost,
    )
    if line.tokens or line.cost:
        _append(state, line)


def _append(state: Path, line: Line) -> None:
    with open(state / METRICS_FILE, "a+b", opener=private_opener) as file:
        lock(file.fileno(), wait=True)
        end = file.seek(0, os.SEEK_END)
        was_cut_off = end and os.pread(file.fileno(), 1, end - 1) != b"\n"
        file.write((b"\n" if was_cut_off else b"") + msgspec.json.encode(masked(line)) + b"\n")


def _cause(raised: Objection) -> Cause:
    return Cause(raised.code, raised.key[:16], raised.path, raised.message[:200], raised.ruling)


def _turns(seat: Seat) -> Iterator[SeatUsage]:
    """A seat passes to the next reviewer when one fails, and each answers for its own calls."""
    for name in dict.fromkeys([*(attempt.reviewer for attempt in seat.attempts), seat.reviewer]):
        calls = [attempt for attempt in seat.attempts if attempt.reviewer == name and not attempt.cached]
        family, model = (seat.family, seat.model) if name == seat.reviewer else (None, None)
        failures = tuple(
            call.failure.code for call in calls if call.failure and call.failure.code not in ("budget", "waiting")
        )
        cost = sum((call.usage for call in calls), Usage()).cost
        yield SeatUsage(seat.id, seat.role, name, family, model, len(calls), cost, failures)


def _claims(outcome: Outcome) -> Iterator[Claimed]:
    """A mended finding is left out, since the round in which it was open has recorded it."""
    rulings = {raised.id: raised.ruling for raised in outcome.objections}
    for finding in (finding for finding in outcome.findings if not finding.closed):
        fate: ClaimResult = "open"
        if ruling := rulings.get(finding.id):
            fate = "overruled" if ruling == "OVERRULED" else "confirmed"
        elif finding.confirmed_severity:
            fate = "confirmed" if finding.confirmed_severity in SERIOUS else "lowered"
        elif finding.resolution == "rejected":
            fate = "rejected"
        for source in finding.sources:
            if source.severity in SERIOUS:
                yield Claimed(source.seat, digest(finding.path, source.title)[:16], fate, is_proven(finding))
