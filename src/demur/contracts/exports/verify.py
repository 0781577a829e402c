"""verify.json: each criterion with its evidence."""

from typing import Any

from demur.contracts.exports import Export, Target
from demur.contracts.exports.entries import blockers
from demur.core.contract import CriterionResult
from demur.core.outcome import Outcome


def verify_report(outcome: Outcome) -> dict[str, Any]:
    statuses = [criterion.status for criterion in outcome.criteria]
    return {
        "verdict": "pass" if outcome.verdict == "ACCEPT" else "gaps",
        "criteria": [_criterion(criterion) for criterion in outcome.criteria],
        "summary": {status: statuses.count(status) for status in ("pass", "fail", "partial", "not_verified")},
        "blockers": blockers(outcome),
    }


def export_verify(target: Target, outcome: Outcome) -> Export:
    report = verify_report(outcome)
    target.replace_json("verify.json", report)
    return target.report(f"{report['verdict']} ({report['summary']['pass']} of {len(outcome.criteria)} criteria met)")


def _criterion(criterion: CriterionResult) -> dict[str, Any]:
    return {
        "ac_id": criterion.id,
        "status": criterion.status,
        "evidence": criterion.evidence,
        "gap": criterion.gap or None,
        "suggested_action": criterion.action or None,
    }
