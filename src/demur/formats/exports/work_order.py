"""A work order's critique, and the marker that halts its loop."""

import re
from pathlib import Path
from typing import Any

from demur.errors import UsageError
from demur.formats.exports import Export, Target
from demur.formats.exports.verify import blockers
from demur.kernel.resolution import SERIOUS
from demur.records.contract import Contract
from demur.records.finding import Finding
from demur.records.outcome import Outcome, Seat

# The first reason with one of its codes among the blockers is the one given.
_REASONS = {
    "oracle_tamper": ("test_tampering", "oracle_rule", "hardcoded_answer"),
    "oracle_check_error": ("gate_error",),
    "diff_empty": ("empty_change",),
}
_NOT_SEATED = {"no_reviewer", "budget_exhausted", "author_unknown", "review_halted"}
_DEGRADED = {"seat_failed", "coverage_gap", "no_reviewer", "budget_exhausted"}
_SEVERITIES = {"P0": "critical", "P1": "critical", "P2": "concern", "P3": "suggestion"}


def export_work_order(target: Target, outcome: Outcome, contract: Contract | None) -> Export:
    name, reason = _id_of(contract), _halt_reason(outcome)
    seats = [seat for seat in outcome.seats if seat.role == "discover"]
    overall = {"passed": "pass", "failed": "critical"}.get(outcome.status) if outcome.verdict else None
    overall, mode = overall or ("concern" if seats else "not_evaluated"), "fanout" if seats else "none"
    critique = {
        "wo_id": name,
        "overall": overall,
        "blocking": bool(reason),
        "halt_reason": reason,
        "tier": outcome.risk,
        "mode": mode,
        "evaluated": bool(seats),
        "critics": [_critic(seat, outcome.findings) for seat in seats],
        "blockers": blockers(outcome),
        "tree": outcome.pin.tree,
    }
    halt, file = f"{name}.HALT", f"{name}._critique.json"
    # In this order, a crash leaves the loop halted.
    if reason and f'"{reason}"'.encode() not in target.read(halt):
        target.write_json(halt, {"wo_id": name, "reason": reason, "at": f"{target.now:%Y-%m-%dT%H:%M:%SZ}"})
    target.write_json(file, critique)
    if not reason:
        target.remove(halt)
    state = f"critique={overall} tier={outcome.risk} mode={mode} blocking={str(bool(reason)).lower()}"
    return target.report(f"{name} {state} critique_ref={target.path(file)}")


def _id_of(contract: Contract | None) -> str:
    if contract and (found := re.search(r"\bwo-\d+", f"{Path(contract.source).name} {contract.name}".lower())):
        return found[0]
    raise UsageError("This case has no work order.", "Review it with `--contract wo-NN-<slug>.md`.")


def _halt_reason(outcome: Outcome) -> str | None:
    if outcome.verdict == "ACCEPT":
        return None
    codes = {raised.code for raised in outcome.objections if raised.effect != "note"}
    if reason := next((reason for reason, causes in _REASONS.items() if codes.intersection(causes)), None):
        return reason
    if outcome.status == "failed":
        return "critique_critical"
    if outcome.mode != "review" or (codes & _NOT_SEATED and not outcome.seats):
        return "not_evaluated_required"
    return "degraded_high" if outcome.risk == "high" and codes & _DEGRADED else "required_unresolved"


def _critic(seat: Seat, findings: tuple[Finding, ...]) -> dict[str, Any]:
    own = [finding for finding in findings if seat.id in finding.seats and not finding.closed]
    return {
        "id": seat.id,
        "lenses": seat.lenses,
        "model": seat.model,
        "status": seat.status,
        "critical": sum(finding.confirmed_severity in SERIOUS for finding in own),
        "findings": [finding_entry(finding, _SEVERITIES) for finding in own],
    }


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
