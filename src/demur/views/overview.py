"""The whole report as text: what can be acted on, then coverage, provenance, and what remains uncertain."""

import textwrap

from click import style

from demur.core.contract import CriterionResult
from demur.core.outcome import Outcome
from demur.core.runs import CheckSummary
from demur.views.detail import finding_title, seat_row, summary_of
from demur.views.text import count, one_line


def report_text(outcome: Outcome) -> str:
    pin, raised = outcome.pin, {each.id for each in outcome.objections}
    blocking = [f"{summary_of(outcome, o)}\n  {one_line(o.action)}" for o in outcome.objections if o.effect != "note"]
    skipped = [f"{one_line(f.path)}: not reviewed ({f.not_reviewed})" for f in outcome.files if f.not_reviewed]
    sections = {
        "To act on": blocking or ["Nothing."],
        "Notes": [summary_of(outcome, note) for note in outcome.objections if note.effect == "note"],
        "Findings that do not stand": [finding_title(each) for each in outcome.findings if each.id not in raised],
        "Criteria": [_criterion(criterion) for criterion in outcome.criteria],
        "Across the seats": [f"{style(s.id, bold=True)}  {s.kind}  {one_line(s.message)}" for s in outcome.signals],
        "Coverage": [f"{count(len(outcome.files), 'file')} changed", *skipped, *map(_check, outcome.checks)],
        "Provenance": [
            f"case {one_line(outcome.case)}, base {pin.base[:10]}, head {pin.head[:10]}, tree {pin.tree[:10]}",
            f"tier {outcome.tier} by {one_line(outcome.tier_reason)}; {outcome.risk} risk",
            f"written by {one_line(', '.join(pin.authors)) or 'an author not named'}",
        ],
        "Seats": [seat_row(seat) for seat in outcome.seats],
        "Uncertain": [one_line(disclosure) for disclosure in outcome.disclosures],
    }
    return "\n\n".join(
        style(title, bold=True) + "\n" + textwrap.indent("\n".join(rows), "  ")
        for title, rows in sections.items()
        if rows
    )


def _check(check: CheckSummary) -> str:
    result = f"exited {check.exit_code}" if check.by_exit_code else f"{check.passed} passed, {check.failed} failed"
    skipped = f", {check.skipped} skipped" if check.skipped else ""
    return f"{one_line(check.name)}: `{one_line(check.command)}` {result}{skipped}"


def _criterion(criterion: CriterionResult) -> str:
    lines = [f"{style(one_line(criterion.id), bold=True)}  {criterion.status}  {one_line(criterion.text)}"]
    for each in criterion.evidence:
        kind = f"{each.kind} (judged)" if each.judged else each.kind
        lines.append(f"  {kind}: {one_line(each.text)}")
    return "\n".join(lines)
