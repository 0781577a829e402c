"""The stages around the panel. Each takes the facts so far and returns them with its own added."""

import dataclasses
from typing import TYPE_CHECKING

from msgspec.structs import replace

from demur.core.contract import WhenToReview
from demur.core.events import Frozen, Reviewed, Ruled
from demur.core.objection import Objection, objection
from demur.core.outcome import Facts, Mode
from demur.core.record import Tier
from demur.core.rules.tier import above, highest, risk_of, size_of
from demur.core.rules.verdict import ORACLE_CODES, halts, settle
from demur.core.runs import Evidence
from demur.pipeline.sitting import Sitting

if TYPE_CHECKING:  # `check` starts faster without the panel
    from demur.panel.selection import Panel


def first_facts(sitting: Sitting, mode: Mode) -> Facts:
    change, terms, earlier = sitting.bench.change, sitting.terms, sitting.case.latest("review")
    built = (earlier or sitting.case.latest("build")) if sitting.case.has_build else None
    risk, why = risk_of(change.files)
    if terms.contract and terms.contract.high_risk:
        risk, why = "high", terms.contract.high_risk
    tier, reason = highest(
        [
            (size_of(change.files), "its size"),
            ("M" if risk == "high" else None, why),
            *_asked_for(sitting),
            (earlier.tier if earlier else None, "the case's earlier tier"),
        ]
    )
    facts = Facts(
        mode=mode,
        case=sitting.case.name,
        pin=replace(
            change.pin,
            contract=terms.contract.hash if terms.contract else None,
            authors=built.pin.authors if built else (),
        ),
        tier=tier,
        tier_reason=reason,
        risk=risk,
        files=change.files,
        contract=terms.contract,
        proposed_contract=terms.proposed,
        engagement=str(change.repository.root / terms.engagement.name) if terms.engagement else None,
        language=sitting.bench.policy.review.language,
        checks_replaced=bool(sitting.options.test_command),
    )
    return _taking_over(sitting, facts, earlier) if earlier and mode == "review" else facts


def withhold_from_fleet(sitting: Sitting, facts: Facts) -> tuple[Sitting, Facts]:
    """A job pushes the tree to the fleet's remote, from which a secret could not be taken back."""
    if not (sitting.bench.engine and any(cause.code == "secret_added" for cause in halts(sitting.settle(facts)))):
        return sitting, facts
    message = "nothing was sent to the fleet, because the change adds a secret"
    unrun = objection("tests_not_run", message, "Settle the secret, and run the same command again.")
    return replace(sitting, bench=dataclasses.replace(sitting.bench, runs=False)), facts.adding([unrun])


def halt_of(sitting: Sitting, facts: Facts) -> Objection | None:
    if causes := halts(sitting.settle(facts)):
        message = f"no reviewer was seated, because of {', '.join(sorted({cause.code for cause in causes}))}"
        return objection("review_halted", message, "Review again once that is settled.")
    if _awaits_a_choice(sitting, facts):
        message = "the last round was escalated, and no person has chosen how to go on"
        return objection(
            "review_halted", message, "A person reviews with `--attended`, amends the contract, or closes it."
        )
    return sitting.drift()


def choose_panel(sitting: Sitting, facts: Facts) -> "Panel":
    """Before the tests, so that a question or a mistake in the policy does not wait for them."""
    from demur.panel.selection import select_panel

    bench = sitting.bench
    tier = above(facts.tier) if sitting.options.effort == "max" else facts.tier
    return select_panel(bench.change, bench.policy, facts, tier, sitting.settle(facts).round, bench.progress)


def consult_panel(sitting: Sitting, facts: Facts, evidence: Evidence, panel: "Panel") -> Facts:
    from demur.panel.run import run_panel

    signed = facts.tier in sitting.bench.policy.review.sign_off or bool(facts.engagement)
    facts = replace(facts, pin=replace(facts.pin, authors=panel.authors), needs_sign_off=signed)
    dial = "always" if panel.tier != "S" else _dial(sitting, facts, evidence)
    bench = sitting.bench
    return run_panel(bench.change, bench.runner, panel, facts, evidence, sitting.account, dial, sitting.settle)


def _asked_for(sitting: Sitting) -> list[tuple[Tier | None, str]]:
    floors: list[tuple[Tier | None, str]] = [(sitting.options.tier, "--tier")]
    if contract := sitting.terms.contract:
        floors += [(contract.tier, "the contract"), ("M" if contract.ux_heavy == "true" else None, "ux_heavy")]
    if sitting.terms.engagement:
        from demur.contracts.agency.plan import planned_size

        floors.append(planned_size(sitting.terms.engagement))
    return floors


def _taking_over(sitting: Sitting, facts: Facts, earlier: Facts) -> Facts:
    """At once, so that a round which halts forgets nothing."""
    sustained = {raised.id for raised in sitting.settle(earlier).objections if raised.ruling == "SUSTAINED"}
    findings = tuple(replace(found, sustained=True) if found.id in sustained else found for found in earlier.findings)
    read_before = earlier.read_before if earlier.pin.patch == facts.pin.patch else earlier.read
    return replace(facts, findings=findings, read=earlier.read, read_before=read_before)


def _dial(sitting: Sitting, facts: Facts, evidence: Evidence) -> WhenToReview:
    """Whether a small change must have a reviewer."""
    contract = facts.contract
    unwatched = not evidence.has_tests and any(file.kind in ("code", "unknown") for file in facts.files)
    lowered = (raised for raised in sitting.settle(facts).objections if raised.ruling in ("OVERRULED", "WAIVED"))
    doubtful = any(raised.code in ORACLE_CODES for raised in lowered) or bool(contract and not contract.verified)
    if unwatched or facts.pin.artifact or (doubtful and not sitting.options.attended):
        return "always"
    return (contract.dial if contract and not contract.from_author else None) or sitting.bench.policy.review.small


def _awaits_a_choice(sitting: Sitting, facts: Facts) -> bool:
    """Under `agency`, an escalation stops the loop until a person has spoken."""
    if not facts.engagement or sitting.options.attended:
        return False
    history = sitting.case.history
    for index, event in reversed(list(enumerate(history))):
        if isinstance(event, Ruled | Frozen):
            break
        if isinstance(event, Reviewed) and event.mode == "review" and event.status != "incomplete":
            escalated = settle(sitting.case.record(event.facts, Facts), history[: index + 1]).escalation
            return bool(escalated) and event.patch != facts.pin.patch
    return False
