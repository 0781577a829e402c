"""Objections and findings, as several exports give them."""

from typing import Any

from demur.core.finding import Finding
from demur.core.outcome import Outcome, Seat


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
