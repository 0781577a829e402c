"""The Markdown of an engagement's acceptance files, and the marks that set it apart from what people write there."""

import re
from collections.abc import Iterator

from demur.contracts.formats.markdown import unix_lines
from demur.core.contract import CriterionResult
from demur.core.events import Directive, History, Promoted, Ruled, Synced
from demur.core.finding import Finding, SignalKind
from demur.core.outcome import Outcome
from demur.core.record import digest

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
_BLOCK = re.compile(r"^<!-- demur (\w+) -->\n(.*?)^<!-- /demur -->$", re.MULTILINE | re.DOTALL)
_ACTIVE = re.compile(r"[\\`*\[\]<>#|&]|(?<![^\W_])_|_(?![^\W_])|(?:(?<=verdict)|(?<=decision)) ?:", re.IGNORECASE)
# The scripts that read these files search for such words wherever they stand.
_RESERVED = re.compile(
    r"ACCEPT|REJECT|PROCEED|DIRECTED|SUSTAINED|OVERRULED|SIDED WITH|\bSPLIT\b|\bREAL\b|FALSE_POSITIVE|ACKNOWLEDGED"
)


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
    said = f"{finding.basis}: {literal(finding.title + place)}"
    return f"- {literal(finding.id)} ({severity}, {finding.resolution}){mark}: {said}"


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


def literal(text: str) -> str:
    """One line that can be neither Markdown nor a word of the protocol."""
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    lowered = _RESERVED.sub(lambda word: word[0].lower(), line)
    return _ACTIVE.sub(lambda found: "\\" + found[0][-1], lowered)


def block(body: str, key: str | None = None) -> str:
    return f"<!-- demur {key or block_key(body)} -->\n{body}\n<!-- /demur -->\n"


def block_key(*values: object) -> str:
    return digest(*values)[:12]


def keys_in(text: str) -> list[str]:
    return [found[1] for found in _BLOCK.finditer(unix_lines(text))]


def without_blocks(text: str) -> str:
    """With the remaining lines where they were."""
    return _BLOCK.sub(lambda found: "\n" * found[0].count("\n"), unix_lines(text))


def is_untouched(text: str) -> bool:
    """Whether it holds nothing that a person wrote."""
    found = _BLOCK.fullmatch(unix_lines(text).strip())
    return found[1] == block_key(found[2].removesuffix("\n")) if found else not text.strip()
