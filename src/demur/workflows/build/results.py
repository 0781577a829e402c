"""How a phase can end: passed, sent back to the writer with feedback, or stopped."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from demur.core.build import Build, Lane
from demur.core.finding import Finding
from demur.core.objection import Objection, objection
from demur.core.outcome import Escalation, Outcome, Status

# A person settles these at the finish. Sending the writer back would only make it hide them.
_FOR_A_PERSON = ("dangerous_operation", "rejected_by_person", "paperwork")
# In a review these wait for a person, but a writer has no business raising them.
_TO_UNDO = ("test_changed", "unreviewable_file", "policy_changed", "behaviour_changed")


@dataclass(frozen=True)
class Passed:
    lane: Lane
    note: str = ""
    keep: Callable[[Build], Build] = lambda build: build
    """What it adds to the build, which is saved in the same write as the step."""


@dataclass(frozen=True)
class SentBack:
    """The work goes back to an earlier phase, with the reason."""

    lane: Lane
    cause: str
    """One line, and the same line when the same thing goes wrong again."""
    detail: str = ""
    to: str | None = None
    """The phase, if not the one that the table names."""
    counts: bool = True
    """Whether it uses up one of that phase's retries."""


@dataclass
class Stopped(Exception):
    """The build cannot go on by itself."""

    objections: Sequence[Objection] = ()
    escalation: Escalation | None = None
    asks: bool = False
    """It waits for a person's ruling. Otherwise `demur resume` simply tries again."""
    outcome: Outcome | None = None
    """The final review's, when that is where it stopped."""

    @property
    def status(self) -> Status:
        if self.outcome:
            return self.outcome.status
        return "pending" if self.asks else "incomplete"


def deferring(objections: Sequence[Objection]) -> Callable[[Build], Build]:
    """A `keep` that holds decisions and notes over for the end of the build."""
    return lambda build: replace(build, batch=(*build.batch, *objections))


def sent_back(lane: Lane, objections: Iterable[Objection]) -> SentBack | None:
    mendable = [raised for raised in objections if _is_for_the_writer(raised)]
    return SentBack(lane, mendable[0].message, "\n\n".join(map(_objection_text, mendable))) if mendable else None


def sent_back_for(lane: Lane, findings: Sequence[Finding]) -> SentBack | None:
    return SentBack(lane, findings[0].title, "\n\n".join(map(finding_text, findings))) if findings else None


def repairs_for(outcome: Outcome) -> str:
    """What a writer can be asked to mend after a whole review."""
    findings = {finding.id: finding for finding in outcome.findings}
    return "\n\n".join(
        finding_text(findings[raised.id]) if raised.id in findings else _objection_text(raised)
        for raised in outcome.objections
        if raised.effect == "fail" and (raised.code not in _FOR_A_PERSON or raised.ruling)
    )


def not_run(code: str, message: str) -> Stopped:
    """A stop for a fault of the machine, which no writer can mend."""
    return Stopped([objection(code, message, "Run `demur doctor`, then `demur resume`.")])


def finding_text(finding: Finding) -> str:
    lines = [
        f"{finding.path}:{finding.line} {finding.basis}: {finding.title}",
        f"Expected: {finding.expected}",
        f"Actual: {finding.actual}",
        f"Suggested: {finding.minimal_fix}",
    ]
    if finding.reproduction and finding.evidence == "reproduced":
        lines.append(f"This must come to exit 0, as it is: {json_text(replace(finding.reproduction, fix=None))}")
    return "\n".join(lines)


def json_text(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value).decode(), indent=1)


def _is_for_the_writer(raised: Objection) -> bool:
    if raised.effect == "fail":
        return raised.code not in _FOR_A_PERSON
    return raised.code in _TO_UNDO and raised.effect != "note"


def _objection_text(raised: Objection) -> str:
    return f"{raised.path or ''}:{raised.line or ''} {raised.message}\n{raised.action}\n{raised.detail[-2000:]}"
