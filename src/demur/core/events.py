"""The entries of a case's log. A case is the history of one piece of work, usually a branch, across its reviews."""

from collections.abc import Sequence
from typing import Literal

from demur.core.outcome import Mode, Status
from demur.core.record import Record, Tier, digest

NO_PATCH = digest([])
"""The hash of an empty change."""

Directive = Literal["proceed", "reject", "directed"]
DIRECTIVES: dict[str, Directive] = {
    **dict.fromkeys(("proceed", "go", "ok", "proceed_to_verdict"), "proceed"),
    **dict.fromkeys(("reject", "no", "rw", "reject_now"), "reject"),
    **dict.fromkeys(("directed", "mixed", "partial", "directed_verdict"), "directed"),
}


class Opened(Record, frozen=True, tag="opened"):
    """The case began, or followed its work to a new name."""

    case: str
    born: str | None = None
    """When and where git says that the branch was created."""


class Reviewed(Record, frozen=True, tag="reviewed"):
    mode: Mode
    facts: str
    """The hash of the stored facts."""
    base: str
    head: str
    tree: str
    patch: str
    policy: str
    tier: Tier
    status: Status
    causes: tuple[str, ...] = ()
    """The keys of the objections that failed it."""


class Promoted(Record, frozen=True, tag="promoted"):
    old: Tier
    new: Tier
    trigger: str


class Ruling(Record, frozen=True):
    key: str
    id: str
    code: str
    """The objection's code, or the signal's kind."""
    marker: str
    """SUSTAINED or OVERRULED; for a signal, one of its kind's markers."""
    parts: tuple[str, ...] = ()
    """Those of the objection: see `Objection.parts`."""


class Ruled(Record, frozen=True, tag="ruled"):
    """What a person decided with `demur decide`."""

    directive: Directive
    patch: str
    """Empty for rulings that were taken over from the case of a branch beneath."""
    by: str
    reason: str = ""
    rulings: tuple[Ruling, ...] = ()
    signs_off: bool = False
    contract: str | None = None
    """The hash of the contract that the person had before them."""
    status: Status | None = None
    """The review's status after the decision; None when it was about a check."""
    causes: tuple[str, ...] = ()


class Frozen(Record, frozen=True, tag="frozen"):
    """The case's contract. A second such event is an amendment, which only a person makes."""

    record: str
    hash: str
    by: str = ""
    reason: str = ""


class Synced(Record, frozen=True, tag="synced"):
    """A person answered the question about the scope of the contract with this hash."""

    hash: str
    question: str
    answer: str
    by: str


class Built(Record, frozen=True, tag="built"):
    """A build took a step. The record is its whole state."""

    record: str


Event = Built | Opened | Reviewed | Promoted | Ruled | Frozen | Synced
History = Sequence[Event]


def reviews(history: History) -> list[Reviewed]:
    return [event for event in history if isinstance(event, Reviewed) and event.mode == "review"]


def frozen_contract(history: History) -> Frozen | None:
    return next((event for event in reversed(history) if isinstance(event, Frozen)), None)


def last_ruling(history: History, patch: str) -> Ruled | None:
    return next((event for event in reversed(history) if isinstance(event, Ruled) and event.patch == patch), None)


def last_word(history: History) -> Ruled | None:
    """The newest sign-off or rejection."""
    said = (event for event in reversed(history) if isinstance(event, Ruled))
    return next((event for event in said if event.signs_off or event.directive == "reject"), None)
