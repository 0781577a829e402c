"""The log as one HTML page that needs no network and runs no script."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import fmean, median

from demur.core.rules.tier import TIERS
from demur.views.html import render
from demur.views.text import one_line
from demur.workflows.retro.log import ROUTINE, Log, LoggedRound, blockers, first_accepted, total
from demur.workflows.retro.measures import sample_of
from demur.workflows.retro.scorecard import scorecard

Groups = Mapping[str, Sequence[LoggedRound]]

_VERDICTS = {"passed": "accepted", "failed": "rejected", "incomplete": "incomplete", "pending": "waiting"}
_MOST_CAUSES = 10
# Each period: the longest span in days that it suits, and the label of the period that holds a day.
_PERIODS: dict[str, tuple[float, Callable[[date], str]]] = {
    "day": (31, lambda day: f"{day:%b} {day.day}"),
    "week": (200, lambda day: "{0:%b} {0.day}".format(day - timedelta(day.weekday()))),
    "month": (1100, lambda day: f"{day:%Y-%m}"),
    "year": (float("inf"), lambda day: str(day.year)),
}


@dataclass(frozen=True)
class Chart:
    """A bar chart, which the page's template draws."""

    title: str
    labels: Sequence[str]
    series: Mapping[str, Sequence[float | None]]
    """Stacked in this order. None is a gap."""
    write: Callable[[float], str]
    palette: str = "plain"
    is_horizontal: bool = False

    @property
    def highest(self) -> float:
        return max((sum(filter(None, bar)) for bar in zip(*self.series.values(), strict=True)), default=0)


def dashboard(log: Log, project: str) -> str:
    accepted = {id(first) for case in log.cases if (first := first_accepted(case))}
    period, periods = _over_time(log.rounds) if log.rounds else ("day", {})
    tiers = {str(tier): [each for each in log.rounds if each.tier == tier] for tier in TIERS}
    return render(
        "workflows/retro/dashboard.html",
        project=project,
        log=log,
        cases=len(log.cases),
        spent=total(each.cost for each in (*log.rounds, *log.other_rulings)),
        samples={name: sample_of(log, name) for name in ("rounds_to_accept", "overruled_share", "incomplete_share")},
        scores=scorecard(log),
        causes=_causes(log),
        sections={f"By {period}": _charts(periods, accepted), "By tier": _charts(tiers, accepted)},
        dollars=_dollars,
    )


def _over_time(rounds: Sequence[LoggedRound]) -> tuple[str, Groups]:
    """At least a week. Quiet periods stay, as gaps."""
    last = rounds[-1].at.date()
    span = max((last - rounds[0].at.date()).days, 6)
    period, label = next((name, label) for name, (longest, label) in _PERIODS.items() if span <= longest)
    groups: dict[str, list[LoggedRound]] = {label(last - timedelta(days)): [] for days in range(span, -1, -1)}
    for each in rounds:
        groups.setdefault(label(each.at.date()), []).append(each)
    return period, groups


def _charts(groups: Groups, accepted: set[int]) -> list[Chart]:
    def chart(
        title: str,
        value: Callable[[LoggedRound], float | None],
        combine: Callable[[list[float]], float],
        write: Callable[[float], str],
    ) -> Chart:
        known = ([found for each in group if (found := value(each)) is not None] for group in groups.values())
        return Chart(title, list(groups), {title: [combine(values) if values else None for values in known]}, write)

    verdicts = {
        name: [sum(each.status == status for each in group) for group in groups.values()]
        for status, name in _VERDICTS.items()
    }
    return [
        Chart("Verdicts", list(groups), verdicts, _count, "verdicts"),
        chart("Mean rounds to accept", lambda r: r.round if id(r) in accepted else None, fmean, "{:.1f}".format),
        chart("Mean cost of a round", lambda r: r.cost, fmean, _dollars),
        chart("Median time of a round", lambda r: r.seconds, median, lambda seconds: f"{round(seconds, 1):g} s"),
    ]


def _causes(log: Log) -> Chart:
    raised = [cause for cause, _ in blockers([*log.rounds, *log.other_rulings]) if cause.code not in ROUTINE]
    overruled = Counter(cause.code for cause in raised if cause.ruling == "OVERRULED")
    most = Counter(cause.code for cause in raised).most_common(_MOST_CAUSES)
    series = {
        "stood": [count - overruled[code] for code, count in most],
        "overruled": [overruled[code] for code, _ in most],
    }
    return Chart("Objections", [one_line(code, 30) for code, _ in most], series, _count, "causes", is_horizontal=True)


def _count(count: float) -> str:
    return f"{count:,.0f}"


def _dollars(amount: float) -> str:
    return f"${amount:.2g}" if 0 < amount < 0.01 else f"${amount:,.2f}"
