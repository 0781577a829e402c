"""A work order's critique, and the marker that halts its loop."""

from pathlib import Path
from typing import Any

from demur.contracts.exports import Export, Target, json_object
from demur.contracts.exports.verify import blockers, finding_entry, open_findings
from demur.contracts.formats import work_order
from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.core.outcome import Outcome, Seat
from demur.core.rules.resolution import SERIOUS

# The first reason with one of its codes among the blockers is the one given.
_REASONS = {
    "oracle_tamper": ("test_tampering", "oracle_rule", "hardcoded_answer"),
    "oracle_check_error": ("gate_error",),
    "diff_empty": ("empty_change",),
}
_ALL_REASONS = (*_REASONS, "critique_critical", "not_evaluated_required", "degraded_high", "required_unresolved")
_NOT_SEATED = {"no_reviewer", "budget_exhausted", "author_unknown", "review_halted"}
_DEGRADED = {"seat_failed", "seat_waiting", "coverage_gap", "no_reviewer", "budget_exhausted"}
_SEVERITIES = {"P0": "critical", "P1": "critical", "P2": "concern", "P3": "suggestion"}


def export_work_order(target: Target, outcome: Outcome, contract: Contract | None) -> Export:
    name, reason = _id_of(contract), _halt_reason(outcome)
    seats = [seat for seat in outcome.seats if seat.role == "discover"]
    overall, mode = _overall(outcome, seats), "fanout" if seats else "none"
    critique = {
        "wo_id": name,
        "overall": overall,
        "blocking": bool(reason),
        "halt_reason": reason,
        "tier": outcome.risk,
        "mode": mode,
        "evaluated": bool(seats),
        "critics": [_critic(outcome, seat) for seat in seats],
        "blockers": blockers(outcome),
        "tree": outcome.pin.tree,
    }
    halt, file = f"{name}.HALT", f"{name}._critique.json"
    # In this order, a crash leaves the loop halted.
    marker = {"wo_id": name, "reason": reason, "at": f"{target.now:%Y-%m-%dT%H:%M:%SZ}"}
    before = json_object(target.read(halt))
    is_ours = not target.path(halt).exists() or (before.keys() == marker.keys() and before["reason"] in _ALL_REASONS)
    if not is_ours:  # someone else halted the loop, for a reason of their own
        target.kept.append(halt)
    elif reason and before.get("reason") != reason:
        target.write_json(halt, marker)
    target.replace_json(file, critique)
    if is_ours and not reason:
        target.remove(halt)
    state = f"critique={overall} tier={outcome.risk} mode={mode} blocking={str(bool(reason)).lower()}"
    return target.report(f"{name} {state} critique_ref={target.path(file)}")


def _id_of(contract: Contract | None) -> str:
    if contract and (found := work_order.ID.search(f"{Path(contract.source).name} {contract.name}")):
        return found[0].lower()
    raise UsageError("This case has no work order.", "Review it with `--contract wo-NN-<slug>.md`.")


def _overall(outcome: Outcome, seats: list[Seat]) -> str:
    if outcome.verdict == "ACCEPT":
        return "pass"
    if outcome.verdict and outcome.status == "failed":
        return "critical"
    return "concern" if seats else "not_evaluated"


def _halt_reason(outcome: Outcome) -> str | None:
    if outcome.verdict == "ACCEPT":
        return None
    codes = {raised.code for raised in outcome.standing}
    for reason, causes in _REASONS.items():
        if codes.intersection(causes):
            return reason
    if outcome.status == "failed":
        return "critique_critical"
    if outcome.mode != "review" or (codes & _NOT_SEATED and not outcome.seats):
        return "not_evaluated_required"
    return "degraded_high" if outcome.risk == "high" and codes & _DEGRADED else "required_unresolved"


def _critic(outcome: Outcome, seat: Seat) -> dict[str, Any]:
    own = open_findings(outcome, seat)
    return {
        "id": seat.id,
        "lenses": seat.lenses,
        "model": seat.model,
        "status": seat.status,
        "critical": sum(finding.confirmed_severity in SERIOUS for finding in own),
        "findings": [finding_entry(finding, _SEVERITIES) for finding in own],
    }
