"""The files that the acceptance phase adds to an engagement's folder."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

from demur.change.git import decode
from demur.formats.exports import Export, Target
from demur.formats.exports.blocks import block, is_untouched, key_of, keys_in, literal
from demur.formats.exports.work_order import finding_entry
from demur.kernel.resolution import SERIOUS
from demur.records.contract import CriterionResult
from demur.records.events import Directive, History, Promoted, Ruled, Synced
from demur.records.finding import Finding, SignalKind
from demur.records.outcome import Outcome, Seat

DECISIONS: dict[Directive, str] = {
    "proceed": "PROCEED_TO_VERDICT",
    "reject": "REJECT_NOW",
    "directed": "DIRECTED_VERDICT",
}
_SEVERITIES = {"P0": "critical", "P1": "major", "P2": "warning", "P3": "minor"}
_SIGNALS: dict[SignalKind, str] = {
    "convergent": "Convergent findings",
    "disagreement": "Cross-family disagreements",
    "naive_catch": "Naive-layer catches",
    "too_clean": "Suspicious_too_clean flags",
}


def export_engagement(target: Target, outcome: Outcome, history: History) -> Export:
    ruled = last_ruling(history, outcome.pin.patch)
    _replace(target, "consilium-summary.md", "\n".join(_summary(outcome)) if outcome.seats else None)
    _replace(target, "human-directive.md", "\n".join(_directive(ruled)) if ruled else None)
    for seat in outcome.seats:
        _write_seat(target, outcome, seat)
    for note in _scope_notes(history):
        if key_of(note) not in keys_in(decode(target.read("scope-sync.md"))):
            target.append("scope-sync.md", block(note))
    _log(target, outcome, ruled)
    target.write("iteration", f"{outcome.round}\n".encode())
    return target.report(f"round {outcome.round}: {outcome.verdict or 'no verdict yet'}")


def last_ruling(history: History, patch: str) -> Ruled | None:
    return next((event for event in reversed(history) if isinstance(event, Ruled) and event.patch == patch), None)


def _log(target: Target, outcome: Outcome, ruled: Ruled | None) -> None:
    log = decode(target.read("acceptance-log.md"))
    last = re.findall(r"^[#*_ ]*verdict[*_ ]*:[*_ ]*(.*?)[*_\s]*$", log, re.IGNORECASE | re.MULTILINE)[-1:]
    if outcome.verdict:
        body = "\n".join(_entry(outcome, ruled))
    elif "".join(last).upper().startswith("ACCEPT"):
        # Nothing is taken out of the log, and its last word may not be an acceptance that has lapsed.
        body = "### Verdict: REJECT\n\nvalidation incomplete: this round has no verdict yet"
    else:
        return
    key, heading = key_of(outcome.round, body), f"## Iteration {outcome.round} — {target.now:%Y-%m-%d %H:%M}"
    if (keys_in(log)[-1:], last) != ([key], [outcome.verdict]):
        target.append("acceptance-log.md", block(f"{heading}\n\n{body}\n", key))


def _replace(target: Target, name: str, body: str | None) -> None:
    if not is_untouched(decode(target.read(name))):
        target.kept.append(name)
    elif body:
        target.write(name, block(body).encode())
    else:
        target.remove(name)


def _aggregate(outcome: Outcome) -> str:
    if outcome.verdict == "ACCEPT":
        return "satisfied"
    return "rework_required" if outcome.status == "failed" else "director_review_required"


def _summary(outcome: Outcome) -> Iterator[str]:
    findings = [finding for finding in outcome.findings if not finding.closed]
    yield f"# Consilium summary: tier {outcome.tier}, iteration {outcome.round}\n"
    yield f"Aggregate verdict: {_aggregate(outcome)}\n"
    yield "## Reviewers\n\n| Seat | Role | Family | Model | Status | Findings |\n|---|---|---|---|---|---|"
    for seat in outcome.seats:
        found = str(sum(seat.id in finding.seats for finding in findings))
        yield _row(seat.id, seat.role, seat.family, seat.model or "", seat.status, found)
    yield "\n## Findings\n"
    yield from [_finding(finding) for finding in findings] or ["None."]
    for kind, title in {**_SIGNALS, "near_miss": "Similarity matrix"}.items():
        yield f"\n## {title}\n"
        yield from [f"- {one.id}: {literal(one.message)}" for one in outcome.signals if one.kind == kind] or ["None."]
    confirmed = sum(finding.resolution == "confirmed" for finding in findings)
    yield f"\n## Statistics\n\n- Seats: {len(outcome.seats)}\n- Findings: {len(findings)}, {confirmed} confirmed\n"


def _finding(finding: Finding) -> str:
    severity = _SEVERITIES[finding.confirmed_severity or finding.claimed_severity]
    place = f" ({finding.path}:{finding.line})" if finding.path else ""
    label = f"{literal(finding.id)} ({severity}, {finding.resolution}){' [CONVERGENT]' * finding.convergent}"
    return f"- {label}: {literal(finding.title + place)}"


def _directive(ruled: Ruled) -> Iterator[str]:
    yield f"# Human directive\n\nDecision: {DECISIONS[ruled.directive]}\n\nBy: {literal(ruled.by)}\n"
    if ruled.reason:
        yield f"{'Reasons' if ruled.directive == 'reject' else 'Note'}: {literal(ruled.reason)}\n"
    yield from (f"- {literal(ruling.id)}: {ruling.marker}" for ruling in ruled.rulings)


def _write_seat(target: Target, outcome: Outcome, seat: Seat) -> None:
    """Named after the time of its call, so that a repeat writes the same files."""
    own = [finding for finding in outcome.findings if seat.id in finding.seats and not finding.closed]
    started = datetime.fromtimestamp(seat.attempts[0].started if seat.attempts else 0, UTC)
    serious = any(finding.confirmed_severity in SERIOUS for finding in own) and outcome.status == "failed"
    satisfied = "satisfied" if outcome.verdict == "ACCEPT" else "director_review_required"
    result = {
        "role": seat.id,
        "iteration": outcome.round,
        "family": seat.family,
        "model": seat.model,
        "lenses": seat.lenses,
        "status": seat.status,
        "verdict": "rework_required" if serious else satisfied,
        "findings": [finding_entry(finding, _SEVERITIES) for finding in own],
    }
    name, time = f"validation-outputs/{seat.id}-iter-{outcome.round}", f"{started:%Y%m%dT%H%M%SZ}.json"
    target.write_json(f"{name}-{time}", result)
    if any(attempt.purpose == "pass 2" for attempt in seat.attempts):
        blind = [one for one in own if any((s.seat, s.pass_number) == (seat.id, 1) for s in one.sources)]
        first = {key: result[key] for key in ("role", "iteration", "family", "model", "lenses")}
        first["findings"] = [finding_entry(finding, _SEVERITIES) for finding in blind]
        target.write_json(f"{name}-preliminary-{time}", first)


def _scope_notes(history: History) -> Iterator[str]:
    for event in history:
        if isinstance(event, Synced):
            said = f"- Q: {literal(event.question)}\n- A: {literal(event.answer)}\n- Signed: {literal(event.by)}"
            yield f"## Scope sync\n\n{said}\n- Criteria locked at {event.hash[:12]}\n"
        elif isinstance(event, Promoted):
            effects = f"- New acceptance: {event.new}-tier\n- Iteration budget revised: +1 round"
            yield f"## Auto-promote {event.old} → {event.new}\n\n- Trigger: {literal(event.trigger)}\n{effects}\n"
        elif isinstance(event, Ruled):
            for ruling in event.rulings:
                if ruling.code == "dangerous_operation":
                    said = f"- {ruling.marker} by {literal(event.by)}: {literal(event.reason)}"
                    yield f"## Dangerous operation {ruling.id}\n\n{said}\n"


def _entry(outcome: Outcome, ruled: Ruled | None) -> Iterator[str]:
    if ruled:
        yield f"### Human directive received\n\n- Decision: {DECISIONS[ruled.directive]} (human-directive.md)\n"
    paperwork = [raised for raised in outcome.objections if raised.code == "paperwork"]
    yield "### Mechanical pre-check\n"
    yield from [f"- {literal(one.message)} ({one.ruling or 'open'})" for one in paperwork] or ["- No objection."]
    if outcome.tier != "S" and not (ruled and ruled.directive == "reject"):
        yield "\n### Adversary findings adjudication"
        for kind, title in _SIGNALS.items():
            signals = [signal for signal in outcome.signals if signal.kind == kind]
            yield f"\n**{title}**\n"
            lines = [f"- {one.id}: {literal(one.message)} — {one.ruling or 'not ruled'}" for one in signals]
            yield from lines or ["None."]
    yield "\n### Criteria trace\n\n| # | Criterion | Status | Evidence path | Verified by |\n|---|---|---|---|---|"
    yield from map(_traced, outcome.criteria)
    yield f"\n### Verdict: {outcome.verdict}\n"
    if outcome.verdict == "ACCEPT":
        yield f"Nothing stands against tree {outcome.pin.tree[:12]}."
        return
    yield "validation incomplete:\n" if outcome.status == "incomplete" else "Blocking items:\n"
    for number, raised in enumerate((one for one in outcome.objections if one.effect != "note"), 1):
        yield f"{number}. {literal(f'{raised.id}: {raised.message}')} — Action: {literal(raised.action)}"


def _traced(criterion: CriterionResult) -> str:
    held = [shown for shown in criterion.evidence if shown.holds]
    paths = ", ".join(shown.text.partition("::")[0] for shown in held if shown.kind in ("test", "file"))
    how = "; ".join(f"{shown.kind} {shown.text}{' (judged)' * shown.judged}" for shown in held)
    return _row(criterion.id, criterion.text, "✓" if criterion.status == "pass" else "✗", paths, how)


def _row(*cells: str) -> str:
    return f"| {' | '.join(map(literal, cells))} |"
