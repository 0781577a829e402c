"""Apply a person's decisions on a retrospective to the backlog, and write its report, as one transaction."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from demur.core.errors import UsageError
from demur.repo.masking import masked
from demur.views.text import count
from demur.workflows.retro.backlog import Backlog
from demur.workflows.retro.cards import Card, Hypothesis, Proposal, Task
from demur.workflows.retro.draft import RetroDraft, RetroJudgement, inbox_of
from demur.workflows.retro.operations import AddVerdict, Move, Noise, Operation, apply_all
from demur.workflows.retro.text import bullets, claim_line, document, operation_line

_Done = Sequence[tuple[Operation, Card]]
SECTIONS = (
    "Mode",
    "Deliverables since prior report",
    "Hypotheses",
    "Proposals",
    "New tasks",
    "Counter-claims",
    "Notes",
)
NEGATIVE = "(negative) "
STAMP = "%Y-%m-%dT%H-%M-%S.%fZ"
_NEGATIVE_NOTE = re.compile(r"^([-*+]|\d+[.)])?\s*\(negative\)", re.IGNORECASE | re.MULTILINE)
_MARKUP = re.compile(r"[\\`<\[]|_(?=JUDGE)")


def conclude(backlog: Backlog, draft: RetroDraft, judgement: RetroJudgement, mode: str, days: int) -> str:
    """Returns the report's path under `.demur`."""
    if (negative := sum(note.negative for note in judgement.notes)) > len(judgement.claims):
        cause = f"The report is refused: it has {count(negative, 'negative note')} and "
        cause += f"{count(len(judgement.claims), 'counter-claim')} of yours."
        raise UsageError(cause, "Put each to the four questions, under `claims`. Nothing was changed.")
    inbox, known = inbox_of(backlog, days), set(backlog.cards)
    cards = apply_all(backlog, judgement.operations)
    if moved := [card.id for card in cards if draft.keys.get(card.id, card.key) != card.key]:
        remedy = "Start again from `demur retro --audit`. Nothing was changed."
        raise UsageError(f"{moved[0]} is no longer the card that the draft spoke of.", remedy)
    done = list(zip(judgement.operations, cards, strict=True))
    proposals = [_proposal_line(backlog, each, card) for each, card in done if isinstance(card, Proposal)]
    if undecided := [id for id in inbox.ids if backlog.cards[id].state == "open"]:
        proposals.append(f"still open: {', '.join(undecided)}")
    entries = {
        "Mode": [mode],
        "Deliverables since prior report": draft.deliverables,
        "Hypotheses": [operation_line(each) for each, card in done if isinstance(card, Hypothesis)],
        "Proposals": proposals,
        "New tasks": [_new_task(backlog, task) for task in backlog.of(Task) if task.id not in known],
        "Counter-claims": [
            *(f"auditor: {claim_line(claim)}" for claim in draft.claims),
            *(f"{backlog.by}: {claim_line(claim)}" for claim in judgement.claims),
        ],
        "Notes": [
            *backlog.renumbered,
            *draft.notes,
            *draft.disagreement(inbox),
            *_overrides(backlog, draft, done),
            *(operation_line(each) for each, card in done if isinstance(each, Move) and isinstance(card, Task)),
            *(NEGATIVE + note.text if note.negative else note.text for note in judgement.notes),
        ],
    }
    report, name = report_text(backlog.at, inbox.line, masked(entries)), f"retro/{backlog.at:{STAMP}}-report.md"
    check_report(report)
    backlog.commit({name: report.encode()})
    return name


def _proposal_line(backlog: Backlog, operation: Operation, card: Proposal) -> str:
    """With the proposal's id, however the operation named it, and its tasks."""
    line = operation_line(operation)
    if isinstance(operation, Noise):
        return line
    if card.id not in line:
        line = f"{card.id} {line}"
    return line + "".join(f" (→ {backlog.id_of(task)})" for task in card.tasks)


def _new_task(backlog: Backlog, task: Task) -> str:
    origin = f" (from {backlog.id_of(task.source)})" if task.source else ""
    return f"{task.id} {task.title}{origin}"


def _overrides(backlog: Backlog, draft: RetroDraft, done: _Done) -> Iterator[str]:
    given = {card.id: f"{each.verdict} ({each.recommendation})" for each, card in done if isinstance(each, AddVerdict)}
    given |= {card.id: card.state for card in backlog.of(Proposal)}
    drafted = {each.id: f"{each.verdict} ({each.recommendation})" for each in draft.hypotheses}
    drafted |= {each.id: each.to for each in draft.proposals}
    for id, advice in drafted.items():
        if (outcome := given.get(id, "no verdict")) != advice:
            yield f"Override: the draft had {advice} for {id}, and the judgement has {outcome}."
    filed = {card.subject for _, card in done if isinstance(card, Proposal)}
    yield from (f"Override: {each.id} was drafted, and not filed." for each in draft.drafted if each.id not in filed)


def report_text(at: datetime, inbox_line: str, entries: Mapping[str, Iterable[str]]) -> str:
    """Escaped, so that no card can open a link, a tag or a marker in a rendered report."""
    sections = {title: _MARKUP.sub(r"\\\g<0>", bullets(entries[title])) for title in SECTIONS}
    sections["Proposals"] = f"{inbox_line}\n\n{sections['Proposals']}"
    return f"BEGIN_JUDGE\n\n{document('Judge report', at, sections)}\n\nEND_JUDGE\n"


def check_report(text: str) -> None:
    if fault := _fault(text):
        raise UsageError(f"The report is refused: {fault}.", "docs/retro.md gives its rules. Nothing was changed.")


def _fault(text: str) -> str | None:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if [line for line in lines if line in ("BEGIN_JUDGE", "END_JUDGE")] != ["BEGIN_JUDGE", "END_JUDGE"]:
        return "it does not lie between one BEGIN_JUDGE and one END_JUDGE"
    inside = "\n".join(lines[lines.index("BEGIN_JUDGE") : lines.index("END_JUDGE")])
    _, *parts = re.split(r"(?m)^## +(.*)\n?", inside)
    titles, bodies = parts[::2], parts[1::2]
    if [title.lower() for title in titles] != [title.lower() for title in SECTIONS]:
        return f"its sections must be, in order: {', '.join(SECTIONS)}"
    sections = dict(zip(SECTIONS, map(str.strip, bodies), strict=True))
    if empty := [title for title, body in sections.items() if not body]:
        return f"{empty[0]} is empty, and must then say (none)"
    if not re.match(r"inbox: \d+ open", sections["Proposals"]):
        return "Proposals does not open with the `inbox:` line"
    if _NEGATIVE_NOTE.search(sections["Notes"]) and sections["Counter-claims"].lower() == "(none)":
        return "it has negative notes and no counter-claims"
    return None
