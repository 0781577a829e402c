"""verify.json, which gives each criterion with its evidence, and the entries that the other exports share with it."""

from typing import Any

from demur.contracts.exports import Export, Target, json_object
from demur.core.contract import CriterionResult
from demur.core.finding import Finding
from demur.core.outcome import Outcome, Seat


def verify_report(outcome: Outcome) -> dict[str, Any]:
    statuses = [criterion.status for criterion in outcome.criteria]
    return {
        "verdict": "pass" if outcome.verdict == "ACCEPT" else "gaps",
        "criteria": [_criterion(criterion) for criterion in outcome.criteria],
        "summary": {status: statuses.count(status) for status in ("pass", "fail", "partial", "not_verified")},
        "blockers": blockers(outcome),
    }


def is_verify_report(content: bytes) -> bool:
    return json_object(content).keys() == {"verdict", "criteria", "summary", "blockers"}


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


def blockers(outcome: Outcome) -> list[dict[str, str]]:
    return [{"id": one.id, "code": one.code, "message": one.message, "action": one.action} for one in outcome.standing]


def open_findings(outcome: Outcome, seat: Seat) -> list[Finding]:
    return [finding for finding in outcome.findings if seat.id in finding.seats and not finding.closed]


def finding_entry(finding: Finding, severities: dict[str, str]) -> dict[str, Any]:
    return {
        "id": finding.id,
        "severity": severities[finding.confirmed_severity or finding.claimed_severity],
        "issue": finding.title,
        "path": finding.path,
        "line": finding.line,
        "fix_hint": finding.minimal_fix,
        "resolution": finding.resolution,
        "evidence": finding.evidence,
    }
