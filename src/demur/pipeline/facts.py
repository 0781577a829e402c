"""The facts with which a review starts, and how they are recorded when it ends."""

import time

from msgspec.structs import replace

from demur.core.calls import Usage
from demur.core.events import Promoted, Reviewed, reviews
from demur.core.objection import Objection, objection
from demur.core.outcome import Facts, Mode, Outcome
from demur.core.record import Tier
from demur.core.rules.tier import TIERS, highest, risk_of, size_of
from demur.core.rules.verdict import causes_of, settle
from demur.pipeline.earlier import earlier_findings, unmet_beneath
from demur.pipeline.settings import Settings
from demur.pipeline.submission import Submission
from demur.repo.masking import masked
from demur.repo.pin import Change
from demur.repo.store.case import Case
from demur.repo.store.metrics import append_metrics


def first_facts(mode: Mode, submission: Submission, settings: Settings) -> Facts:
    """What is known before any stage has run: the change's risk and tier, and the findings of earlier rounds."""
    change, case, contract, proposed, engagement, *_ = submission
    earlier = case.latest("review")
    built = (earlier or case.latest("build")) if case.has_build else None
    risk, why = risk_of(change.files)
    if contract and contract.high_risk:
        risk, why = "high", contract.high_risk
    planned: tuple[Tier | None, str] = None, ""
    if engagement:
        from demur.contracts.agency.plan import planned_size

        planned = planned_size(engagement)
    tier, reason = highest(
        [
            (size_of(change.files), "its size"),
            ("M" if risk == "high" else None, why),
            (settings.least_tier, "--tier"),
            (contract.tier if contract else None, "the contract"),
            ("M" if contract and contract.ux_heavy == "true" else None, "ux_heavy"),
            planned,
            (earlier.tier if earlier else None, "the case's earlier tier"),
        ]
    )
    facts = Facts(
        mode=mode,
        case=case.name,
        pin=replace(
            change.pin, contract=contract.hash if contract else None, authors=built.pin.authors if built else ()
        ),
        tier=tier,
        tier_reason=reason,
        risk=risk,
        files=change.files,
        contract=contract,
        proposed_contract=proposed,
        engagement=str(change.repository.root / engagement.name) if engagement else None,
        language=settings.policy.review.language,
        checks_replaced=settings.checks_replaced,
        target=change.target[1] if change.target else None,
    )
    facts = facts.adding(unmet_beneath(facts, submission.beneath))
    if mode != "review":
        return facts
    if earlier:
        read_before = earlier.read_before if earlier.pin.patch == facts.pin.patch else earlier.read
        facts = replace(facts, read=earlier.read, read_before=read_before)
    # From the start, so that a round which halts before the panel forgets none.
    return replace(facts, findings=earlier_findings(case, submission.beneath))


def drift(change: Change) -> list[Objection]:
    if not change.has_moved():
        return []
    return [objection("drift", "the work changed while it was being reviewed", "Let it settle, and run this again.")]


def record(facts: Facts, change: Change, case: Case, started: float) -> Outcome:
    """Settle the outcome, and store the facts in the case, which must be locked. `started` is a monotonic time."""
    paid = [attempt.usage for seat in facts.seats for attempt in seat.attempts if not attempt.cached]
    facts = replace(facts, seconds=round(time.monotonic() - started, 2), cost=sum(paid, Usage()).cost)
    facts = masked(facts.adding(drift(change)))
    pin, last = facts.pin, next(reversed(reviews(case.history)), None)
    before = last.tier if last else facts.contract.tier if facts.contract else None
    # A run that crashed may have logged it, and each promotion adds a round.
    is_logged = any(isinstance(event, Promoted) and event.new == facts.tier for event in case.history)
    if facts.mode == "review" and before and TIERS.index(facts.tier) > TIERS.index(before) and not is_logged:
        case.append(Promoted(before, facts.tier, facts.tier_reason))
    outcome = settle(facts, case.history)
    if facts.mode == "review" and (paid or not last or (last.patch, last.status) != (pin.patch, outcome.status)):
        append_metrics(case, facts, outcome)
    pinned = pin.base, pin.head, pin.tree, pin.patch, pin.policy
    stored = case.keep(facts)
    case.append(Reviewed(facts.mode, stored, *pinned, facts.tier, outcome.status, causes_of(outcome)))
    return outcome
