"""The entries of a case's log."""

from collections.abc import Sequence

from demur.records import Record, Tier
from demur.records.outcome import Mode, Status


class Opened(Record, frozen=True, tag="opened"):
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


class Promoted(Record, frozen=True, tag="promoted"):
    old: Tier
    new: Tier
    trigger: str


Event = Opened | Reviewed | Promoted
History = Sequence[Event]


def reviews(history: History) -> list[Reviewed]:
    return [event for event in history if isinstance(event, Reviewed) and event.mode == "review"]
