"""The three kinds of card, and the states that each may move between."""

from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct, field, to_builtins

from demur.workflows.retro.measures import Metric

Text = Annotated[str, Meta(pattern=r"\S")]
Time = Annotated[datetime, Meta(tz=True)]
Window = Annotated[str, Meta(pattern=r"^[1-9]\d{0,3} (day|case)s?$")]
Category = Literal["rule", "skill", "code", "process", "doc"]
Judged = Literal["confirmed", "refuted", "inconclusive"]
Recommendation = Literal["close_confirmed", "close_refuted", "keep", "extend_window"]
ProposalState = Literal["open", "accepted", "rejected", "deferred", "duplicate"]

SWEEP_DAYS = 14


def now() -> datetime:
    return datetime.now(UTC)


class Strict(Struct, forbid_unknown_fields=True):
    """In a file that people edit, a misspelt key is an error."""


class HistoryEntry(Strict):
    at: Time
    by: str
    did: str


class Verdict(Strict):
    at: Time
    case: str
    """Verdicts are independent when their cases differ."""
    verdict: Judged
    recommendation: Recommendation
    evidence: str


class Card(Strict, kw_only=True):
    PREFIX: ClassVar[str]
    MOVES: ClassVar[dict[str, tuple[str, ...]]]

    schema: Literal[1] = 1
    id: Annotated[str, Meta(pattern=r"^(HYP|PROP|TASK)-\d{3,9}$")] = ""
    key: Annotated[str, Meta(pattern=r"^[0-9a-z]{4,16}$")] = ""
    """Random, and part of the file's name, so that two branches never write the same new file."""
    state: str
    history: Annotated[list[HistoryEntry], Meta(min_length=1)] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.id}-{self.key}"

    @property
    def number(self) -> int:
        return int(self.id.partition("-")[2])

    @property
    def created(self) -> datetime:
        return self.history[0].at

    @property
    def summary(self) -> str:
        raise NotImplementedError

    def fields(self) -> dict[str, Any]:
        """In the order in which a person reads them."""
        fields: dict[str, Any] = to_builtins(self)
        fields["history"] = fields.pop("history")
        return fields


class Hypothesis(Card, kw_only=True, tag="hypothesis", tag_field="kind"):
    PREFIX = "HYP"
    MOVES: ClassVar = {"active": ("confirmed", "refuted", "stalled"), "stalled": ("active",)}

    state: Literal["active", "confirmed", "refuted", "stalled"] = "active"
    statement: Text
    baseline: str = ""
    expected: str = ""
    window: Window = "30 days"
    success: str = ""
    rollback: str = ""
    metric: Metric | None = None
    since: Time | None = None
    """When the process changed, if not when the card was made."""
    verdicts: list[Verdict] = field(default_factory=list)

    @property
    def summary(self) -> str:
        return self.statement


class Proposal(Card, kw_only=True, tag="proposal", tag_field="kind"):
    PREFIX = "PROP"
    MOVES: ClassVar = {"open": ("accepted", "rejected", "deferred", "duplicate"), "deferred": ("open",)}

    state: ProposalState = "open"
    category: Category
    target: Text
    description: Text
    rationale: str = ""
    cost: str = ""
    auto: bool = False
    """Drafted by the audit, from incidents in the log."""
    cases: list[str] = field(default_factory=list)
    """The cases that it was filed from, which cannot vote for it too."""
    votes: list[str] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)
    """By name, whose key still finds a task that a merge has renumbered."""

    @property
    def subject(self) -> str:
        return subject_of(self.category, self.target)

    @property
    def summary(self) -> str:
        return f"{self.category}:{self.target}  {self.description}"


class Task(Card, kw_only=True, tag="task", tag_field="kind"):
    PREFIX = "TASK"
    MOVES: ClassVar = {"open": ("done",)}

    state: Literal["open", "done"] = "open"
    title: Text
    description: str = ""
    source: str = ""

    @property
    def summary(self) -> str:
        return self.title


def subject_of(category: str, target: str) -> str:
    return f"{category}:{' '.join(target.split())}".casefold()
