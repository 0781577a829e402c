"""The stages of a review. Each takes the facts so far and returns them with its own added."""

import importlib
import traceback
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from demur.errors import UsageError
from demur.evidence.results import Evidence, gather
from demur.execution.bench import Bench
from demur.gates.files import account_for_files
from demur.gates.oracle import guard_oracle
from demur.kernel.tier import above, highest, risk_of, size_of
from demur.kernel.verdict import halts, settle
from demur.pipeline.sitting import Sitting
from demur.records.objection import Objection, objection
from demur.records.outcome import Facts, Mode

if TYPE_CHECKING:  # `check` starts faster without the panel
    from demur.panel.summons import Summons

# Modules of demur.gates with a `scan(bench)`. Secrets come first, so that they are masked in all that follows.
GATES: tuple[str, ...] = ("secrets", "path_rules", "settings", "hardcoding", "danger")
_PROBE_SECONDS = 60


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
    facts = facts.adding(account_for_files(sitting.bench.change))
    for name in GATES:
        facts = facts.adding(guarded(name, partial(_scan, name, sitting.bench)))
    dangers = [
        raised for raised in facts.objections if raised.code == "dangerous_operation" and raised.effect != "note"
    ]
    if dangers:
        tier, reason = highest([(facts.tier, facts.tier_reason), ("M", "a dangerous operation")])
        return replace(facts, risk="high", tier=tier, tier_reason=reason)
    return facts


def guarded(name: str, gate: Callable[[], Iterable[Objection]]) -> Iterator[Objection]:
    """A gate that breaks has not passed, and neither has it caught anything."""
    try:
        yield from gate()
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a parser written in Rust panics with a BaseException
        cause, remedy = (error.cause, error.remedy) if isinstance(error, UsageError) else (repr(error), "Report it.")
        yield objection("gate_error", f"the {name} gate could not run: {cause}", remedy, detail=traceback.format_exc())


def _scan(name: str, bench: Bench) -> Iterable[Objection]:
    return cast(Iterable[Objection], importlib.import_module(f"demur.gates.{name}").scan(bench))


def run_tests(sitting: Sitting, facts: Facts) -> tuple[Facts, Evidence]:
    """The head's own run, and the oracle guard, which under `--no-run` has only syntax to go by."""
    evidence = gather(sitting.bench) if sitting.bench.runs and not facts.pin.artifact else Evidence()
    facts = facts.adding(guarded("oracle", partial(guard_oracle, sitting.bench, evidence)))
    disclosures = [f"{check.name} judged by exit code alone" for check in evidence.summaries if check.by_exit_code]
    if evidence.summaries and sitting.bench.runner.sandbox == "none":
        disclosures.append("no sandbox")
    return replace(facts, checks=evidence.summaries).adding(evidence.objections, disclosures), evidence


def weigh_tests(sitting: Sitting, facts: Facts, evidence: Evidence) -> Facts:
    """Whether the tests would notice a mistake. All that comes of it is notes, so a halted review skips it."""
    bench = sitting.bench
    if not evidence.has_tests or halts(settle(facts, sitting.case.history)):
        return facts
    seconds = bench.policy.probe.seconds or _PROBE_SECONDS * sitting.options.probe
    disclosures: list[str] = []

    def weigh() -> Iterator[Objection]:
        from demur.evidence.new_tests import try_on_old_source
        from demur.gates.oracle.inventory import new_tests

        new = list(new_tests(bench.change))
        yield from try_on_old_source(bench, evidence, new)
        if seconds:
            from demur.evidence.probe import Probe

            probe = Probe(bench, evidence, new, seconds)
            yield from probe.run()
            disclosures.append(probe.disclosure)

    return facts.adding(list(guarded("probe", weigh)), disclosures)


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
    required = summons.tier != "S" or review.small == "always" or unwatched or bool(facts.pin.artifact)
    return hear_panel(sitting.bench, facts, evidence, summons, sitting.account, required)
