"""Find what recurs in the log: the same objection, overruled rules and reviewers, and failing backends."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal

from demur.core.record import Record
from demur.repo.store.metrics import Cause
from demur.workflows.retro.log import ROUTINE, Log, LoggedRound, blockers, claims, is_within

REPEATED = 3
"""In this many cases, something is a pattern."""
_OVERRULED_OFTEN, _FAILS_OFTEN = 1 / 3, 1 / 5


class Pattern(Record, frozen=True):
    kind: Literal["recurring_cause", "overruled_rule", "overruled_reviewer", "pre_existing", "failing_backend"]
    category: Literal["rule", "code", "process"]
    target: str
    """Stable from one audit to the next, so that the same pattern is a vote on the same proposal."""
    description: str
    count: int
    cases: tuple[str, ...]


def patterns(log: Log, since: datetime | None = None) -> list[Pattern]:
    """In what was reviewed or ruled on since then. The most frequent come first."""
    recent = log.since(since)
    found = [
        *_in_blockers([*recent.rounds, *recent.other_rulings]),
        *_overruled_reviewers(log, since),
        *_pre_existing(recent.rounds),
        *_failing_backends(recent.rounds),
    ]
    return sorted(found, key=lambda pattern: (-pattern.count, pattern.kind, pattern.target))


def _in_blockers(rounds: Sequence[LoggedRound]) -> Iterator[Pattern]:
    by_code = defaultdict(list)
    for cause, each in blockers(rounds):
        # `_failing_backends` reports failed seats, by reviewer.
        if cause.code not in (*ROUTINE, "seat_waiting", "seat_failed"):
            by_code[cause.code].append((cause, each))
    for code, raised in by_code.items():
        overruled = [each for cause, each in raised if cause.ruling == "OVERRULED"]
        stood = [each for cause, each in raised if cause.ruling != "OVERRULED"]
        if _is_repeated(overruled) and len(overruled) >= _OVERRULED_OFTEN * len(raised):
            text = f"People overruled {len(overruled)} of {len(raised)} {code} objections. Narrow the rule."
            yield Pattern("overruled_rule", "rule", code, text, len(overruled), _names(overruled))
        if _is_repeated(stood):
            latest = next(cause.message for cause, _ in reversed(raised) if cause.ruling != "OVERRULED")
            text = f"{code} blocked {len(stood)} times. Prevent it before the review. The latest: {latest}"
            yield Pattern("recurring_cause", "process", code, text, len(stood), _names(stood))


def _overruled_reviewers(log: Log, since: datetime | None) -> Iterator[Pattern]:
    by_reviewer = defaultdict(list)
    for made in claims(log.rounds):
        if is_within(made.round.updated, since):
            by_reviewer[made.by.reviewer].append(made)
    for reviewer, own in by_reviewer.items():
        overruled = [made.round for made in own if made.claim.fate == "overruled"]
        if _is_repeated(overruled) and len(overruled) >= _OVERRULED_OFTEN * len(own):
            text = f"People overruled {len(overruled)} of {len(own)} serious claims by {reviewer}. Guide or replace it."
            target = f"reviewers.{reviewer}"
            yield Pattern("overruled_reviewer", "rule", target, text, len(overruled), _names(overruled))


def _pre_existing(rounds: Sequence[LoggedRound]) -> Iterator[Pattern]:
    by_path: dict[str, list[tuple[Cause, LoggedRound]]] = defaultdict(list)
    for each in rounds:
        for cause in each.pre_existing:
            by_path[cause.path or cause.key].append((cause, each))
    for path, found in by_path.items():
        defects = list({cause.key: cause.message for cause, _ in found}.values())
        text = f"Fix what reviews found already broken: {'; '.join(defects[-5:])}"
        yield Pattern("pre_existing", "code", path, text, len(defects), _names([each for _, each in found]))


def _failing_backends(rounds: Sequence[LoggedRound]) -> Iterator[Pattern]:
    calls: Counter[str] = Counter()
    failures: dict[str, list[tuple[str, LoggedRound]]] = defaultdict(list)
    for each in rounds:
        for seat in each.seats:
            calls[seat.reviewer] += seat.calls
            failures[seat.reviewer] += [(code, each) for code in seat.failures]
    for reviewer, failed in failures.items():
        where = [each for _, each in failed]
        if len({id(each) for each in where}) >= REPEATED and len(failed) >= _FAILS_OFTEN * calls[reviewer]:
            how = ", ".join(f"{code}: {count}" for code, count in Counter(code for code, _ in failed).most_common())
            text = f"{len(failed)} of {calls[reviewer]} calls to {reviewer} failed ({how}). Run `demur doctor`."
            yield Pattern("failing_backend", "process", f"reviewers.{reviewer}", text, len(failed), _names(where))


def _is_repeated(rounds: Sequence[LoggedRound]) -> bool:
    return len({each.case_id for each in rounds}) >= REPEATED


def _names(rounds: Sequence[LoggedRound]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.case for each in rounds))
