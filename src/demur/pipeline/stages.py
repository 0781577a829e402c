"""The stages of a review. Each takes the facts so far and returns them with its own added."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from demur.evidence.results import Evidence, gather
from demur.gates.files import account_for_files
from demur.kernel.tier import above, highest, risk_of, size_of
from demur.kernel.verdict import halts, settle
from demur.pipeline.sitting import Sitting
from demur.records.objection import Objection, objection
from demur.records.outcome import Facts, Mode

if TYPE_CHECKING:  # `check` starts faster without the panel
    from demur.panel.summons import Summons


def first_facts(sitting: Sitting, mode: Mode) -> Facts:
    change, options, earlier = sitting.bench.change, sitting.options, sitting.case.latest("review")
    risk, why = risk_of(change.files)
    tier, reason = highest(
        [
            (size_of(change.files), "its size"),
            ("M" if risk == "high" else None, why),
            (options.tier, "--tier"),
            (earlier.tier if earlier else None, "the case's earlier tier"),
        ]
    )
    facts = Facts(
        mode=mode,
        case=sitting.case.name,
        pin=change.pin,
        tier=tier,
        tier_reason=reason,
        risk=risk,
        files=change.files,
        checks_replaced=bool(options.test_command),
    )
    if mode == "check" or not earlier:
        return facts
    # Taken over at once, so that a round which halts forgets nothing.
    read_before = earlier.read_before if earlier.pin.patch == change.pin.patch else earlier.read
    return replace(facts, findings=earlier.findings, read=earlier.read, read_before=read_before)


def run_gates(sitting: Sitting, facts: Facts) -> Facts:
    return facts.adding(account_for_files(sitting.bench.change))


def run_tests(sitting: Sitting, facts: Facts) -> tuple[Facts, Evidence]:
    evidence = gather(sitting.bench)
    disclosures = [f"{check.name} judged by exit code alone" for check in evidence.summaries if check.by_exit_code]
    if evidence.summaries and sitting.bench.runner.sandbox == "none":
        disclosures.append("no sandbox")
    return replace(facts, checks=evidence.summaries).adding(evidence.objections, disclosures), evidence


def halt_of(sitting: Sitting, facts: Facts) -> Objection | None:
    if causes := halts(settle(facts, sitting.case.history)):
        codes = ", ".join(sorted({cause.code for cause in causes}))
        return objection(
            "review_halted", f"no reviewer was seated, because of {codes}", "Review again once that is settled."
        )
    return sitting.drift()


def choose_panel(sitting: Sitting, facts: Facts) -> "Summons":
    """Before the tests, so that a question or a mistake in the policy does not wait for them."""
    from demur.panel.summons import summon

    tier = above(facts.tier) if sitting.options.effort == "max" else facts.tier
    return summon(sitting.bench, tier, facts.risk)


def consult_panel(sitting: Sitting, facts: Facts, evidence: Evidence, summons: "Summons") -> Facts:
    from demur.panel.hearing import hear_panel

    review = sitting.bench.policy.review
    facts = replace(
        facts, pin=replace(facts.pin, authors=summons.authors), needs_sign_off=facts.tier in review.sign_off
    )
    unwatched = not evidence.has_tests and any(file.kind in ("code", "unknown") for file in facts.files)
    required = summons.tier != "S" or review.small == "always" or unwatched
    return hear_panel(sitting.bench, facts, evidence, summons, required)
