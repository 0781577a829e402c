"""Draft a retrospective of the period since the last one, from the log. Nothing in the working tree is written."""

from collections.abc import Iterator
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from demur.repo.commits import log
from demur.repo.files import write_atomically
from demur.repo.git import Repository
from demur.repo.masking import masked
from demur.repo.store.state import prepare_state, state_folder
from demur.views.text import count
from demur.workflows.retro.backlog import Backlog
from demur.workflows.retro.cards import Hypothesis, Judged, Proposal, Recommendation, Task
from demur.workflows.retro.draft import CounterClaim, ProposalDecision, RetroDraft, inbox_of
from demur.workflows.retro.judgement import STAMP
from demur.workflows.retro.log import Log, is_within, read_log
from demur.workflows.retro.measures import Window, measure
from demur.workflows.retro.operations import AddVerdict, Propose, closings
from demur.workflows.retro.patterns import REPEATED, Pattern, patterns

_DRAFT = "retro-draft.json"
_MOST_COMMITS = 20
_VOTES_TO_ACCEPT = 2
# The recommendation applies once the window is full.
_READINGS: dict[str, tuple[Judged, Recommendation]] = {
    "lower": ("confirmed", "close_confirmed"),
    "higher": ("refuted", "close_refuted"),
    "same": ("inconclusive", "extend_window"),
    "inconclusive": ("inconclusive", "extend_window"),
}


def inventory(repository: Repository, backlog: Backlog, days: int, log: Log | None = None) -> RetroDraft:
    """The facts, with no advice."""
    since = _last_report(backlog)
    delivered = _deliverables(repository, backlog, log or read_log(state_folder(repository)), since)
    return RetroDraft(at=backlog.at, since=since, deliverables=list(delivered), inbox=inbox_of(backlog, days))


def audit(repository: Repository, backlog: Backlog, days: int) -> RetroDraft:
    log = read_log(state_folder(repository))
    draft = inventory(repository, backlog, days, log)
    found = patterns(log, draft.since)
    recent = log.since(draft.since)
    cases = len({each.case_id for each in (*recent.rounds, *recent.other_rulings)})
    return replace(
        draft,
        hypotheses=[verdict_on(card, log) for card in backlog.of(Hypothesis, "active")],
        proposals=list(_decisions(backlog, set(draft.inbox.noise), days)),
        drafted=[each for each in map(_proposal, found) if _is_news(backlog, each)],
        claims=[_claim(pattern, cases) for pattern in found],
        notes=[f"Skipped {count(log.damaged, 'damaged line')} of the log."] if log.damaged else [],
        keys={card.id: card.key for card in (*backlog.of(Hypothesis, "active"), *backlog.of(Proposal, "open"))},
    )


def keep(repository: Repository, draft: RetroDraft) -> RetroDraft:
    """Store the draft, with the operations that it implies, for a person to judge."""
    draft = replace(draft, mutations=list(draft.implied(draft.inbox.noise)))
    state = state_folder(repository)
    prepare_state(state)
    write_atomically(state / _DRAFT, msgspec.json.encode(masked(draft)))
    return draft


def latest_draft(repository: Repository, backlog: Backlog, days: int) -> RetroDraft | None:
    """The stored draft, without its advice on cards that have been closed since. None once it has been judged."""
    try:
        draft = msgspec.json.decode((state_folder(repository) / _DRAFT).read_bytes(), type=RetroDraft)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    if draft.since != _last_report(backlog):
        return None
    cards = backlog.cards.values()
    live = {card.id for card in cards if card.key == draft.keys.get(card.id) and card.state in ("active", "open")}
    draft.hypotheses = [each for each in draft.hypotheses if each.id in live]
    draft.proposals = [each for each in draft.proposals if each.id in live]
    noise = [id for id in inbox_of(backlog, days).noise if id in live]
    return replace(draft, mutations=list(draft.implied(noise)))


def verdict_on(card: Hypothesis, log: Log) -> AddVerdict:
    """All measured verdicts share the case "log", since reading the same rounds again refutes nothing anew."""
    if not card.metric:
        return AddVerdict(card.id, "inconclusive", "keep", "it names no metric, so the log cannot tell")
    length, unit = card.window.split()
    windows = 1 + sum(each.recommendation == "extend_window" for each in card.verdicts)
    window = Window(int(length) * windows, "days" if unit.startswith("day") else "cases")
    found = measure(log, card.metric, card.since or card.created, window)
    verdict, recommendation = _READINGS[found.change]
    return AddVerdict(card.id, verdict, recommendation if found.is_over else "keep", found.summary, "log")


def _last_report(backlog: Backlog) -> datetime | None:
    names = backlog.reports()
    return datetime.strptime(names[-1], f"retro/{STAMP}-report.md").replace(tzinfo=UTC) if names else None


def _deliverables(repository: Repository, backlog: Backlog, log: Log, since: datetime | None) -> Iterator[str]:
    if rounds := log.since(since).rounds:
        accepted = len({each.case_id for each in rounds if each.status == "passed"})
        cases = count(len({each.case_id for each in rounds}), "case")
        yield f"reviews: {accepted} of {cases} accepted, in {count(len(rounds), 'round')}"
    for task in backlog.of(Task, "done"):
        if is_within(done := task.history[-1].at, since):
            yield f"{task.id} {task.title} (done {done:%Y-%m-%d})"
    yield from _commits(repository, since)


def _commits(repository: Repository, since: datetime | None) -> Iterator[str]:
    commits = log(repository, "HEAD", first_parent=True, since=since) if repository.commit("HEAD") else []
    yield from (f"git: {commit.hash[:7]} {commit.subject}" for commit in commits[:_MOST_COMMITS])
    if (more := len(commits) - _MOST_COMMITS) > 0:
        yield f"git: and {count(more, 'earlier commit')}"


def _decisions(backlog: Backlog, noise: set[str], days: int) -> Iterator[ProposalDecision]:
    swept = {move.id: move for move in closings(backlog, days)}
    for card in backlog.of(Proposal, "open"):
        if card.id in noise:
            continue
        if (first := backlog.subjects[card.subject]) is not card:
            yield ProposalDecision(card.id, "duplicate", f"{first.id} has the same category and target")
        elif move := swept.get(card.id):
            yield ProposalDecision(card.id, "deferred" if move.to == "deferred" else "rejected", move.reason)
        elif card.cost and len(card.votes) >= _VOTES_TO_ACCEPT:
            yield ProposalDecision(card.id, "accepted", f"it cites a cost, and has {len(card.votes)} votes")
        else:
            reason = "it cites a cost" if card.cost else f"it is under {count(days, 'day')} old"
            yield ProposalDecision(card.id, "open", reason)


def _proposal(pattern: Pattern) -> Propose:
    cost = f"{count(pattern.count, 'incident')} in {count(len(pattern.cases), 'case')}"
    rationale = pattern.kind.replace("_", " ")
    return Propose(pattern.category, pattern.target, pattern.description, rationale, cost, pattern.cases, auto=True)


def _is_news(backlog: Backlog, proposal: Propose) -> bool:
    card = backlog.subjects.get(proposal.id)
    return not card or bool(proposal.new_voters(card))


def _claim(pattern: Pattern, cases: int) -> CounterClaim:
    """A defect that was there before is in the base, and so shipped. The rest are faults of the process in use."""
    is_failure = pattern.kind == "pre_existing" or len(pattern.cases) >= max(REPEATED, cases / 10)
    text = f"{pattern.kind.replace('_', ' ')}: {pattern.target}, {count(pattern.count, 'time')}"
    reason = f"in {len(pattern.cases)} of the period's {count(cases, 'case')}"
    return CounterClaim(text, measured=True, failure=is_failure, shipped=True, successes_counted=True, reason=reason)
