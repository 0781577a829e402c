"""What a reviewer sends. None of it is believed until demur has checked it."""

from typing import Annotated, Literal

from msgspec import Meta

from demur.core.contract import CriterionStatus
from demur.core.record import Record, Severity, digest

AtMostTwenty = Meta(max_length=20)


class Citation(Record, frozen=True):
    path: str
    line: int
    quote: str


class NewFile(Record, frozen=True):
    path: str
    content: str


class Replacement(Record, frozen=True):
    path: str
    old: str
    new: str


class Reproduction(Record, frozen=True):
    command: str
    files: tuple[NewFile, ...] = ()
    fix: tuple[Replacement, ...] | None = None

    @property
    def script_hash(self) -> str | None:
        """The same whatever its files are called, and their white space. A bare command could be any finding's."""
        command = self.command
        for file in self.files:
            command = command.replace(file.path, "")
        return digest(command.split(), sorted(file.content.split() for file in self.files)) if self.files else None

    @property
    def fix_hash(self) -> str | None:
        steps = sorted((step.path, step.old.split(), step.new.split()) for step in self.fix or ())
        return digest(steps) if steps else None


class Statement(Record, frozen=True, kw_only=True):
    title: str
    path: str | None = None
    line: int | None = None
    quote: str | None = None
    preconditions: str = ""
    expected: str
    actual: str
    impact: str = ""
    minimal_fix: str = ""
    trace: tuple[Citation, ...] | None = None
    reproduction: Reproduction | None = None
    criterion: str | None = None
    design_change: bool | None = None


class Claim(Statement, frozen=True, kw_only=True):
    id: str
    severity: Severity
    rerun: str | None = None
    """A validator lens that should look at this finding's file again."""


class Judgement(Record, frozen=True):
    id: str
    resolution: Literal["confirmed", "rejected", "unresolved"]
    reason: str
    severity: Severity | None = None
    trace: tuple[Citation, ...] | None = None
    reproduction: Reproduction | None = None


class Assessment(Record, frozen=True):
    """Evidence that a reviewer proposes for a criterion."""

    id: str
    status: CriterionStatus
    reason: str = ""
    test: str | None = None
    citations: tuple[Citation, ...] | None = None


class Draft(Record, frozen=True):
    id: str
    marker: str
    reason: str = ""


class Report(Record, frozen=True, kw_only=True):
    nonce: str
    status: Literal["COMPLETE", "INCOMPLETE"]
    coverage_gaps: Annotated[tuple[str, ...], AtMostTwenty]


class Discovery(Report, frozen=True, kw_only=True):
    files_read: tuple[str, ...]
    findings: Annotated[tuple[Claim, ...], AtMostTwenty]
    criteria: tuple[Assessment, ...] | None = None


class Drafts(Report, frozen=True, kw_only=True):
    drafts: tuple[Draft, ...] = ()


class Verification(Report, frozen=True, kw_only=True):
    rulings: Annotated[tuple[Judgement, ...], AtMostTwenty]
