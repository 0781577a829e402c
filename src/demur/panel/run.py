"""The panel's part of a review, from filling the seats to the objections that the findings raise."""

from collections.abc import Callable

from msgspec.structs import replace

from demur.core.contract import WhenToReview
from demur.core.finding import Finding, Signal
from demur.core.outcome import Facts, Outcome
from demur.core.report import Draft
from demur.core.rules.criteria import without_disproved
from demur.core.rules.deciding import is_marker
from demur.core.rules.synthesis import MARKERS, signals_of
from demur.core.runs import Evidence
from demur.panel.budget import Budget
from demur.panel.client import Question, ReviewerClient
from demur.panel.context import Context, earlier_round
from demur.panel.discovery import Passes, awaited, shortfalls
from demur.panel.mending import Mender
from demur.panel.parts import part_about
from demur.panel.prompts import Prompter
from demur.panel.seats import coverage_of, fill_seats
from demur.panel.selection import Panel
from demur.panel.verification import Verifier
from demur.repo.pin import Change
from demur.sandbox.runner import Runner


def run_panel(
    change: Change,
    runner: Runner,
    panel: Panel,
    facts: Facts,
    evidence: Evidence,
    account: str = "",
    when: WhenToReview = "always",
    settle: Callable[[Facts], Outcome] | None = None,
    earlier: Outcome | None = None,
) -> Facts:
    """Add the panel's findings to `facts`, whose `findings` and `read_before` come from the case's earlier review.

    `account` is the author's description of the work. `settle` tells whether the review would reach its sign-off.
    `earlier` is the last review of another version of the work.
    """
    prompter = Prompter(Context(change, runner, facts, evidence), panel)
    client = ReviewerClient(change, runner, panel.roster, Budget(panel.policy, panel.tier, panel.left), panel.screens)
    seats, obstacles = fill_seats(change, prompter, client, when, runner.progress)
    last_round = earlier_round(change, earlier) if earlier and seats else None
    passes = Passes(change, prompter, client, seats, account, last_round)

    families = [panel.roster[seat.reviewer].family or "" for seat in seats]
    mender = Mender(change, prompter, client, seats)
    verifier = Verifier(change, runner, evidence, prompter, client, mender, families)
    findings = verifier.recheck(facts.findings)
    findings = verifier.add(findings, passes.first_findings())
    findings = verifier.add(findings, passes.later_findings())
    findings = sorted(map(passes.with_withdrawals, findings), key=_prominence)

    missed = [raised for replies in passes.replies() for raised in shortfalls(replies)]
    later = sorted([*mender.seats, *verifier.seats], key=lambda seat: (seat.role, int(seat.id[1:])))
    records = (*map(client.seat_record, passes.replies()), *later)
    missed += awaited(records)
    if seats and not missed and not obstacles:
        facts = replace(facts, read=coverage_of(change, facts, panel))
    assessments = without_disproved(passes.assessments(), findings)
    facts = replace(facts, findings=tuple(findings), seats=records, assessments=assessments)
    facts = replace(facts, signals=signals_of(facts))
    raised = filter(None, map(verifier.objection_of, findings))
    facts = facts.adding([*raised, *missed, *obstacles], _disclosures(facts, panel))

    awaits_sign_off = facts.needs_sign_off and settle and settle(facts).status in ("passed", "pending")
    return _with_drafted_rulings(change, prompter, client, facts) if awaits_sign_off else facts


def _with_drafted_rulings(change: Change, prompter: Prompter, client: ReviewerClient, facts: Facts) -> Facts:
    """A judge drafts the rulings on the signals for the person who signs off. If it fails, they start from nothing."""
    panel, seated = prompter.panel, {seat.family for seat in facts.seats}
    signals = [signal for signal in facts.signals if signal.kind in MARKERS]
    names = sorted(panel.eligible, key=lambda name: panel.roster[name].family in seated)
    if not (signals and names):
        return facts
    question = Question(prompter.judging(signals, facts.findings, part_about(change, facts.files)), names, panel.barred)
    if not client.begin([question]):
        return facts
    reply = client.ask(question)
    drafts = {draft.id: draft for draft in reply.report.drafts} if reply.report else {}
    seat_ids = {seat.id for seat in facts.seats}
    drafted = tuple(_drafted(signal, drafts.get(signal.id), seat_ids) for signal in facts.signals)
    return replace(facts, signals=drafted, seats=(*facts.seats, client.seat_record([reply])))


def _drafted(signal: Signal, draft: Draft | None, seat_ids: set[str]) -> Signal:
    if draft and is_marker(signal, draft.marker.upper(), seat_ids):
        return replace(signal, draft=draft.marker.upper(), draft_reason=draft.reason)
    return signal


def _disclosures(facts: Facts, panel: Panel) -> list[str]:
    opinions = [finding.opinion for finding in facts.findings if finding.opinion and not finding.closed]
    voices = [(seat.id, seat.family) for seat in facts.seats] + [(each.seat, each.family) for each in opinions]
    own = dict.fromkeys(seat for seat, family in voices if family in panel.authors)
    return [f"{', '.join(own)} from the author's own model family"] if own else []


def _prominence(finding: Finding) -> tuple[bool, str, str]:
    return not finding.convergent, finding.confirmed_severity or finding.claimed_severity, finding.id
