"""What the log says: a metric before and after a date, and what keeps happening."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

from demur.records import Record
from demur.records.objection import EFFECTS
from demur.retro.log import Log, Round, blockers, claims
from demur.store.metrics import Cause

Metric = Literal["rounds_to_accept", "overruled_share", "cost", "incomplete_share"]

ENOUGH_CASES = 5
"""On each side of a comparison. Rounds of one case are too much alike to count apart."""
REPEATED = 3
"""In this many cases, something is a pattern."""
_OVERRULED_OFTEN, _FAILS_OFTEN = 1 / 3, 1 / 5
_STANDARD_ERRORS = 2.3  # Student's t at 95% for the smallest samples allowed, and so on the safe side for larger ones
QUESTIONS = ("sign_off", "approval")


class Window(Record, frozen=True):
    count: int
    unit: Literal["days", "cases"]


class Sample(Record, frozen=True):
    value: float | None
    count: int
    """Of what the metric counts: accepted cases, blockers or rounds."""
    cases: int


class Measurement(Record, frozen=True):
    metric: Metric
    before: Sample
    after: Sample
    change: Literal["lower", "higher", "same", "inconclusive"]
    """Lower is better for every metric. `same` is within ordinary variance; `inconclusive` is too small a sample."""
    is_over: bool
    """The window after the date is full."""
    summary: str


class Pattern(Record, frozen=True):
    kind: Literal["recurring_cause", "overruled_rule", "overruled_reviewer", "pre_existing", "failing_backend"]
    category: Literal["rule", "code", "process"]
    target: str
    """Stable from one audit to the next, so that the same pattern is a vote on the same proposal."""
    description: str
    count: int
    cases: tuple[str, ...]


class _Observed(NamedTuple):
    """What one case adds to a metric."""

    began: datetime
    total: float
    size: int


def _rounds_to_accept(case: Sequence[Round]) -> list[float]:
    return [float(each.round) for each in case if each.status == "passed"][:1]


def _overruled(case: Sequence[Round]) -> list[float]:
    return [cause.ruling == "OVERRULED" for cause, _ in blockers(case) if is_about_the_work(cause)]


# What one case contributes, what that counts, and how its mean is written.
METRICS: dict[Metric, tuple[Callable[[Sequence[Round]], list[float]], str, str]] = {
    "rounds_to_accept": (_rounds_to_accept, "accepted cases", "{:.2f}"),
    "overruled_share": (_overruled, "blockers", "{:.0%}"),
    "cost": (lambda case: [each.cost for each in case if each.cost is not None], "priced rounds", "${:.2f}"),
    "incomplete_share": (lambda case: [each.was_incomplete for each in case], "rounds", "{:.0%}"),
}


def is_about_the_work(cause: Cause) -> bool:
    """And not a routine question, or validation that did not happen."""
    return cause.code not in QUESTIONS and (
        EFFECTS.get(cause.code) != "incomplete" or cause.code == "finding_unverified"
    )


def measure(log: Log, metric: Metric, since: datetime, window: Window, now: datetime | None = None) -> Measurement:
    """Compare the windows on the two sides of `since`. A case lies on the side on which it began."""
    cases = _observed(log, metric)
    middle = bisect_left(cases, since, key=lambda case: case.began)
    earlier, later = cases[:middle], cases[middle:]
    if window.unit == "cases":
        sides, is_over = (earlier[-window.count :], later[: window.count]), len(later) >= window.count
    else:
        span = timedelta(days=min(window.count, timedelta.max.days))
        sides = [c for c in earlier if since - c.began <= span], [c for c in later if c.began - since < span]
        is_over = (now or datetime.now(UTC)) - since >= span
    _, counted, form = METRICS[metric]
    old, new = ([case for case in side if case.size] for side in sides)
    before, after, change = _sample(old), _sample(new), _change(old, new)

    def written(sample: Sample) -> str:
        return f"{'nothing' if sample.value is None else form.format(sample.value)} ({counted}: {sample.count})"

    reading = {
        "inconclusive": f"inconclusive, under {ENOUGH_CASES} cases on a side",
        "same": "within ordinary variance",
    }
    summary = f"{metric}: {written(before)} before, {written(after)} after; {reading.get(change, change)}"
    return Measurement(metric, before, after, change, is_over, summary)


def sample_of(log: Log, metric: Metric) -> Sample:
    """Over the whole log."""
    return _sample([case for case in _observed(log, metric) if case.size])


@lru_cache(len(METRICS))  # an audit asks once for each hypothesis
def _observed(log: Log, metric: Metric) -> list[_Observed]:
    values = map(METRICS[metric][0], log.cases)
    return [_Observed(case[0].at, sum(own), len(own)) for case, own in zip(log.cases, values, strict=True)]


def _sample(cases: list[_Observed]) -> Sample:
    count = sum(case.size for case in cases)
    return Sample(sum(case.total for case in cases) / count if count else None, count, len(cases))


def _change(old: list[_Observed], new: list[_Observed]) -> Literal["lower", "higher", "same", "inconclusive"]:
    if min(len(old), len(new)) < ENOUGH_CASES:
        return "inconclusive"
    (before, old_error), (after, new_error) = _mean_and_error(old), _mean_and_error(new)
    if math.isclose(before, after) or abs(after - before) <= _STANDARD_ERRORS * math.hypot(old_error, new_error):
        return "same"
    return "lower" if after < before else "higher"


def _mean_and_error(cases: list[_Observed]) -> tuple[float, float]:
    """The standard error is taken between cases, so that one long case cannot pass for much evidence."""
    count = sum(case.size for case in cases)
    mean = sum(case.total for case in cases) / count
    spread = math.hypot(*(case.total - mean * case.size for case in cases))
    return mean, spread * math.sqrt(len(cases) / (len(cases) - 1)) / count


def patterns(log: Log, since: datetime | None = None) -> list[Pattern]:
    """In what was reviewed or ruled on since then. The most frequent come first."""

    def is_recent(each: Round) -> bool:
        return since is None or each.updated >= since

    rounds = list(filter(is_recent, log.rounds))
    found = [
        *_in_blockers([*rounds, *filter(is_recent, log.other_rulings)]),
        *_overruled_reviewers(log, is_recent),
        *_pre_existing(rounds),
        *_failing_backends(rounds),
    ]
    return sorted(found, key=lambda pattern: (-pattern.count, pattern.kind, pattern.target))


def _in_blockers(rounds: list[Round]) -> Iterator[Pattern]:
    by_code = defaultdict(list)
    for cause, each in blockers(rounds):
        if cause.code not in (*QUESTIONS, "seat_failed"):  # a failed seat is told by its reviewer's name, below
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


def _overruled_reviewers(log: Log, is_recent: Callable[[Round], bool]) -> Iterator[Pattern]:
    by_reviewer = defaultdict(list)
    for made in claims(log.rounds):
        if is_recent(made.round):
            by_reviewer[made.by.reviewer].append(made)
    for reviewer, own in by_reviewer.items():
        overruled = [made.round for made in own if made.claim.fate == "overruled"]
        if _is_repeated(overruled) and len(overruled) >= _OVERRULED_OFTEN * len(own):
            text = f"People overruled {len(overruled)} of {len(own)} serious claims by {reviewer}. Guide or replace it."
            yield Pattern(
                "overruled_reviewer", "rule", f"reviewers.{reviewer}", text, len(overruled), _names(overruled)
            )


def _pre_existing(rounds: list[Round]) -> Iterator[Pattern]:
    by_path: dict[str, list[tuple[Cause, Round]]] = defaultdict(list)
    for each in rounds:
        for cause in each.pre_existing:
            by_path[cause.path or cause.key].append((cause, each))
    for path, found in by_path.items():
        defects = list({cause.key: cause.message for cause, _ in found}.values())
        text = f"Fix what reviews found already broken: {'; '.join(defects[-5:])}"
        yield Pattern("pre_existing", "code", path, text, len(defects), _names([each for _, each in found]))


def _failing_backends(rounds: list[Round]) -> Iterator[Pattern]:
    calls: Counter[str] = Counter()
    failures: dict[str, list[tuple[str, Round]]] = defaultdict(list)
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


def _is_repeated(rounds: list[Round]) -> bool:
    return len({each.case_id for each in rounds}) >= REPEATED


def _names(rounds: list[Round]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.case for each in rounds))
