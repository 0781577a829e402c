"""The stage that pays for models: whether it may start, who sits on the panel, and what they find.

Only `review` loads this module, since `check` starts faster without it.
"""

import dataclasses

from msgspec.structs import replace

from demur.core.contract import WhenToReview
from demur.core.events import Frozen, Reviewed, Ruled, reviews
from demur.core.objection import Objection, objection
from demur.core.outcome import Facts, Outcome
from demur.core.rules.tier import above
from demur.core.rules.verdict import ORACLE_CODES, halts, settle
from demur.core.runs import Evidence
from demur.panel.run import run_panel
from demur.panel.selection import Panel, select_panel
from demur.pipeline.facts import drift
from demur.pipeline.settings import Settings
from demur.pipeline.submission import Submission
from demur.repo.store.case import Case
from demur.sandbox.progress import Progress
from demur.sandbox.runner import Runner


def choose_panel(facts: Facts, submission: Submission, settings: Settings, progress: Progress, budget: float) -> Panel:
    tier, round = above(facts.tier) if settings.max_effort else facts.tier, submission.case.outcome(facts).round
    panel = select_panel(submission.change, settings.policy, facts, tier, round, progress)
    return dataclasses.replace(panel, left=budget)


def reason_to_halt(facts: Facts, submission: Submission, settings: Settings) -> list[Objection]:
    """Why no reviewer should be paid to read this change, if there is a reason."""
    if causes := halts(submission.case.outcome(facts)):
        message = f"no reviewer was seated, because of {', '.join(sorted({cause.code for cause in causes}))}"
        return [objection("review_halted", message, "Review again once that is settled.")]
    if submission.engagement and not settings.attended and _awaits_a_choice(facts, submission.case):
        message = "the last round was escalated, and no person has chosen how to go on"
        action = "A person reviews with `--attended`, amends the contract, or closes it."
        return [objection("review_halted", message, action)]
    return drift(submission.change)


def consult_panel(
    facts: Facts, submission: Submission, settings: Settings, runner: Runner, panel: Panel, evidence: Evidence
) -> Facts:
    """Reviewers claim defects; demur runs their reproductions, and verifiers judge what is left."""
    outcome_of = submission.case.outcome
    signed = facts.tier in settings.policy.review.sign_off or bool(submission.engagement)
    facts = replace(facts, pin=replace(facts.pin, authors=panel.authors), needs_sign_off=signed)
    when = _when_to_review(facts, outcome_of(facts), evidence, settings) if panel.tier == "S" else "always"
    earlier = _last_round(facts, submission.case)
    return run_panel(submission.change, runner, panel, facts, evidence, submission.account, when, outcome_of, earlier)


def _last_round(facts: Facts, case: Case) -> Outcome | None:
    """The newest review of another patch that got as far as its panel."""
    others = (event for event in reversed(reviews(case.history)) if event.patch != facts.pin.patch)
    recorded = (case.record(event.facts, Facts) for event in others)
    return next((case.outcome(earlier) for earlier in recorded if earlier.seats), None)


def _when_to_review(facts: Facts, outcome: Outcome, evidence: Evidence, settings: Settings) -> WhenToReview:
    """Whether a small change must have a reviewer."""
    contract = facts.contract
    untested = not evidence.has_tests and any(file.kind in ("code", "unknown") for file in facts.files)
    lowered = (raised for raised in outcome.objections if raised.ruling in ("OVERRULED", "WAIVED"))
    doubtful = any(raised.code in ORACLE_CODES for raised in lowered) or bool(contract and not contract.verified)
    if untested or facts.pin.artifact or (doubtful and not settings.attended):
        return "always"
    return (contract.dial if contract and not contract.from_author else None) or settings.policy.review.small


def _awaits_a_choice(facts: Facts, case: Case) -> bool:
    """Whether the last round was escalated, and the work has changed with no decision from a person since."""
    for index, event in reversed(list(enumerate(case.history))):
        if isinstance(event, Ruled | Frozen):
            break
        if isinstance(event, Reviewed) and event.mode == "review" and event.status != "incomplete":
            escalated = settle(case.record(event.facts, Facts), case.history[: index + 1]).escalation
            return bool(escalated) and event.patch != facts.pin.patch
    return False
