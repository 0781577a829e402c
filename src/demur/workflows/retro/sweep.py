"""The cards that demur may close by itself: stale proposals and refuted hypotheses."""

from collections.abc import Iterator
from datetime import timedelta

from demur.views.text import count
from demur.workflows.retro.backlog import Backlog
from demur.workflows.retro.cards import Hypothesis, Proposal
from demur.workflows.retro.operations import Move

_REFUTATIONS = 3


def _is_stale(backlog: Backlog, card: Proposal, days: int) -> bool:
    """A reopened proposal gets the whole window again."""
    opened = max((entry.at for entry in card.history if entry.did.startswith("deferred ->")), default=card.created)
    return backlog.at - opened >= timedelta(days)


def is_noise(backlog: Backlog, card: Proposal, days: int) -> bool:
    return card.auto and not card.votes and _is_stale(backlog, card, days)


def closings(backlog: Backlog, days: int) -> Iterator[Move]:
    """All that automation may do. It never confirms or accepts, and leaves noise to a person."""
    for card in backlog.of(Proposal, "open"):
        if not card.cost and _is_stale(backlog, card, days) and not is_noise(backlog, card, days):
            reason = f"no cost cited in {count(days, 'day')}, and {count(len(card.votes), 'vote')}"
            yield Move(card.id, "deferred" if card.votes else "rejected", reason)
    for hypothesis in backlog.of(Hypothesis, "active"):
        if len(cases := {each.case for each in hypothesis.verdicts if each.verdict == "refuted"}) >= _REFUTATIONS:
            yield Move(hypothesis.id, "refuted", f"refuted in {len(cases)} independent cases")
