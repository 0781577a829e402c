"""What the findings say of the contract's criteria. Evidence from demur's runs outranks a seat's judgement."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from demur.core.contract import CriterionResult
from demur.core.finding import Finding
from demur.core.objection import Objection, objection
from demur.core.report import Assessment
from demur.core.rules.resolution import SERIOUS


def with_violations(
    criteria: Sequence[CriterionResult], findings: Iterable[Finding], objections: Sequence[Objection]
) -> tuple[tuple[CriterionResult, ...], list[Objection]]:
    """A criterion that a confirmed finding violates has failed, unless a person has overruled the finding."""
    raised = {each.id: each for each in objections if each.ruling != "OVERRULED"}
    violations = [finding for finding in findings if finding.id in raised and _is_violation(finding)]
    results, failures = [], {}
    for result in criteria:
        finding = next((each for each in violations if each.names(result.id)), None)
        if finding and result.status != "fail":
            gap, action = f"{finding.id} violates it ({finding.basis})", f"Fix {finding.id}."
            result = replace(result, status="fail", gap=gap, action=action)
            if raised[finding.id].code != "design_change":  # which waits for a person, and asks for no repair
                failures[result.id] = _failure(result)
        results.append(result)
    return tuple(results), [*(each for each in objections if each.id not in failures), *failures.values()]


def without_disproved(assessments: Iterable[Assessment], findings: Sequence[Finding]) -> tuple[Assessment, ...]:
    """A seat's word that a criterion is unmet falls with the findings that were to show it."""

    def has_fallen(assessment: Assessment) -> bool:
        grounds = [finding for finding in findings if finding.names(assessment.id) and not finding.closed]
        return assessment.status != "pass" and bool(grounds) and all(finding.is_disproved for finding in grounds)

    return tuple(each for each in assessments if not has_fallen(each))


def _is_violation(finding: Finding) -> bool:
    """A verifier who lowers a serious claim has not found that it breaks the contract."""
    is_lowered = finding.claimed_severity in SERIOUS and finding.confirmed_severity not in SERIOUS
    return finding.resolution == "confirmed" and not is_lowered


def _failure(result: CriterionResult) -> Objection:
    code = "criterion_failed" if result.level == "MUST" else "criterion_unmet"
    message, subject = f"{result.id} is not met: {result.gap}", f"{result.id} {result.text}"
    return objection(code, message, result.action, subject=subject, detail=result.text, id=result.id)
