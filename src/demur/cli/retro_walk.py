"""The judgement at a terminal: one key for each decision, and nothing written until the last."""

from typing import Any

import click
from msgspec.structs import replace

from demur.cli.console import ask_key, echo
from demur.views.text import count, one_line
from demur.workflows.retro.backlog import Backlog
from demur.workflows.retro.cards import Hypothesis, Proposal, Task
from demur.workflows.retro.draft import (
    QUESTIONS,
    CounterClaim,
    Note,
    ProposalDecision,
    RetroDraft,
    RetroJudgement,
    inbox_of,
    with_closing,
)
from demur.workflows.retro.operations import AddVerdict, Link, Move, Noise, Operation, Propose
from demur.workflows.retro.text import claim_line, operation_line

_VERDICTS = {"c": "confirmed", "r": "refuted", "i": "inconclusive"}
_DECISIONS = {"a": "accepted", "r": "rejected", "d": "deferred", "u": "duplicate"}
_YES_OR_NO = {"y": "yes", "n": "no"}


def walk(backlog: Backlog, draft: RetroDraft, days: int) -> RetroJudgement | None:
    """None when the person discards it."""
    _heading(f"Delivered since the last report, as of {draft.at:%Y-%m-%d %H:%M} UTC")
    echo("\n".join(f"  {one_line(line)}" for line in draft.deliverables or ["(none)"]))
    echo(click.style("\nNothing is written until you commit, at the end.", dim=True))
    judgement, noise = RetroJudgement(), inbox_of(backlog, days).noise
    verdicts, decisions = {each.id: each for each in draft.hypotheses}, {each.id: each for each in draft.proposals}
    for hypothesis in backlog.of(Hypothesis, "active"):
        judgement.operations += _hypothesis(hypothesis, verdicts.get(hypothesis.id))
    for card in backlog.of(Proposal, "open"):
        if card.id not in noise:
            if (chosen := _proposal(backlog, card, decisions.get(card.id))) is None:
                break
            judgement.operations += chosen
    if noise:
        judgement.operations += _noise(noise)
    for drafted in draft.drafted:
        judgement.operations += _drafted(backlog, drafted)
    for claim in draft.claims:
        _heading("The auditor's claim", claim_line(claim))
        if ask_key("Do you agree?", {"y": "yes", "q": "question it"}) == "q":
            judgement.claims.append(_questioned(claim.claim))
    echo("")
    while (key := ask_key("Anything else?", {"n": "no", "o": "an observation", "w": "something went wrong"})) != "n":
        judgement.notes.append(Note(_say("Note"), negative=key == "w"))
        if key == "w":
            judgement.claims.append(_questioned(judgement.notes[-1].text))
    _heading(count(len(judgement.operations), "change"))
    for operation in judgement.operations:
        _line(operation_line(operation))
    return judgement if ask_key("Write the report?", {"c": "commit it all", "x": "discard it all"}) == "c" else None


def _hypothesis(card: Hypothesis, drafted: AddVerdict | None) -> list[Operation]:
    facts = {name: getattr(card, name) for name in ("baseline", "expected", "success", "rollback")}
    advice = f"{drafted.verdict} ({drafted.recommendation}): {drafted.evidence}" if drafted else ""
    _heading(f"{card.id}  {card.statement}", **facts, draft=advice)
    key = ask_key("Verdict:", ({"y": "as drafted"} if drafted else {}) | _VERDICTS | {"s": "stalled", "l": "later"})
    if drafted and key == "y":
        return with_closing(drafted)
    if key not in _VERDICTS:
        return [Move(card.id, "stalled", _say("Why"))] if key == "s" else []
    verdict: Any = _VERDICTS[key]
    closing = {} if verdict == "inconclusive" else {"c": "close it"}
    then = ask_key("Then:", {"k": "keep it active", "e": "extend its window"} | closing)
    recommendation: Any = {"k": "keep", "e": "extend_window", "c": f"close_{verdict}"}[then]
    return with_closing(AddVerdict(card.id, verdict, recommendation, _say("Evidence")))


def _proposal(backlog: Backlog, card: Proposal, drafted: ProposalDecision | None) -> list[Operation] | None:
    """None leaves this one and the rest open."""
    title = f"{card.id}  {card.category}:{card.target}  ({count(len(card.votes), 'vote')})"
    advice = f"{'leave it open' if drafted.to == 'open' else drafted.to} ({drafted.reason})" if drafted else ""
    _heading(title, card.description, rationale=card.rationale, cost=card.cost, draft=advice)
    choices = ({"y": "as drafted"} if drafted else {}) | {"a": "accept", "r": "reject", "d": "defer", "u": "duplicate"}
    choices |= {"t": "a task covers it"} if backlog.of(Task) else {}
    key = ask_key("Decide:", choices | {"l": "later", "q": "all later"})
    if drafted and key == "y":
        return [Move(card.id, drafted.to, drafted.reason)] if drafted.to != "open" else []
    if key == "t":
        while not isinstance(task := backlog.find(name := click.prompt("Which task", "", show_default=False)), Task):
            if not name:
                return _proposal(backlog, card, drafted)
            echo("That is not a task. Enter goes back.")
        return [Link(card.id, task.id), Move(card.id, "rejected", f"covered by {task.id}")]
    if key == "q":
        return None
    return [Move(card.id, _DECISIONS[key])] if key in _DECISIONS else []


def _noise(ids: list[str]) -> list[Operation]:
    _heading(f"Noise: {count(len(ids), 'auto-filed card')} with no votes")
    echo(", ".join(ids))
    key = ask_key("All of them:", {"r": "rejected", "d": "deferred", "l": "later"})
    return [] if key == "l" else [Noise(ids, "rejected" if key == "r" else "deferred", _say("One reason for all"))]


def _drafted(backlog: Backlog, drafted: Propose) -> list[Operation]:
    card = backlog.find(drafted.id)
    title = f"{f'Again, for {card.id} ({card.state})' if card else 'From the log'}  {drafted.category}:{drafted.target}"
    _heading(title, drafted.description, rationale=drafted.rationale, cost=drafted.cost)
    choices = {"y": "add the votes"} if card else {"y": "file it", "a": "file and accept it"}
    key = ask_key("This proposal:", choices | {"n": "drop it"})
    if key == "a":
        return [drafted, Move(drafted.id, "accepted")]
    return [drafted] if key == "y" else []


def _questioned(text: str) -> CounterClaim:
    answers: dict[str, Any] = {name: ask_key(f"  {asks}", _YES_OR_NO) == "y" for name, asks in QUESTIONS.items()}
    claim = CounterClaim(text, **answers)
    return replace(claim, reason=click.prompt(f"  It is {claim.result}. Evidence, if any", "", show_default=False))


def _heading(title: str, lead: str = "", **facts: str) -> None:
    echo(f"\n{click.style(one_line(title), bold=True)}")
    if lead:
        _line(lead)
    for name, text in facts.items():
        if text:
            _line(f"{name}: {text}")


def _line(text: str) -> None:
    echo(f"  {one_line(text, 4000)}")


def _say(question: str) -> str:
    while not (answer := str(click.prompt(question)).strip()):
        pass
    return answer
