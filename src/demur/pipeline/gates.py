"""The stages that need no model: gates, tests, and the contract's own evidence."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.core.objection import Objection, objection
from demur.core.outcome import Facts
from demur.core.rules.tier import highest
from demur.core.rules.verdict import halts
from demur.core.runs import Evidence
from demur.experiments.replay import guard_oracle
from demur.pipeline.sitting import Sitting
from demur.repo.pin import Change
from demur.sandbox.bench import open_bench
from demur.scans.every import every_scan

if TYPE_CHECKING:
    from demur.sandbox.runner import Runner

_PROBE_SECONDS = 60


def run_gates(sitting: Sitting, facts: Facts) -> Facts:
    for name, scan in every_scan(sitting.bench.change, sitting.bench.policy).items():
        facts = facts.adding(guarded(name, scan))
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
        import traceback

        cause, remedy = (error.cause, error.remedy) if isinstance(error, UsageError) else (repr(error), "Report it.")
        yield objection("gate_error", f"the {name} gate could not run: {cause}", remedy, detail=traceback.format_exc())


def run_tests(sitting: Sitting, facts: Facts) -> tuple[Facts, Evidence]:
    """The head's own run, and the oracle guard, which under `--no-run` has only syntax to go by."""
    bench, change = sitting.bench, sitting.bench.change
    evidence = Evidence()
    if bench.runs and not facts.pin.artifact:
        from demur.experiments.compare import suites_of
        from demur.experiments.merge import try_merged
        from demur.experiments.results import gather
        from demur.experiments.special_cases import try_special_cases

        @contextmanager
        def open_runner(merged: Change) -> Iterator["Runner"]:
            with open_bench(merged, bench.policy, bench.state, bench.progress, True, bench.engine) as other:
                yield other.runner

        evidence = gather(change, bench.runner)
        suites = suites_of(bench.runner, evidence)
        facts = facts.adding(guarded("merge", partial(try_merged, change, bench.policy, evidence, open_runner)))
        facts = facts.adding(guarded("oracle", partial(guard_oracle, change, suites)))
        facts = facts.adding(guarded("hardcoding", partial(try_special_cases, change, suites)))
    else:
        facts = facts.adding(guarded("oracle", partial(guard_oracle, change)))
    disclosures = [f"{check.name} judged by exit code alone" for check in evidence.summaries if check.by_exit_code]
    if evidence.summaries and sitting.bench.policy.sandbox.kind == "none":
        disclosures.append("no sandbox")
    return replace(facts, checks=evidence.summaries).adding(evidence.objections, disclosures), evidence


def weigh_tests(sitting: Sitting, facts: Facts, evidence: Evidence) -> Facts:
    """Whether the tests would notice a mistake. All that comes of it is notes, so a halted review skips it."""
    bench = sitting.bench
    if not evidence.has_tests or halts(sitting.settle(facts)):
        return facts
    seconds = bench.policy.probe.seconds or _PROBE_SECONDS * sitting.options.probe
    disclosures: list[str] = []

    def weigh() -> Iterator[Objection]:
        from demur.experiments.compare import suites_of
        from demur.experiments.new_tests import try_on_old_source
        from demur.scans.tests.inventory import new_tests

        new, suites = list(new_tests(bench.change)), suites_of(bench.runner, evidence)
        yield from try_on_old_source(bench.change, suites, new)
        if seconds:
            from demur.experiments.probe import probe

            survivors, disclosure = probe(bench.change, suites, new, seconds)
            yield from survivors
            disclosures.append(disclosure)

    return facts.adding(list(guarded("probe", weigh)), disclosures)


def check_terms(sitting: Sitting, facts: Facts) -> Facts:
    """What the contract requires before any criterion is looked at, and under `agency` the paperwork."""
    contract, engagement = facts.contract, sitting.terms.engagement
    if proposed := facts.proposed_contract:
        from difflib import unified_diff

        action = "A person adopts it with `demur case amend --reason ...`; or restore the file."
        message = "the contract differs from the one frozen for this case, which still applies"
        detail = "\n".join(unified_diff(_listed(contract), _listed(proposed), "frozen", "now", lineterm=""))
        facts = facts.adding([objection("contract_changed", message, action, subject=proposed.hash, detail=detail)])
    if contract:
        from demur.contracts.evidence.requirements import requirements

        needs = partial(
            requirements, sitting.bench.change.repository.root, contract, engagement, sitting.settle(facts).round
        )
        facts = facts.adding(guarded("contract", needs), ["the contract is the author's own"] * contract.from_author)
    if engagement:
        from demur.contracts.agency import paperwork

        facts = facts.adding(
            guarded("paperwork", partial(paperwork.objections, sitting.bench.change, facts, sitting.case.history))
        )
    return facts


def assess_criteria(sitting: Sitting, facts: Facts, evidence: Evidence, final: bool = False) -> Facts:
    """`final` once the panel has had its chance to propose evidence."""
    if not facts.contract:
        return facts
    from demur.contracts.evidence.criteria import assess
    from demur.contracts.evidence.named_tests import NamedTests
    from demur.experiments.checks import all_checks
    from demur.scans.tests.written import WrittenTests

    is_written = WrittenTests(sitting.bench.change)
    bench = sitting.bench
    tests, runner = (
        NamedTests(all_checks(bench.change, bench.policy), evidence, is_written),
        bench.runner if bench.runs else None,
    )
    criteria, objections = assess(facts.contract, bench.change, runner, tests, facts.assessments, final)
    return replace(facts, criteria=criteria).adding(objections)


def _listed(contract: Contract | None) -> list[str]:
    return msgspec.json.format(msgspec.json.encode(contract and replace(contract, source="")).decode()).splitlines()
