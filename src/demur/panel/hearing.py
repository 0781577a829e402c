"""The panel's part of a review: seat it, hear it, and examine what it says."""

from collections.abc import Callable

from msgspec.structs import replace

from demur.core.contract import WhenToReview
from demur.core.finding import Finding
from demur.core.outcome import Facts, Outcome
from demur.core.record import digest
from demur.core.rules.synthesis import signals_of
from demur.core.runs import Evidence
from demur.panel.budget import Budget
from demur.panel.calls import Caller
from demur.panel.carrying import carry
from demur.panel.convening import convene, coverage_of
from demur.panel.discovery import Passes, shortfalls
from demur.panel.dossier import Dossier
from demur.panel.examination import Examiner
from demur.panel.judge import with_drafts
from demur.panel.summons import Summons
from demur.sandbox.bench import Bench


def hear_panel(
    bench: Bench,
    facts: Facts,
    evidence: Evidence,
    summons: Summons,
    account: str,
    dial: WhenToReview,
    settle: Callable[[Facts], Outcome],
) -> Facts:
    """`facts.findings` and `facts.read_before` come from the case's earlier review."""
    caller = Caller(bench, summons.roster, Budget(bench.policy.review, summons.tier), summons.screens)
    dossier = Dossier(facts, summons.guides, digest(summons.screens), summons.focus)
    chairs, obstacles = convene(caller, dossier, summons, dial)
    examiner = Examiner(caller, dossier, evidence, summons, [summons.roster[c.names[0]].family or "" for c in chairs])

    passes = Passes(caller, dossier, summons, chairs, account)
    findings = carry(examiner)
    findings = examiner.absorb(findings, passes.first_claims())
    findings = examiner.absorb(findings, passes.later_claims())
    findings = sorted(map(passes.with_withdrawals, findings), key=_prominence)

    missed = [raised for replies in passes.replies() for raised in shortfalls(replies)]
    seats = (*map(caller.seat_record, passes.replies()), *sorted(examiner.seats, key=lambda seat: int(seat.id[1:])))
    if chairs and not missed and not obstacles:
        facts = replace(facts, read=coverage_of(caller, dossier, summons))
    facts = replace(facts, findings=tuple(findings), seats=seats, assessments=passes.assessments())
    facts = replace(facts, signals=signals_of(facts))
    raised = filter(None, map(examiner.objection_of, findings))
    facts = facts.adding([*raised, *missed, *obstacles], _disclosures(facts, summons))

    awaits_sign_off = facts.needs_sign_off and settle(facts).status in ("passed", "pending")
    return with_drafts(caller, dossier, summons, facts) if awaits_sign_off else facts


def _disclosures(facts: Facts, summons: Summons) -> list[str]:
    opinions = [finding.opinion for finding in facts.findings if finding.opinion and not finding.closed]
    voices = [(seat.id, seat.family) for seat in facts.seats] + [(each.seat, each.family) for each in opinions]
    own = dict.fromkeys(seat for seat, family in voices if family in summons.authors)
    return [f"{', '.join(own)} from the author's own model family"] if own else []


def _prominence(finding: Finding) -> tuple[bool, str, str]:
    return not finding.convergent, finding.confirmed_severity or finding.claimed_severity, finding.id
