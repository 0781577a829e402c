"""A defect that a reviewer claimed, with what demur found out about it."""

from typing import Literal

from demur.core.record import Record, Severity
from demur.core.report import Judgement, Statement
from demur.core.runs import Run

SignalKind = Literal["convergent", "disagreement", "naive_catch", "too_clean", "near_miss"]


class Signal(Record, frozen=True):
    """A pattern across the panel's seats that a person rules on before signing off."""

    id: str
    kind: SignalKind
    message: str
    about: str
    """The id of a finding, or of a seat."""
    key: str
    draft: str | None = None
    """The marker that the judge proposes, and why."""
    draft_reason: str = ""
    ruling: str | None = None
    """The marker that a person gave."""


class Source(Record, frozen=True):
    """One seat's claim of the defect."""

    seat: str
    family: str
    title: str
    severity: Severity
    independent: bool = True
    """False when the seat had seen its peers' findings."""
    withdrawn: bool = False
    pass_number: int = 1
    retracted: bool = False
    """The seat gave up the claim when it saw that its reproduction proved nothing."""


class Proof(Record, frozen=True):
    """demur's own runs of a reproduction."""

    flips: Literal["fix", "base"] | None
    """Where it passes, having failed on the head: with the fix, or on the base. None when it proves nothing."""
    reason: str
    head: Run | None = None
    control: Run | None = None
    breaks: tuple[str, ...] = ()
    """What passes on the head and fails with the fix."""
    also_on_base: bool = False
    passes_on_base: bool = False
    """As well as with the fix. It is tried only for a minor claim, since a serious one stops the change anyway."""
    fixed: Run | None = None
    """The run with the fix, if that failed too."""

    @property
    def control_name(self) -> str:
        return "With the fix" if self.flips == "fix" else "On the base"


class Opinion(Record, frozen=True):
    """A verifier's judgement."""

    seat: str
    family: str
    judgement: Judgement
    has_evidence: bool
    """Its trace stands in the tree, or its own reproduction is proven."""
    from_author: bool = False


class Finding(Statement, frozen=True, kw_only=True):
    id: str
    claimed_severity: Severity
    confirmed_severity: Severity | None = None
    resolution: Literal["candidate", "confirmed", "rejected"] = "candidate"
    evidence: Literal["reproduced", "trace-backed", "unverified"] = "unverified"
    seats: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()
    convergent: bool = False
    cited: bool = False
    material: bool = False
    """Claimed at P0 or P1, or of a kind that the policy wants verified."""
    proof: Proof | None = None
    opinion: Opinion | None = None
    patch: str = ""
    """The patch on which it was last examined."""
    carried: bool = False
    """It was confirmed or disputed on an earlier patch."""
    sustained: bool = False
    """A person upheld it, so it is carried whatever its evidence."""
    closed: bool = False
    """It was carried, and is now mended."""

    @property
    def basis(self) -> str:
        """How far it is known to be true, in the words that every view uses."""
        if self.evidence == "reproduced":
            return "reproduced"
        return "traced" if self.resolution == "confirmed" else "only claimed"

    @property
    def is_disproved(self) -> bool:
        """Its own reproduction passes on the change, and no verifier has confirmed it in another way."""
        return self.basis == "only claimed" and bool(self.proof and self.proof.head and self.proof.head.exit_code == 0)

    def names(self, criterion: str) -> bool:
        return (self.criterion or "").strip().lower() == criterion.strip().lower()
