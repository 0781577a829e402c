"""A contract: the criteria that the work must meet, and the evidence that was found for each."""

import re
from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from demur.core.record import Record, Tier, digest

Level = Literal["MUST", "SHOULD", "MAY"]
EvidenceKind = Literal["test", "command", "rule", "file"]
CriterionStatus = Literal["pass", "fail", "partial", "not_verified"]
WhenToReview = Literal["if-available", "always", "never"]
# A whole sentence, so that "behaviour for other users is unchanged" does not count.
_SAME_BEHAVIOUR = r"""(?imx) (^|\.\ ) ( (this\ is\ )?a\ pure\ refactor(ing)? | pure\ refactor(ing)?
    | (there\ is\ )?no\ (observable\ )?(changes?\ (in|of|to)\ behaviou?r|behaviou?r(al)?\ changes?)
    | (the\ )?(observable\ )?behaviou?r\ ( (does|must)\ not\ change
        | (is|stays|remains|must\ (be|stay|remain))\ (unchanged|identical|the\ same) ) ) \ *([.;]|$)"""


class Named(Record, frozen=True):
    """Evidence that the contract asks for."""

    kind: EvidenceKind
    text: str


class Criterion(Record, frozen=True):
    id: str
    text: str
    level: Level = "MUST"
    evidence: tuple[Named, ...] = ()

    @property
    def needs_judging(self) -> bool:
        """Whether no test, command or rule settles it. No list of tests shows that all of a request was met."""
        return not self.evidence or self.text == AS_ASKED.text or any(each.kind == "file" for each in self.evidence)


AS_ASKED = Criterion("AC-1", "It does what the ticket asks.")
"""The one criterion of a ticket in prose."""


class Waiver(Record, frozen=True):
    """Lets the work update these classes of test oracle, such as snapshots."""

    classes: tuple[str, ...]
    reason: str
    by: str


class Contract(Record, frozen=True, kw_only=True):
    schema: int = 1
    form: Literal["markdown", "criteria", "spec", "work_order", "prose"] = "markdown"
    name: str = ""
    """The id of the engagement or the work order, or the title."""
    criteria: tuple[Criterion, ...]
    scope: str = ""
    out_of_scope: str = ""
    deliverables: str = ""
    design: str = ""
    domain: Literal["dev", "design", "marketing"] = "dev"
    ux_heavy: Literal["false", "minor", "true"] = "false"
    tools: tuple[str, ...] = ()
    tier: Tier | None = None
    """As declared; M when what is declared cannot be read."""
    high_risk: str | None = None
    """Why a work order makes the risk high."""
    verified: bool = True
    dial: WhenToReview | None = None
    """Whether a small change gets a reviewer, in place of the policy's `review.small`."""
    waiver: Waiver | None = None
    source: str = ""
    """The file that it was read from."""
    from_author: bool = False
    """It arrived inside the change, so its `waiver` and `dial` do not count."""
    refactor: bool | UnsetType = UNSET
    """As its front matter says. While it is unset it is not stored, so that older contracts keep their hash."""
    description: str = ""
    """The ticket but for its scope, deliverables and design. Of a ticket in prose, all of it, verbatim."""

    @property
    def is_refactoring(self) -> bool:
        """Whether it says that behaviour must not change."""
        if self.refactor is not UNSET:
            return self.refactor
        musts = (each.text for each in self.criteria if each.level == "MUST")
        return any(re.search(_SAME_BEHAVIOUR, text) for text in (self.scope, *musts))

    @property
    def hash(self) -> str:
        """Depends on what it demands, and not on its name or its file. Only in prose is the description a demand."""
        demand = " ".join(self.description.split()) if self.form == "prose" else ""
        content = replace(self, name="", source="", from_author=False, description=demand)
        # Contracts that were frozen before they had a description keep their hash.
        return digest(msgspec.Raw(msgspec.json.encode(content).replace(b',"description":""', b"")))


class Shown(Record, frozen=True):
    """One piece of evidence, as demur found it."""

    kind: EvidenceKind
    text: str
    holds: bool | None
    """None when it could not be checked."""
    judged: bool = False
    """A reviewer's judgement links it to the criterion."""
    detail: str = ""


class CriterionResult(Record, frozen=True):
    id: str
    status: CriterionStatus
    level: Level
    text: str
    evidence: tuple[Shown, ...] = ()
    gap: str = ""
    action: str = ""
