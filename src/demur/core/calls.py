"""One question to a reviewer, and what it cost."""

from typing import Any, Literal

from msgspec import field

from demur.core.pin import Pin, Tree
from demur.core.policy import Policy
from demur.core.record import Record
from demur.core.report import Reproduction

FailureCode = Literal[
    "missing", "login", "quota", "rate_limit", "outage", "timeout", "crash", "malformed", "budget", "waiting"
]


class Request(Record, frozen=True):
    """What a `command` reviewer finds in $DEMUR_REQUEST."""

    role: str
    seat: str
    nonce: str = ""
    pass_number: int = field(default=1, name="pass")
    phase: str | None = None
    attempt: int = 1
    """Of a build's phase."""
    lenses: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    images: tuple[str, ...] = ()
    """Files of the snapshot that are to be seen as pictures."""
    candidates: tuple[dict[str, Any], ...] = ()
    schema: dict[str, Any] = field(default_factory=dict)
    run: str | None = None
    """The program that is the run tool, for a `command` or an `inbox` reviewer that has one."""


class Trial(Reproduction, frozen=True, forbid_unknown_fields=True):
    """A command to run, with new files and edits as in a reproduction."""

    on: Literal["head", "base", "both"] = "head"


class ToolUse(Record, frozen=True):
    trial: Trial
    result: str
    """What the reviewer was told."""
    seconds: float


class RunGrant(Record, frozen=True):
    """What another process needs in order to do a reviewer's runs."""

    pin: Pin
    policy: Policy
    paperwork: tuple[str, ...] = ()
    """Files that a reviewer may not see."""


class CallJob(Record, frozen=True):
    """A call that is made on another machine."""

    reviewer: str
    """The digest of its settings."""
    request: Request
    prompt: str
    tree: Tree
    timeout: float
    key: str
    base: Tree | None = None
    """The project before the change, in which a `command` reviewer may start."""
    grant: RunGrant | None = None
    max_cost: float | None = None


class Usage(Record, frozen=True):
    input_tokens: int = 0
    """Cached ones included."""
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """US dollars; None when no price is known."""

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            sum(costs) if costs else None,
        )


class Answer(Record, frozen=True):
    text: str
    model: str | None = None
    """The model that answered, where the backend says."""
    usage: Usage = Usage()
    is_blind: bool = False
    """It tried its tools, and not one use of them worked."""
    uses: tuple[ToolUse, ...] = ()


class Failure(Record, frozen=True):
    code: FailureCode
    message: str
    """The cause, in one line."""
    remedy: str = ""
    excerpt: str = ""
    retry_after: float | None = None
    usage: Usage = Usage()
    uses: tuple[ToolUse, ...] = ()

    @property
    def transient(self) -> bool:
        return self.code in ("rate_limit", "outage")
