"""Read metrics.jsonl back: one entry for each round, and one for each thing that was raised in a case."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from demur.core.errors import UsageError
from demur.core.objection import is_confirmation
from demur.core.record import fields_of
from demur.repo.store.metrics import METRICS_FILE, SCHEMA, Cause, Claimed, Line, SeatUsage

ROUTINE = ("sign_off", "approval")
"""Objections that only ask a person, and find no fault."""


class LoggedRound(Line, frozen=True, kw_only=True):
    """A round as its last line has it, dated by its first line, with the seats, time and cost of all its lines."""

    updated: datetime
    was_incomplete: bool
    """Some run of it ended incomplete, even if a later one did not."""


@dataclass(frozen=True, eq=False)
class Log:
    rounds: tuple[LoggedRound, ...] = ()
    """Oldest first."""
    other_rulings: tuple[LoggedRound, ...] = ()
    """What people said to a check or to a build's phase, and what those phases cost. Those are not rounds."""
    damaged: int = 0
    """Lines that were skipped."""

    @cached_property
    def cases(self) -> list[list[LoggedRound]]:
        """Each case's rounds, in the order in which the cases began."""
        cases: dict[str, list[LoggedRound]] = {}
        for each in self.rounds:
            cases.setdefault(each.case_id, []).append(each)
        return list(cases.values())

    def since(self, start: datetime | None) -> "Log":
        """What was reviewed or ruled on from then."""
        rounds = tuple(each for each in self.rounds if is_within(each.updated, start))
        return Log(rounds, tuple(each for each in self.other_rulings if is_within(each.updated, start)))


class Attributed(NamedTuple):
    claim: Claimed
    by: SeatUsage
    round: LoggedRound


class _Versioned(msgspec.Struct):
    schema: int


def read_log(state: Path) -> Log:
    rounds: dict[tuple[str, str, int, str], LoggedRound] = {}
    damaged = 0
    for line in _lines(state / METRICS_FILE):
        if line is None:
            damaged += 1
        else:
            key = line.mode, line.case_id, line.round, line.patch
            rounds[key] = _merged(rounds.get(key), line)
    ordered = sorted(rounds.values(), key=lambda each: each.at)
    reviews = tuple(each for each in ordered if each.mode == "review")
    return Log(reviews, tuple(each for each in ordered if each.mode != "review"), damaged)


def is_within(time: datetime, since: datetime | None) -> bool:
    return since is None or time >= since


def first_accepted(case: Iterable[LoggedRound]) -> LoggedRound | None:
    return next((each for each in case if each.status == "passed"), None)


def blockers(rounds: Iterable[LoggedRound]) -> list[tuple[Cause, LoggedRound]]:
    """Each blocker once for its case, however many rounds it stood, as it last stood.

    A test change that a person confirmed does not count: demur only asked whether it was meant.
    """
    ordered = sorted(rounds, key=lambda each: each.updated)
    last = {(each.case_id, cause.key): (cause, each) for each in ordered for cause in each.blockers}
    return [(cause, each) for cause, each in last.values() if not is_confirmation(cause.code, cause.ruling)]


def claims(rounds: Iterable[LoggedRound]) -> list[Attributed]:
    """Each claim once for its case and reviewer. It stays with the reviewer who made it if another takes the seat."""
    authors: dict[tuple[str, str, str], SeatUsage] = {}
    found: dict[tuple[str, str, str], Attributed] = {}
    for each in rounds:
        seats = {seat.id: seat for seat in each.seats}
        for claim in each.claims:
            made = each.case_id, claim.key, claim.seat
            if by := authors.get(made) or seats.get(claim.seat):
                authors[made] = by
                found[each.case_id, claim.key, by.reviewer] = Attributed(claim, by, each)
    return list(found.values())


def total(costs: Iterable[float | None]) -> float | None:
    """None when no price is known, which is not the same as free."""
    known = [cost for cost in costs if cost is not None]
    return sum(known) if known else None


def _lines(path: Path) -> Iterator[Line | None]:
    if not path.exists():
        return
    version, decoder = msgspec.json.Decoder(_Versioned), msgspec.json.Decoder(Line)
    with path.open("rb") as file:
        for text in filter(bytes.strip, (text.removeprefix(b"\xef\xbb\xbf") for text in file)):
            try:
                if version.decode(text).schema > SCHEMA:
                    raise UsageError(f"{path} was written by a newer demur.", "Upgrade demur.")
                yield decoder.decode(text)
            except (msgspec.DecodeError, UnicodeDecodeError):
                yield None


def _merged(earlier: LoggedRound | None, line: Line) -> LoggedRound:
    last = LoggedRound(**fields_of(line, Line), updated=line.at, was_incomplete=line.status == "incomplete")
    if not earlier:
        return last
    return replace(
        last,
        at=earlier.at,
        was_incomplete=earlier.was_incomplete or last.was_incomplete,
        seats=earlier.seats + line.seats,
        seconds=earlier.seconds + line.seconds,
        tokens=earlier.tokens + line.tokens,
        cost=total([earlier.cost, line.cost]),
    )
