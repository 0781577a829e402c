"""The verdict that the log gives on a hypothesis."""

from demur.workflows.retro.cards import Hypothesis, Judged, Recommendation
from demur.workflows.retro.log import Log
from demur.workflows.retro.measures import Window, measure
from demur.workflows.retro.operations import AddVerdict

# The second half of each is what to do once the window is full.
_READINGS: dict[str, tuple[Judged, Recommendation]] = {
    "lower": ("confirmed", "close_confirmed"),
    "higher": ("refuted", "close_refuted"),
    "same": ("inconclusive", "extend_window"),
    "inconclusive": ("inconclusive", "extend_window"),
}


def verdict_on(card: Hypothesis, log: Log) -> AddVerdict:
    """Every measurement is the case `log`: reading the same rounds again is no independent refutation."""
    if not card.metric:
        return AddVerdict(card.id, "inconclusive", "keep", "it names no metric, so the log cannot tell")
    length, unit = card.window.split()
    windows = 1 + sum(each.recommendation == "extend_window" for each in card.verdicts)
    window = Window(int(length) * windows, "days" if unit.startswith("day") else "cases")
    found = measure(log, card.metric, card.since or card.created, window)
    verdict, recommendation = _READINGS[found.change]
    return AddVerdict(card.id, verdict, recommendation if found.is_over else "keep", found.summary, "log")
