"""What a review found out, and the outcome that follows from it."""

from collections.abc import Iterable
from typing import Literal

from msgspec import field
from msgspec.structs import replace

from demur.core.calls import Failure, ToolUse, Usage
from demur.core.contract import Contract, CriterionResult
from demur.core.finding import Finding, Signal
from demur.core.objection import Objection
from demur.core.pin import ChangedFile, Pin
from demur.core.record import Record, Risk, Tier
from demur.core.report import Assessment
from demur.core.runs import CheckSummary, FileLines

Status = Literal["passed", "failed", "incomplete", "pending"]
SeatStatus = Literal["complete", "incomplete", "failed", "waiting"]
EscalationReason = Literal["same_cause", "not_converging", "budget_spent"]
Mode = Literal["review", "check", "gate", "build"]


class Attempt(Record, frozen=True):
    """One call to a reviewer."""

    reviewer: str
    purpose: str
    started: float
    seconds: float
    usage: Usage = Usage()
    model: str | None = None
    failure: Failure | None = None
    answer: str = ""
    cached: bool = False
    uses: tuple[ToolUse, ...] = ()
    """Of the run tool."""


class Seat(Record, frozen=True):
    """One place on the panel, and the reviewer that filled it."""

    id: str
    role: str
    reviewer: str
    backend: str
    family: str
    model: str | None
    status: SeatStatus
    lenses: tuple[str, ...] = ()
    effort: str | None = None
    usage: Usage = Usage()
    seconds: float = 0
    attempts: tuple[Attempt, ...] = ()


class Coverage(Record, frozen=True):
    """What a complete panel has read: a hash of each file's diff."""

    panel: str = ""
    files: dict[str, str] = field(default_factory=dict)


class Escalation(Record, frozen=True):
    """Repairs should stop, and a person should choose how to go on."""

    reason: EscalationReason
    message: str
    blockers: tuple[str, ...]


class Comparison(Record, frozen=True):
    """How many calls were run on both the old and the new code, and to how many functions."""

    calls: int = 0
    functions: int = 0


class Result(Record, frozen=True, kw_only=True):
    """The fields that `Facts` and `Outcome` share."""

    schema: int = 1
    mode: Mode
    case: str
    pin: Pin
    tier: Tier
    risk: Risk
    tier_reason: str = ""
    files: tuple[ChangedFile, ...] = ()
    objections: tuple[Objection, ...] = ()
    findings: tuple[Finding, ...] = ()
    signals: tuple[Signal, ...] = ()
    criteria: tuple[CriterionResult, ...] = ()
    seats: tuple[Seat, ...] = ()
    checks: tuple[CheckSummary, ...] = ()
    lines: tuple[FileLines, ...] = ()
    disclosures: tuple[str, ...] = ()
    refactoring: Comparison | None = None
    """Set when the change was held to leave behaviour as it is."""
    compared: Comparison | None = None
    """Set when its behaviour was compared all the same."""
    seconds: float = 0
    cost: float | None = None

    @property
    def exit_code_disclosures(self) -> list[str]:
        return [f"{check.name} judged by exit code alone" for check in self.checks if check.by_exit_code]

    @property
    def lines_ran(self) -> str:
        """Such as "14 of 16 changed lines ran". Empty if none was measured."""
        ran = sum(len(file.ran) for file in self.lines)
        total = ran + sum(len(file.missed) for file in self.lines)
        return f"{ran} of {total} changed line{'s' * (total > 1)} ran" if total else ""


class Facts(Result, frozen=True, kw_only=True):
    """The stored form: objections as they were raised, before anyone ruled on them."""

    contract: Contract | None = None
    proposed_contract: Contract | None = None
    """An edit to the frozen contract, which waits for a person."""
    engagement: str | None = None
    """The engagement's folder, under the agency profile."""
    assessments: tuple[Assessment, ...] = ()
    language: Literal["en", "ru"] = "en"
    stalled: Escalation | None = None
    """Why a build's loop gave up."""
    needs_sign_off: bool = False
    checks_replaced: bool = False
    """`--test-command` stood in for the policy's checks."""
    target: str | None = None
    """The tip of the base branch, if that had moved on. The checks then had to pass on the merge with it too."""
    read_before: Coverage = field(default_factory=Coverage)
    read: Coverage = field(default_factory=Coverage)
    """What the panel has read as of this patch; `read_before` is the same as of the patch before."""

    def adding(self, objections: Iterable[Objection], disclosures: Iterable[str] = ()) -> "Facts":
        return replace(self, objections=(*self.objections, *objections), disclosures=(*self.disclosures, *disclosures))


class Outcome(Result, frozen=True, kw_only=True):
    """The result of `review` or `check`. Its fields are those of `--json`."""

    status: Status
    verdict: Literal["ACCEPT", "REJECT"] | None
    round: int
    escalation: Escalation | None = None

    @property
    def standing(self) -> list[Objection]:
        """The objections that are more than notes."""
        return [raised for raised in self.objections if raised.effect != "note"]

    @property
    def exit_code(self) -> int:
        return {"passed": 0, "failed": 1, "incomplete": 3, "pending": 4}[self.status]


class PastCommit(Record, frozen=True):
    commit: str
    subject: str
    status: Status
    objections: tuple[Objection, ...]

    @property
    def is_stopped(self) -> bool:
        return self.status in ("failed", "pending")


class HistoryCheck(Record, frozen=True, kw_only=True):
    """What `check --history` found. Its fields are those of `--json`."""

    schema: int = 1
    commits: tuple[PastCommit, ...]
    stopped: int
    incomplete: int
    skipped: int
    """Commits with no parent to compare with: the first one, or the edge of a shallow clone."""
