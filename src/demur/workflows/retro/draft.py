"""The draft of a retrospective, which the audit writes, and the judgement with which a person answers it."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct, field

from demur.views.text import count
from demur.workflows.retro.backlog import Backlog
from demur.workflows.retro.cards import Proposal, ProposalState, Strict, Text, Time
from demur.workflows.retro.operations import AddVerdict, Move, Noise, Operation, Propose, is_noise

QUESTIONS = {
    "measured": "Is the number measured, not assumed?",
    "failure": "Is it failure, not ordinary variance?",
    "shipped": "Is it shipped, not still in flight?",
    "successes_counted": "Have the successes been counted too?",
}
CLOSES = {"close_confirmed": "confirmed", "close_refuted": "refuted"}
_LEADERS = 3


class CounterClaim(Strict):
    """A negative claim, with its answers to the four questions."""

    claim: Text
    measured: bool
    failure: bool
    shipped: bool
    successes_counted: bool
    reason: str = ""

    @property
    def result(self) -> Literal["kept", "downgraded", "dropped"]:
        if not self.measured:
            return "dropped"
        return "kept" if self.failure and self.shipped and self.successes_counted else "downgraded"


class ProposalDecision(Strict):
    id: str
    to: ProposalState
    reason: str


class Inbox(Struct):
    open: int
    ids: list[str]
    noise: list[str]
    by_votes: list[str]
    by_age: list[str]

    @property
    def line(self) -> str:
        leaders = f"most votes: {', '.join(self.by_votes) or 'none'} · oldest: {', '.join(self.by_age) or 'none'}"
        return f"inbox: {self.open} open · {len(self.noise)} noise · {leaders}"


class RetroDraft(Struct, kw_only=True):
    schema: Literal[1] = 1
    at: Time
    since: Time | None
    deliverables: list[str]
    hypotheses: list[AddVerdict] = field(default_factory=list)
    inbox: Inbox
    proposals: list[ProposalDecision] = field(default_factory=list)
    drafted: list[Propose] = field(default_factory=list)
    claims: list[CounterClaim] = field(default_factory=list)
    mutations: list[Operation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    keys: dict[str, str] = field(default_factory=dict)
    """Of the cards that it speaks of, since a merge may give an id to another card."""

    def implied(self, noise: list[str]) -> Iterator[Operation]:
        for verdict in self.hypotheses:
            yield from with_closing(verdict)
        yield from (Move(each.id, each.to, each.reason) for each in self.proposals if each.to != "open")
        if noise:
            yield Noise(noise, "rejected", "auto-filed, and no votes since")
        yield from self.drafted

    def disagreement(self, inbox: Inbox) -> list[str]:
        if (self.inbox.ids, self.inbox.noise) == (inbox.ids, inbox.noise):
            return []
        then, now = (f"{count(each.open, 'open proposal')} ({len(each.noise)} noise)" for each in (self.inbox, inbox))
        return [f"The draft disagrees with the inbox: it counted {then}, and there are now {now}."]


class Note(Strict):
    text: Text
    negative: bool


class RetroJudgement(Strict):
    """All that a person has acknowledged, at a terminal or in a file."""

    operations: list[Operation] = field(default_factory=list)
    claims: list[CounterClaim] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def with_closing(verdict: AddVerdict) -> list[Operation]:
    to = CLOSES.get(verdict.recommendation)
    return [verdict, Move(verdict.id, to, "on its verdict")] if to else [verdict]


def inbox_of(backlog: Backlog, days: int) -> Inbox:
    cards = backlog.of(Proposal, "open")
    voted = sorted((card for card in cards if card.votes), key=lambda card: -len(card.votes))
    return Inbox(
        len(cards),
        [card.id for card in cards],
        [card.id for card in cards if is_noise(backlog, card, days)],
        [card.id for card in voted[:_LEADERS]],
        [card.id for card in sorted(cards, key=lambda card: card.created)[:_LEADERS]],
    )
