"""The fixed list of things that may be done to a backlog, and those that demur may do by itself."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Annotated, Literal

from msgspec import Meta

from demur.core.errors import UsageError
from demur.views.text import count, one_line
from demur.workflows.retro.backlog import Backlog
from demur.workflows.retro.cards import (
    Card,
    Category,
    Hypothesis,
    Judged,
    Proposal,
    Recommendation,
    Strict,
    Task,
    Text,
    Verdict,
    subject_of,
)

_UNCHANGED = "Nothing was changed."
_REFUTATIONS = 3


class _Operation(Strict, tag_field="op", omit_defaults=True):
    pass


class AddVerdict(_Operation, tag="verdict"):
    id: str
    verdict: Judged
    recommendation: Recommendation
    evidence: Text
    case: str = "retro"

    def apply(self, backlog: Backlog) -> Card:
        card = backlog.get(self.id, Hypothesis)
        if card.state not in card.MOVES:
            raise UsageError(f"{card.id} is closed as {card.state}, and takes no more verdicts.", _UNCHANGED)
        card.verdicts.append(Verdict(backlog.at, self.case, self.verdict, self.recommendation, self.evidence))
        backlog.note(card, f"verdict: {self.verdict}")
        return card


class Move(_Operation, tag="move"):
    id: str
    to: str
    reason: str = ""

    def apply(self, backlog: Backlog) -> Card:
        card, to = backlog.get(self.id, Card), self.to.lower()
        if to not in (allowed := card.MOVES.get(card.state, ())):
            remedy = f"It can become: {', '.join(allowed)}." if allowed else "That state is final."
            raise UsageError(f"{card.id} cannot go from {card.state} to {to}.", f"{remedy} {_UNCHANGED}")
        why = f": {self.reason}" if self.reason else ""
        backlog.note(card, f"{card.state} -> {to}{why}")
        card.state = to
        return card


class Noise(_Operation, tag="noise"):
    ids: Annotated[list[str], Meta(min_length=1)]
    to: Literal["rejected", "deferred"]
    reason: Text

    def apply(self, backlog: Backlog) -> Card:
        for id in self.ids:
            card = backlog.get(id, Proposal)
            if not card.auto or card.votes:
                cause = f"{card.id} is not noise: a person filed it, or it has votes."
                raise UsageError(cause, f"Decide it by itself. {_UNCHANGED}")
            Move(id, self.to, self.reason).apply(backlog)
        return card


class Link(_Operation, tag="link"):
    id: str
    task: str

    def apply(self, backlog: Backlog) -> Card:
        card, task = backlog.get(self.id, Proposal), backlog.get(self.task, Task)
        if task.id not in map(backlog.id_of, card.tasks):
            card.tasks.append(task.name)
            backlog.note(card, f"linked to {task.name}")
        return card


class AddTask(_Operation, tag="task"):
    title: Text
    description: str = ""
    source: str = ""

    def apply(self, backlog: Backlog) -> Card:
        """A source that is written as an id has to be a card. Any other is free text."""
        is_id = self.source.upper().startswith(("HYP-", "PROP-", "TASK-"))
        origin = backlog.get(self.source, Card) if is_id else backlog.find(self.source)
        source = origin.name if origin else self.source
        task = backlog.add(Task(title=self.title, description=self.description, source=source))
        if isinstance(origin, Proposal):
            Link(origin.id, task.id).apply(backlog)
        return task


class Propose(_Operation, tag="propose"):
    category: Category
    target: Text
    description: Text
    rationale: str = ""
    cost: str = ""
    cases: tuple[str, ...] = ("retro",)
    auto: bool = False

    @property
    def id(self) -> str:
        return subject_of(self.category, self.target)

    def apply(self, backlog: Backlog) -> Card:
        if not (card := backlog.subjects.get(self.id)):
            card = Proposal(
                category=self.category,
                target=self.target.strip(),
                description=self.description,
                rationale=self.rationale,
                cost=self.cost.strip(),
                auto=self.auto,
                cases=list(self.cases),
            )
            return backlog.add(card)
        if voters := self.new_voters(card):
            card.votes += voters
            backlog.note(card, f"{count(len(voters), 'vote')}: {self.description}")
        if self.cost.strip() and not card.cost:
            card.cost = self.cost.strip()
            backlog.note(card, "cited a cost")
        return card

    def new_voters(self, card: Proposal) -> list[str]:
        return sorted(set(self.cases) - {*card.cases, *card.votes})


Operation = AddVerdict | Move | Noise | Link | AddTask | Propose


def apply_all(backlog: Backlog, operations: Sequence[Operation]) -> list[Card]:
    """Returns the card of each. An accepted proposal that they leave without a task gets one."""
    cards = []
    for number, operation in enumerate(operations, 1):
        try:
            cards.append(operation.apply(backlog))
        except UsageError as error:
            place = f"Operation {number}: " if len(operations) > 1 else ""
            raise UsageError(place + error.cause, error.remedy) from None
    for card in cards:
        if isinstance(card, Proposal) and card.state == "accepted" and not card.tasks:
            AddTask(one_line(f"{card.target}: {card.description}", 100), card.description, card.id).apply(backlog)
    return cards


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
