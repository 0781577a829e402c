"""An outcome in full, as text: the whole report, or one objection, finding or seat."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from click import style

from demur.core.calls import ToolUse
from demur.core.contract import CriterionResult
from demur.core.finding import Finding, Source
from demur.core.objection import Objection
from demur.core.outcome import Outcome, Seat
from demur.core.report import Citation
from demur.core.runs import CheckSummary, Run
from demur.views.edits import edits_between, edits_text
from demur.views.packet import place_of
from demur.views.text import count, duration, inert, one_line, wrapped

_LINES_OF_A_RUN, _LINES_OF_A_FAILURE, _LINES_AROUND = 25, 6, 5
_MOST_NAMED = 3


def report_text(outcome: Outcome) -> str:
    """What can be acted on, then coverage, provenance, and what remains uncertain."""
    pin, raised = outcome.pin, {each.id for each in outcome.objections}
    blocking = [f"{_summary(outcome, o)}\n  {one_line(o.action)}" for o in outcome.standing]
    skipped = [f"{one_line(f.path)}: not reviewed ({f.not_reviewed})" for f in outcome.files if f.not_reviewed]
    sections = {
        "To act on": blocking or ["Nothing."],
        "Notes": [_summary(outcome, note) for note in outcome.objections if note.effect == "note"],
        "Findings that do not stand": [_finding_title(each) for each in outcome.findings if each.id not in raised],
        "Criteria": [_criterion(criterion) for criterion in outcome.criteria],
        "Across the seats": [f"{style(s.id, bold=True)}  {s.kind}  {one_line(s.message)}" for s in outcome.signals],
        "Coverage": [
            f"{count(len(outcome.files), 'file')} changed",
            *skipped,
            *map(_check, outcome.checks),
            *filter(None, [outcome.lines_ran]),
        ],
        "Provenance": [
            f"case {one_line(outcome.case)}, base {pin.base[:10]}, head {pin.head[:10]}, tree {pin.tree[:10]}",
            f"tier {outcome.tier} by {one_line(outcome.tier_reason)}; {outcome.risk} risk",
            f"written by {one_line(', '.join(pin.authors)) or 'an author not named'}",
        ],
        "Seats": [_seat_row(seat) for seat in outcome.seats],
        "Uncertain": [one_line(disclosure) for disclosure in outcome.disclosures],
    }
    return "\n\n".join(_section(title, "\n".join(rows)) for title, rows in sections.items() if rows)


def objection_text(outcome: Outcome, raised: Objection, width: int | None = None, action: bool = True) -> str:
    finding = next((finding for finding in outcome.findings if finding.id == raised.id), None)
    blocks = [_summary(outcome, raised), *(_finding(finding) if finding else ())]
    if raised.before != raised.after:
        edits = edits_between(raised.before, raised.after)
        blocks += [edits_text(edits, width), _block("", _start_of(raised.detail))]
    else:
        blocks += [_block("", _start_of(raised.before)), _block("", said_once(raised.detail))]
    if action:
        blocks.append(_block("Next", raised.action))
    return wrapped("\n\n".join(filter(None, blocks)), width)


def changed_tests_text(outcome: Outcome, changes: Sequence[Objection], width: int | None) -> str:
    """Several at once, so that an edit which many tests share is read only once."""
    edited = [raised for raised in changes if raised.before != raised.after and raised.after]
    edits = (
        edit
        for raised in edited
        for edit in edits_between(raised.before, raised.after, f"{one_line(raised.id)}  {place_of(outcome, raised)}")
    )
    removed = [_summary(outcome, raised) for raised in changes if raised.before and not raised.after]
    others = [objection_text(outcome, raised, width, False) for raised in changes if raised.before == raised.after]
    named = [_summary(outcome, raised) for raised in edited[:_MOST_NAMED]]
    named += [f"and {len(edited) - _MOST_NAMED:,} more"] if len(edited) > _MOST_NAMED else []
    blocks = [*others, "\n".join(removed), "\n".join(named), edits_text(edits, width)]
    return wrapped("\n\n".join(filter(None, blocks)), width)


def _start_of(text: str) -> str:
    lines = [line for line in text.splitlines() if line.strip()]
    if rest := lines[_LINES_OF_A_FAILURE:]:
        lines[_LINES_OF_A_FAILURE:] = [f"… {count(len(rest), 'more line')} with --json"]
    return "\n".join(lines)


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
    """For a finding that raises no objection."""
    return "\n\n".join(filter(None, [_finding_title(finding), *_finding(finding)]))


def _finding_title(finding: Finding) -> str:
    state = "mended" if finding.closed else finding.resolution
    return f"{style(finding.id, bold=True)}  {state}  {finding.basis}: {one_line(finding.title)}"


def excerpt(text: str, line: int) -> str:
    numbered = enumerate(inert(text).expandtabs(4).split("\n"), 1)
    rows = ((at, row) for at, row in numbered if abs(at - line) <= _LINES_AROUND)
    return "\n".join(style(f"{'>' if at == line else '':>3} {at:4}  {row[:200]}", bold=at == line) for at, row in rows)


def seat_text(seat: Seat) -> str:
    blocks = [_seat_row(seat)]
    for attempt in seat.attempts:
        failure = f"{attempt.failure.code}: {attempt.failure.message}\n" if attempt.failure else ""
        said = attempt.answer or (attempt.failure.excerpt if attempt.failure else "")
        blocks.append(_block(f"{attempt.purpose} by {attempt.reviewer}, {duration(attempt.seconds)}", failure + said))
        blocks += (_block(f"It ran, in {duration(use.seconds)}", _use_text(use)) for use in attempt.uses)
    return "\n\n".join(filter(None, blocks))


def _use_text(use: ToolUse) -> str:
    files = (f"{file.path}:\n{textwrap.indent(file.content.rstrip(), '  ')}" for file in use.trial.files)
    edits = (f"{step.path}: {step.old!r} becomes {step.new!r}" for step in use.trial.fix or ())
    return "\n".join([*files, *edits, f"$ {use.trial.command}", use.result])


def _summary(outcome: Outcome, raised: Objection) -> str:
    code = f"{raised.code} ({raised.ruled_as})" if raised.ruling else raised.code
    heading = [style(one_line(raised.id), bold=True), code, style(place_of(outcome, raised), fg="cyan")]
    return f"{'  '.join(heading)}\n  {one_line(raised.message, 2000)}"


def _seat_row(seat: Seat) -> str:
    role, model = ", ".join(seat.lenses) or seat.role, seat.model or seat.family
    cells = [seat.id, seat.backend, role, model, seat.status, duration(seat.seconds)]
    if tokens := seat.usage.input_tokens + seat.usage.output_tokens:
        cells.append(count(tokens, "token"))
    if seat.usage.cost:
        cells.append(f"${seat.usage.cost:.2f}")
    return one_line(" | ".join(cells))


def _finding(finding: Finding) -> Iterator[str]:
    yield _block("Code", finding.quote or "")
    stated = {
        "When": finding.preconditions,
        "Expected": finding.expected,
        "Claimed" if finding.basis == "only claimed" else "Actual": finding.actual,
        "Impact": finding.impact,
    }
    yield "\n".join(
        f"{style(label.ljust(8), bold=True)}  {one_line(text, 2000)}" for label, text in stated.items() if text
    )
    yield _block("Trace", _trace(finding.trace))
    if finding.reproduction and finding.proof:
        for file in finding.reproduction.files:
            yield _block(file.path, file.content)
        yield _block(f"demur ran `{finding.reproduction.command}`", finding.proof.reason)
        yield _run("On the change", finding.proof.head)
        yield _run(finding.proof.control_name, finding.proof.control)
    if opinion := finding.opinion:
        judgement = opinion.judgement
        title = f"{opinion.seat} ({opinion.family}) says {judgement.resolution}, {judgement.severity or 'no severity'}"
        if not opinion.has_evidence:
            title += ", without evidence"
        yield _block(title, f"{judgement.reason}\n{_trace(judgement.trace)}")
    yield _block("Found by", "\n".join(map(_source, finding.sources)))


def _source(source: Source) -> str:
    severity = f"{source.severity}, withdrawn" if source.withdrawn or source.retracted else source.severity
    return f"{source.seat} ({source.family}), {severity}: {source.title}"


def _trace(steps: Sequence[Citation] | None) -> str:
    return "\n".join(f"{step.path}:{step.line}  {step.quote}" for step in steps or ())


def _run(title: str, run: Run | None) -> str:
    if not run or run.problem:
        return ""
    return _block(
        f"{title}: {run.ending}", "\n".join(run.output.strip().splitlines()[-_LINES_OF_A_RUN:]) or "(no output)"
    )


def _block(title: str, text: str) -> str:
    """A section of untrusted text. Empty if the text is."""
    return _section(title, inert(text).strip("\n")) if text.strip() else ""


def _section(title: str, styled: str) -> str:
    heading = style(one_line(title), bold=True) + "\n" if title else ""
    return heading + textwrap.indent(styled, "  ")


def _check(check: CheckSummary) -> str:
    result = f"exited {check.exit_code}" if check.by_exit_code else f"{check.passed} passed, {check.failed} failed"
    result = "did not run to its end" if check.exit_code is None else result
    skipped = f", {check.skipped} skipped" if check.skipped else ""
    return f"{one_line(check.name)}: `{one_line(check.command)}` {result}{skipped}"


def _criterion(criterion: CriterionResult) -> str:
    status = criterion.status.replace("_", " ")
    lines = [f"{style(one_line(criterion.id), bold=True)}  {status}  {one_line(criterion.text)}"]
    for each in criterion.evidence:
        kind = f"{each.kind} (judged)" if each.judged else each.kind
        lines.append(f"  {kind}: {one_line(each.text)}")
    return "\n".join(lines)
