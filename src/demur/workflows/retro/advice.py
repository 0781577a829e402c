"""Ask a model for its opinion on a drafted retrospective. If the call fails, the draft stays as it is."""

from pathlib import Path
from string import Template

from msgspec.structs import replace

from demur.core.calls import Failure, Request
from demur.core.record import Record, digest
from demur.core.report import Report
from demur.panel.budget import Budget
from demur.panel.client import Question, ReviewerClient
from demur.panel.prompts import Prompt, fence, sections
from demur.panel.roster import roster_of
from demur.repo.config.policy import load_policy
from demur.repo.git import Repository
from demur.repo.pin import pin_change
from demur.repo.store.state import state_folder
from demur.sandbox.progress import Progress
from demur.sandbox.startup import open_runner
from demur.workflows.retro.backlog import Backlog
from demur.workflows.retro.cards import Hypothesis, Judged, Proposal, Recommendation, Text
from demur.workflows.retro.draft import CounterClaim, ProposalDecision, RetroDraft
from demur.workflows.retro.journal import to_yaml
from demur.workflows.retro.operations import AddVerdict
from demur.workflows.retro.text import draft_text

_MOST_SHOWN = 100  # an answer on more proposals would pass the limit on its length


class ModelVerdict(Record, frozen=True):
    id: str
    verdict: Judged
    recommendation: Recommendation
    evidence: Text


class Advice(Report, frozen=True, kw_only=True):
    answer: str = ""
    verdicts: tuple[ModelVerdict, ...] = ()
    decisions: tuple[ProposalDecision, ...] = ()
    claims: tuple[CounterClaim, ...] = ()


def advised(
    repository: Repository, backlog: Backlog, draft: RetroDraft, question: str, config: Path | None, progress: Progress
) -> RetroDraft:
    """A question adds its answer, and leaves the draft's own entries alone."""
    if not (base := repository.commit(repository.default_branch() or "HEAD")):
        return draft
    policy = load_policy(repository, base, config)
    if not (roster := roster_of(policy)):
        return draft
    material = _material(backlog, draft, question)
    template = Template(Path(__file__).with_suffix(".md").read_text(encoding="utf-8"))
    prompt = Prompt(Request("audit", "A1"), Advice, template, {"material": material}, digest(material))
    change = pin_change(repository, "HEAD", "HEAD")
    with open_runner(change, policy, state_folder(repository), progress) as runner:
        reply = ReviewerClient(change, runner, roster, Budget(policy.review, "M")).ask(Question(prompt, list(roster)))
    if isinstance(advice := reply.result, Failure):
        return replace(draft, notes=[*draft.notes, f"No model's judgement: {reply.reviewer} failed: {advice.message}"])
    if question:
        notes = [*draft.notes, f"{reply.reviewer} answers: {advice.answer or '(nothing)'}"]
        return replace(draft, notes=notes, claims=draft.claims + [c for c in advice.claims if c not in draft.claims])
    return _merged(backlog, draft, advice, reply.reviewer, reply.gaps)


def _merged(backlog: Backlog, draft: RetroDraft, advice: Advice, name: str, gaps: list[str]) -> RetroDraft:
    unmeasured = {card.id for card in backlog.of(Hypothesis, "active") if not card.metric}
    verdicts = {
        each.id: AddVerdict(each.id, each.verdict, each.recommendation, f"{name}: {each.evidence}", "model")
        for each in advice.verdicts
    }
    decisions = {each.id: replace(each, reason=f"{name}: {each.reason}") for each in advice.decisions}
    ignored = sorted((set(verdicts) - unmeasured) | (set(decisions) - {each.id for each in draft.proposals}))
    notes = [f"{name} added its judgement.", *(f"{name} left a gap: {gap}" for gap in gaps)]
    if ignored:
        notes.append(f"Its word on {', '.join(ignored)} is left out: not a model's to judge, or not open.")
    return replace(
        draft,
        hypotheses=[verdicts.get(each.id, each) if each.id in unmeasured else each for each in draft.hypotheses],
        proposals=[decisions.get(each.id, each) for each in draft.proposals],
        claims=[*draft.claims, *advice.claims],
        notes=draft.notes + notes,
    )


def _material(backlog: Backlog, draft: RetroDraft, question: str) -> str:
    cards = sorted(backlog.of(Proposal, "open"), key=lambda card: -len(card.votes))[:_MOST_SHOWN]
    ids = {card.id for card in cards}
    shown = replace(draft, proposals=[each for each in draft.proposals if each.id in ids], mutations=[])
    texts = {
        "The draft": draft_text(shown).partition("\n")[2],  # without its time, so that a repeat is cached
        "Active hypotheses": to_yaml(backlog.of(Hypothesis, "active")),
        f"Open proposals ({len(cards)} of {draft.inbox.open})": to_yaml([replace(c, history=[]) for c in cards]),
        "The person's question": question,
    }
    return sections({title: fence("data", text) for title, text in texts.items() if text})
