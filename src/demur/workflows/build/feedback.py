"""What a writer is told when its work goes back, and which objections are its to answer."""

from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from demur.core.build import Lane
from demur.core.finding import Finding
from demur.core.objection import Objection, objection
from demur.core.outcome import Outcome
from demur.workflows.build.results import Back, Stop

# A person settles these at the finish. Sending the writer back would only make it hide them.
_FOR_A_PERSON = ("dangerous_operation", "rejected_by_person", "paperwork")
# In a review these wait for a person, but a writer has no business raising them.
_TO_UNDO = ("test_changed", "unreviewable_file", "policy_changed")


def sent_back(lane: Lane, objections: Iterable[Objection]) -> Back | None:
    mendable = [raised for raised in objections if _is_the_writers(raised)]
    return Back(lane, mendable[0].message, "\n\n".join(map(_objection_text, mendable))) if mendable else None


def sent_back_for(lane: Lane, findings: Sequence[Finding]) -> Back | None:
    return Back(lane, findings[0].title, "\n\n".join(map(finding_text, findings))) if findings else None


def repairs_for(outcome: Outcome) -> str:
    """What a writer can be asked to mend after a whole review."""
    findings = {finding.id: finding for finding in outcome.findings}
    return "\n\n".join(
        finding_text(findings[raised.id]) if raised.id in findings else _objection_text(raised)
        for raised in outcome.objections
        if raised.effect == "fail" and (raised.code not in _FOR_A_PERSON or raised.ruling)
    )


def not_run(code: str, message: str) -> Stop:
    """The fault is the machine's, and no writer can mend it."""
    return Stop([objection(code, message, "Run `demur doctor`, then `demur resume`.")])


def finding_text(finding: Finding) -> str:
    lines = [
        f"{finding.path}:{finding.line} {finding.title}",
        f"Expected: {finding.expected}",
        f"Actual: {finding.actual}",
        f"Suggested: {finding.minimal_fix}",
    ]
    if finding.reproduction and finding.evidence == "reproduced":
        lines.append(f"This must come to exit 0, as it is: {json_text(replace(finding.reproduction, fix=None))}")
    return "\n".join(lines)


def json_text(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value).decode(), indent=1)


def _is_the_writers(raised: Objection) -> bool:
    if raised.effect == "fail":
        return raised.code not in _FOR_A_PERSON
    return raised.code in _TO_UNDO and raised.effect != "note"


def _objection_text(raised: Objection) -> str:
    return f"{raised.path or ''}:{raised.line or ''} {raised.message}\n{raised.action}\n{raised.detail[-2000:]}"
