"""Cards, drafts and reports as text, and the rules by which a report is refused."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from demur.errors import UsageError
from demur.retro.backlog import Backlog
from demur.retro.cards import Card, Proposal
from demur.retro.draft import QUESTIONS, Claim, Draft
from demur.retro.operations import AddTask, AddVerdict, Link, Move, Noise, Operation
from demur.views.text import count, one_line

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
_MARKUP = re.compile(r"[\\`<\[]|_(?=JUDGE)")


def card_line(backlog: Backlog, card: Card, width: int | None = None) -> str:
    facts = [f"{(backlog.at - card.created).days}d"]
    if isinstance(card, Proposal):
        facts += [count(len(card.votes), "vote")] * bool(card.votes) + ["cost cited"] * bool(card.cost)
        facts += [f"→ {backlog.id_of(task)}" for task in card.tasks]
    lead, tail = f"{card.id:9} {card.state:9} ", one_line(", ".join(facts))
    return f"{lead}{one_line(card.summary, max((width or 300) - len(lead + tail) - 4, 30))}  ({tail})"


def claim_line(claim: Claim) -> str:
    answers = ", ".join(f"{name.replace('_', ' ')}: {'yes' if getattr(claim, name) else 'no'}" for name in QUESTIONS)
    return f'"{claim.claim}" → {claim.fate} ({answers}) {claim.reason}'


def operation_line(operation: Operation) -> str:
    match operation:
        case AddVerdict(id, verdict, recommendation, evidence):
            return f"{id} verdict {verdict} ({recommendation}): {evidence}"
        case Move(id, to, reason):
            return f"{id} → {to}" + f": {reason}" * bool(reason)
        case Noise(ids, to, reason):
            return f"noise → {to}: {reason} ({', '.join(ids)})"
        case Link(id, task):
            return f"link {id} to {task}"
        case AddTask(title):
            return f"new task: {title}"
    return f"file {operation.category}:{operation.target}: {operation.description}"


def draft_text(draft: Draft) -> str:
    decisions = (f"{each.id} → {each.to}: {each.reason}" for each in draft.proposals)
    noise = [f"noise, to decide as one batch: {', '.join(draft.inbox.noise)}"] * bool(draft.inbox.noise)
    sections = {
        SECTIONS[1]: _items(draft.deliverables),
        "Hypotheses": _items(map(operation_line, draft.hypotheses)),
        "Proposals": f"{draft.inbox.line}\n\n{_items([*decisions, *noise])}",
        "Counter-claims": _items(map(claim_line, draft.claims)),
        "Proposed mutations": _items(map(operation_line, draft.mutations)),
        "Notes": _items(draft.notes),
    }
    return _document("Draft", draft.at, sections)


def report_text(at: datetime, inbox_line: str, entries: Mapping[str, Iterable[str]]) -> str:
    """Escaped, so that no card can open a link, a tag or a marker in a rendered report."""
    sections = {title: _MARKUP.sub(r"\\\g<0>", _items(entries[title])) for title in SECTIONS}
    sections["Proposals"] = f"{inbox_line}\n\n{sections['Proposals']}"
    return f"BEGIN_JUDGE\n\n{_document('Judge report', at, sections)}\n\nEND_JUDGE\n"


def check_report(text: str) -> None:
    if fault := next(_faults(text), None):
        raise UsageError(f"The report is refused: {fault}.", "docs/retro.md gives its rules. Nothing was changed.")


def _faults(text: str) -> Iterator[str]:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if [line for line in lines if line in ("BEGIN_JUDGE", "END_JUDGE")] != ["BEGIN_JUDGE", "END_JUDGE"]:
        yield "it does not lie between one BEGIN_JUDGE and one END_JUDGE"
    _, *parts = re.split(r"(?m)^## +(.*)\n?", "\n".join(lines[lines.index("BEGIN_JUDGE") : lines.index("END_JUDGE")]))
    if [title.lower() for title in parts[::2]] != [title.lower() for title in SECTIONS]:
        yield f"its sections must be, in order: {', '.join(SECTIONS)}"
    sections = dict(zip(SECTIONS, map(str.strip, parts[1::2]), strict=True))
    yield from (f"{title} is empty, and must then say (none)" for title, body in sections.items() if not body)
    if not re.match(r"inbox: \d+ open", sections["Proposals"]):
        yield "Proposals does not open with the `inbox:` line"
    if f"\n- {NEGATIVE}" in f"\n{sections['Notes']}" and sections["Counter-claims"] == "(none)":
        yield "it has negative notes and no counter-claims"


def _items(lines: Iterable[str]) -> str:
    return "\n".join(f"- {one_line(line, len(line))}" for line in lines) or "(none)"


def _document(title: str, at: datetime, sections: Mapping[str, str]) -> str:
    body = (f"## {name}\n\n{text}" for name, text in sections.items())
    return "\n\n".join([f"# {title}, {at:%Y-%m-%d %H:%M} UTC", *body])
