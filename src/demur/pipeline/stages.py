"""The stages that need no model: the scans, which read a change, and the experiments, which run it."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from demur.core.errors import UsageError
from demur.core.objection import Objection, objection
from demur.core.outcome import Facts
from demur.core.policy import Policy
from demur.core.rules.tier import highest
from demur.core.runs import Evidence
from demur.experiments.replay import guard_oracle
from demur.repo.pin import Change
from demur.scans.every import every_scan

if TYPE_CHECKING:  # `--no-run` starts faster without it
    from demur.sandbox.runner import Runner


def run_scans(facts: Facts, change: Change, policy: Policy) -> Facts:
    for name, scan in every_scan(change, policy).items():
        facts = facts.adding(guarded(f"{name} scan", scan))
    if any(raised.code == "dangerous_operation" and raised.effect != "note" for raised in facts.objections):
        tier, reason = highest([(facts.tier, facts.tier_reason), ("M", "a dangerous operation")])
        return replace(facts, risk="high", tier=tier, tier_reason=reason)
    return facts


def run_tests(facts: Facts, change: Change, runner: "Runner | None") -> tuple[Facts, Evidence]:
    """Run the checks on the head, and then the experiments. With no runner, only read the tests."""
    if not runner or change.pin.artifact:
        return facts.adding(guarded("scan of the tests", partial(guard_oracle, change))), Evidence()
    from demur.experiments.every import every_experiment
    from demur.experiments.results import gather

    evidence = gather(change, runner)
    for name, experiment in every_experiment(change, runner, evidence).items():
        facts = facts.adding(guarded(f"{name} experiment", experiment))
    disclosures = [f"{check.name} judged by exit code alone" for check in evidence.summaries if check.by_exit_code]
    if evidence.summaries and runner.policy.sandbox.kind == "none":
        disclosures.append("no sandbox")
    return replace(facts, checks=evidence.summaries).adding(evidence.objections, disclosures), evidence


def weigh_tests(facts: Facts, change: Change, runner: "Runner", evidence: Evidence) -> Facts:
    """Find out whether the tests would notice a mistake. All that comes of it is notes."""
    seconds, disclosures = runner.policy.probe.seconds, list[str]()

    def weigh() -> Iterator[Objection]:
        from demur.experiments.compare import suites_of
        from demur.experiments.new_tests import try_on_old_source
        from demur.scans.tests.inventory import new_tests

        new, suites = list(new_tests(change)), suites_of(runner, evidence)
        yield from try_on_old_source(change, suites, new)
        if seconds:
            from demur.experiments.probe import probe

            survivors, disclosure = probe(change, suites, new, seconds)
            yield from survivors
            disclosures.append(disclosure)

    return facts.adding(list(guarded("probe", weigh)), disclosures)


def guarded(name: str, stage: Callable[[], Iterable[Objection]]) -> Iterator[Objection]:
    """A scan or an experiment that crashes leaves the review incomplete, and the others still run."""
    try:
        yield from stage()
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a parser written in Rust panics with a BaseException
        import traceback

        cause, remedy = (error.cause, error.remedy) if isinstance(error, UsageError) else (repr(error), "Report it.")
        yield objection("gate_error", f"the {name} could not run: {cause}", remedy, detail=traceback.format_exc())
