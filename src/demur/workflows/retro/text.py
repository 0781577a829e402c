"""Cards, claims, operations and drafts as text."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from demur.views.text import count, one_line
from demur.workflows.retro.backlog import Backlog
from demur.workflows.retro.cards import Card, Proposal
from demur.workflows.retro.draft import QUESTIONS, CounterClaim, RetroDraft
from demur.workflows.retro.operations import AddTask, AddVerdict, Link, Move, Noise, Operation


def card_line(backlog: Backlog, card: Card, width: int | None = None) -> str:
    facts = [f"{(backlog.at - card.created).days}d"]
    if isinstance(card, Proposal):
        if card.votes:
            facts.append(count(len(card.votes), "vote"))
        if card.cost:
            facts.append("cost cited")
        facts += [f"→ {backlog.id_of(task)}" for task in card.tasks]
    lead, tail = f"{card.id:9} {card.state:9} ", one_line(", ".join(facts))
    return f"{lead}{one_line(card.summary, max((width or 300) - len(lead + tail) - 4, 30))}  ({tail})"


def claim_line(claim: CounterClaim) -> str:
    answers = ", ".join(f"{name.replace('_', ' ')}: {'yes' if getattr(claim, name) else 'no'}" for name in QUESTIONS)
    return f'"{claim.claim}" → {claim.result} ({answers}) {claim.reason}'


def operation_line(operation: Operation) -> str:
    match operation:
        case AddVerdict(id, verdict, recommendation, evidence):
            return f"{id} verdict {verdict} ({recommendation}): {evidence}"
        case Move(id, to, reason):
            return f"{id} → {to}: {reason}" if reason else f"{id} → {to}"
        case Noise(ids, to, reason):
            return f"noise → {to}: {reason} ({', '.join(ids)})"
        case Link(id, task):
            return f"link {id} to {task}"
        case AddTask(title):
            return f"new task: {title}"
    return f"file {operation.category}:{operation.target}: {operation.description}"


def draft_text(draft: RetroDraft) -> str:
    decisions = [f"{each.id} → {each.to}: {each.reason}" for each in draft.proposals]
    if draft.inbox.noise:
        decisions.append(f"noise, to decide as one batch: {', '.join(draft.inbox.noise)}")
    sections = {
        "Deliverables since prior report": bullets(draft.deliverables),
        "Hypotheses": bullets(map(operation_line, draft.hypotheses)),
        "Proposals": f"{draft.inbox.line}\n\n{bullets(decisions)}",
        "Counter-claims": bullets(map(claim_line, draft.claims)),
        "Proposed mutations": bullets(map(operation_line, draft.mutations)),
        "Notes": bullets(draft.notes),
    }
    return document("Draft", draft.at, sections)


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {one_line(line, len(line))}" for line in lines) or "(none)"


def document(title: str, at: datetime, sections: Mapping[str, str]) -> str:
    body = (f"## {name}\n\n{text}" for name, text in sections.items())
    return "\n\n".join([f"# {title}, {at:%Y-%m-%d %H:%M} UTC", *body])
