"""A metric of the log, before and after a date."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple

from demur.core.objection import EFFECTS
from demur.core.record import Record
from demur.repo.store.metrics import Cause
from demur.workflows.retro.log import ROUTINE, Log, LoggedRound, blockers, first_accepted

Change = Literal["lower", "higher", "same", "inconclusive"]
Metric = Literal["rounds_to_accept", "overruled_share", "cost", "incomplete_share"]

ENOUGH_CASES = 5
"""On each side of a comparison. Rounds of one case are too much alike to count apart."""
_READINGS = {"inconclusive": f"inconclusive, under {ENOUGH_CASES} cases on a side", "same": "within ordinary variance"}
_STANDARD_ERRORS = 2.3  # Student's t at 95% for the smallest samples allowed, and so on the safe side for larger ones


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
    change: Change
    """Lower is better for every metric. `same` is within ordinary variance; `inconclusive` is too small a sample."""
    is_over: bool
    """The window after the date is full."""
    summary: str


class _Definition(NamedTuple):
    values: Callable[[Sequence[LoggedRound]], list[float]]
    """Those that one case adds to the mean."""
    counted: str
    form: str

    def written(self, sample: Sample) -> str:
        value = "nothing" if sample.value is None else self.form.format(sample.value)
        return f"{value} ({self.counted}: {sample.count})"


class _Observed(NamedTuple):
    """What one case adds to a metric."""

    began: datetime
    total: float
    size: int


def _rounds_to_accept(case: Sequence[LoggedRound]) -> list[float]:
    return [first.round] if (first := first_accepted(case)) else []


def _overruled(case: Sequence[LoggedRound]) -> list[float]:
    return [cause.ruling == "OVERRULED" for cause, _ in blockers(case) if _is_about_the_work(cause)]


def _costs(case: Sequence[LoggedRound]) -> list[float]:
    return [each.cost for each in case if each.cost is not None]


def _incomplete(case: Sequence[LoggedRound]) -> list[float]:
    return [each.was_incomplete for each in case]


METRICS: dict[Metric, _Definition] = {
    "rounds_to_accept": _Definition(_rounds_to_accept, "accepted cases", "{:.2f}"),
    "overruled_share": _Definition(_overruled, "blockers", "{:.0%}"),
    "cost": _Definition(_costs, "priced rounds", "${:.2f}"),
    "incomplete_share": _Definition(_incomplete, "rounds", "{:.0%}"),
}


def _is_about_the_work(cause: Cause) -> bool:
    """False for a routine question, and for validation that did not happen."""
    did_not_happen = EFFECTS.get(cause.code) == "incomplete" and cause.code != "finding_unverified"
    return cause.code not in ROUTINE and not did_not_happen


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
    old, new = ([case for case in side if case.size] for side in sides)
    before, after, change = _sample(old), _sample(new), _change(old, new)
    written = METRICS[metric].written
    summary = f"{metric}: {written(before)} before, {written(after)} after; {_READINGS.get(change, change)}"
    return Measurement(metric, before, after, change, is_over, summary)


def sample_of(log: Log, metric: Metric) -> Sample:
    """Over the whole log."""
    return _sample([case for case in _observed(log, metric) if case.size])


@lru_cache(len(METRICS))  # an audit asks once for each hypothesis
def _observed(log: Log, metric: Metric) -> list[_Observed]:
    values = map(METRICS[metric].values, log.cases)
    return [_Observed(case[0].at, sum(own), len(own)) for case, own in zip(log.cases, values, strict=True)]


def _sample(cases: list[_Observed]) -> Sample:
    count = sum(case.size for case in cases)
    return Sample(sum(case.total for case in cases) / count if count else None, count, len(cases))


def _change(old: list[_Observed], new: list[_Observed]) -> Change:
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
