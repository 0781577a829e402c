"""The Markdown of an engagement's acceptance files, line by line."""

from collections.abc import Iterator

from demur.contracts.exports.blocks import literal
from demur.core.contract import CriterionResult
from demur.core.events import Directive, History, Promoted, Ruled, Synced
from demur.core.finding import Finding, SignalKind
from demur.core.outcome import Outcome

DECISIONS: dict[Directive, str] = {
    "proceed": "PROCEED_TO_VERDICT",
    "reject": "REJECT_NOW",
    "directed": "DIRECTED_VERDICT",
}
SEVERITIES = {"P0": "critical", "P1": "major", "P2": "warning", "P3": "minor"}
_SIGNALS: dict[SignalKind, str] = {
    "convergent": "Convergent findings",
    "disagreement": "Cross-family disagreements",
    "naive_catch": "Naive-layer catches",
    "too_clean": "Suspicious_too_clean flags",
}


def _aggregate(outcome: Outcome) -> str:
    if outcome.verdict == "ACCEPT":
        return "satisfied"
    return "rework_required" if outcome.status == "failed" else "director_review_required"


def summary(outcome: Outcome) -> Iterator[str]:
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
    severity = SEVERITIES[finding.confirmed_severity or finding.claimed_severity]
    place = f" ({finding.path}:{finding.line})" if finding.path else ""
    mark = " [CONVERGENT]" if finding.convergent else ""
    return f"- {literal(finding.id)} ({severity}, {finding.resolution}){mark}: {literal(finding.title + place)}"


def directive(ruled: Ruled) -> Iterator[str]:
    yield f"# Human directive\n\nDecision: {DECISIONS[ruled.directive]}\n\nBy: {literal(ruled.by)}\n"
    if ruled.reason:
        yield f"{'Reasons' if ruled.directive == 'reject' else 'Note'}: {literal(ruled.reason)}\n"
    yield from (f"- {literal(ruling.id)}: {ruling.marker}" for ruling in ruled.rulings)


def scope_notes(history: History) -> Iterator[str]:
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


def log_entry(outcome: Outcome, ruled: Ruled | None) -> Iterator[str]:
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
    for number, raised in enumerate(outcome.standing, 1):
        yield f"{number}. {literal(f'{raised.id}: {raised.message}')} — Action: {literal(raised.action)}"


def _traced(criterion: CriterionResult) -> str:
    held = [shown for shown in criterion.evidence if shown.holds]
    paths = ", ".join(shown.text.partition("::")[0] for shown in held if shown.kind in ("test", "file"))
    how = "; ".join(f"{shown.kind} {shown.text}{' (judged)' if shown.judged else ''}" for shown in held)
    return _row(criterion.id, criterion.text, "✓" if criterion.status == "pass" else "✗", paths, how)


def _row(*cells: str) -> str:
    return f"| {' | '.join(map(literal, cells))} |"
