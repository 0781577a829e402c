"""The detail behind the packet: one objection, finding or seat in full, or the whole report."""

import re
import textwrap
from collections.abc import Iterator

from click import style

from demur.records.contract import CriterionResult
from demur.records.finding import Finding
from demur.records.objection import Objection
from demur.records.outcome import Outcome, Seat
from demur.records.runs import Run
from demur.views.columns import side_by_side
from demur.views.packet import duration, place_of
from demur.views.text import count, inert, one_line, wrapped

_LAST_LINES = 25


def objection_text(outcome: Outcome, raised: Objection, width: int | None = None, action: bool = True) -> str:
    finding = next((finding for finding in outcome.findings if finding.id == raised.id), None)
    blocks = [_summary(outcome, raised), *(_finding(finding) if finding else ())]
    blocks += [side_by_side(raised.before, raised.after, width or 120), _block("", said_once(raised.detail))]
    return wrapped("\n\n".join(filter(None, [*blocks, _block("Next", raised.action * action)])), width)


def said_once(detail: str) -> str:
    """pytest gives a failure's message, and then a traceback whose `E` lines repeat it."""
    lines = detail.split("\n")
    for block in re.findall(r"(?:^E(?: .*)?(?:\n|\Z))+", detail, re.MULTILINE):
        message = [line[1:].strip() for line in block.splitlines()]
        for at, line in enumerate(lines):
            if line == message[0] and [each.strip() for each in lines[at : at + len(message)]] == message:
                del lines[at : at + len(message)]
                break
    return "\n".join(lines)


def finding_text(finding: Finding) -> str:
    """One that raises no objection."""
    state = "mended" if finding.closed else finding.resolution
    title = f"{style(finding.id, bold=True)}  {state}  {one_line(finding.title)}"
    return "\n\n".join(filter(None, [title, *_finding(finding)]))


def excerpt(text: str, line: int, around: int = 5) -> str:
    rows = list(enumerate(inert(text).expandtabs(4).split("\n"), 1))[max(line - around - 1, 0) : line + around]
    return "\n".join(style(f"{'>' * (at == line):>3} {at:4}  {row[:200]}", bold=at == line) for at, row in rows)


def seat_text(seat: Seat) -> str:
    blocks = [_seat_row(seat)]
    for attempt in seat.attempts:
        failure = f"{attempt.failure.code}: {attempt.failure.message}\n" if attempt.failure else ""
        said = attempt.answer or (attempt.failure.excerpt if attempt.failure else "")
        blocks.append(_block(f"{attempt.purpose} by {attempt.reviewer}, {duration(attempt.seconds)}", failure + said))
    return "\n\n".join(filter(None, blocks))


def report_text(outcome: Outcome) -> str:
    """What can be acted on comes first; then coverage, provenance, and what remains uncertain."""
    pin = outcome.pin
    blocking = [f"{_summary(outcome, o)}\n  {one_line(o.action)}" for o in outcome.objections if o.effect != "note"]
    raised = {each.id for each in outcome.objections}
    checks = [
        f"{one_line(check.name)}: `{one_line(check.command)}` "
        + (f"exited {check.exit_code}" if check.by_exit_code else f"{check.passed} passed, {check.failed} failed")
        + (f", {check.skipped} skipped" if check.skipped else "")
        for check in outcome.checks
    ]
    skipped = [
        f"{one_line(file.path)}: not reviewed ({file.not_reviewed})" for file in outcome.files if file.not_reviewed
    ]
    sections = {
        "To act on": blocking or ["Nothing."],
        "Notes": [_summary(outcome, note) for note in outcome.objections if note.effect == "note"],
        "Findings that do not stand": [
            finding_text(f).partition("\n")[0] for f in outcome.findings if f.id not in raised
        ],
        "Criteria": [_criterion(criterion) for criterion in outcome.criteria],
        "Across the seats": [f"{style(s.id, bold=True)}  {s.kind}  {one_line(s.message)}" for s in outcome.signals],
        "Coverage": [f"{count(len(outcome.files), 'file')} changed", *skipped, *checks],
        "Provenance": [
            f"case {one_line(outcome.case)}, base {pin.base[:10]}, head {pin.head[:10]}, tree {pin.tree[:10]}",
            f"tier {outcome.tier} by {one_line(outcome.tier_reason)}; {outcome.risk} risk",
            f"written by {one_line(', '.join(pin.authors)) or 'an author not named'}",
        ],
        "Seats": [_seat_row(seat) for seat in outcome.seats],
        "Uncertain": [one_line(disclosure) for disclosure in outcome.disclosures],
    }
    return "\n\n".join(
        style(title, bold=True) + "\n" + textwrap.indent("\n".join(rows), "  ")
        for title, rows in sections.items()
        if rows
    )


def _summary(outcome: Outcome, raised: Objection) -> str:
    heading = [
        style(raised.id, bold=True),
        raised.code + f" ({raised.ruling})".lower() * bool(raised.ruling),
        style(place_of(outcome, raised), fg="cyan"),
    ]
    return f"{'  '.join(heading)}\n  {one_line(raised.message, 2000)}"


def _criterion(criterion: CriterionResult) -> str:
    shown = (f"\n  {each.kind}{' (judged)' * each.judged}: {one_line(each.text)}" for each in criterion.evidence)
    return f"{style(one_line(criterion.id), bold=True)}  {criterion.status}  {one_line(criterion.text)}{''.join(shown)}"


def _seat_row(seat: Seat) -> str:
    tokens = seat.usage.input_tokens + seat.usage.output_tokens
    spent = [count(tokens, "token")] * bool(tokens) + [f"${seat.usage.cost or 0:.2f}"] * bool(seat.usage.cost)
    cells = [seat.id, seat.backend, ", ".join(seat.lenses) or seat.role, seat.model or seat.family, seat.status]
    return one_line(" | ".join([*cells, duration(seat.seconds), *spent]))


def _finding(finding: Finding) -> Iterator[str]:
    yield _block("Code", finding.quote or "")
    stated = {
        "When": finding.preconditions,
        "Expected": finding.expected,
        "Actual": finding.actual,
        "Impact": finding.impact,
    }
    yield "\n".join(
        f"{style(label.ljust(8), bold=True)}  {one_line(text, 2000)}" for label, text in stated.items() if text
    )
    yield _block("Trace", "\n".join(f"{step.path}:{step.line}  {step.quote}" for step in finding.trace or ()))
    if finding.reproduction and finding.proof:
        for file in finding.reproduction.files:
            yield _block(file.path, file.content)
        yield _block(f"demur ran `{finding.reproduction.command}`", finding.proof.reason)
        yield _run("On the change", finding.proof.head)
        yield _run("With the fix" if finding.proof.flips == "fix" else "On the base", finding.proof.control)
    if opinion := finding.opinion:
        judgement = opinion.judgement
        trace = [f"{step.path}:{step.line}  {step.quote}" for step in judgement.trace or ()]
        title = f"{opinion.seat} ({opinion.family}) says {judgement.resolution}, {judgement.severity or 'no severity'}"
        yield _block(
            title + ("" if opinion.has_evidence else ", without evidence"), "\n".join([judgement.reason, *trace])
        )
    sources = (f"{s.seat} ({s.family}), {s.severity}{', withdrawn' * s.withdrawn}: {s.title}" for s in finding.sources)
    yield _block("Found by", "\n".join(sources))


def _run(title: str, run: Run | None) -> str:
    if not run or run.problem:
        return ""
    ending = "timed out" if run.timed_out else f"exit {run.exit_code}"
    return _block(f"{title}: {ending}", "\n".join(run.output.strip().splitlines()[-_LAST_LINES:]) or "(no output)")


def _block(title: str, text: str) -> str:
    heading = style(one_line(title), bold=True) + "\n" if title else ""
    return heading + textwrap.indent(inert(text).strip("\n"), "  ") if text.strip() else ""
