"""The stages that need no model: scans read a change, experiments run it, and its contract is checked."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.core.events import History
from demur.core.objection import Objection, objection
from demur.core.outcome import Facts
from demur.core.policy import Policy
from demur.core.rules.tier import highest
from demur.core.rules.verdict import halts, settle
from demur.core.runs import Evidence
from demur.experiments.replay import guard_oracle
from demur.pipeline.settings import Settings
from demur.pipeline.submission import Submission
from demur.repo.pin import Change
from demur.sandbox.threads import Background, side_by_side
from demur.scans.every import every_scan

if TYPE_CHECKING:  # `--no-run` starts faster without it
    from demur.sandbox.runner import Runner

Beside = Callable[[Evidence], None] | None
"""Other work to do while the experiments run."""


def scan_submission(
    facts: Facts, submission: Submission, policy: Policy, runner: "Runner | None"
) -> tuple[Facts, "Runner | None"]:
    """Also gives the runner, if it may still be used: a secret could not be taken back from a fleet's remote."""
    change, case = submission.change, submission.case
    facts = run_scans(facts, change, policy)
    if runner and runner.engine and any(cause.code == "secret_added" for cause in halts(case.outcome(facts))):
        message = "nothing was sent to the fleet, because the change adds a secret"
        unrun = objection("tests_not_run", message, "Settle the secret, and run the same command again.")
        facts, runner = facts.adding([unrun]), None
    return _check_contract(facts, change, case.history, submission.engagement) if facts.files else facts, runner


def run_scans(facts: Facts, change: Change, policy: Policy) -> Facts:
    for name, scan in every_scan(change, policy).items():
        facts = facts.adding(guarded(f"{name} scan", scan))
    if any(raised.code == "dangerous_operation" and raised.effect != "note" for raised in facts.objections):
        tier, reason = highest([(facts.tier, facts.tier_reason), ("M", "a dangerous operation")])
        return replace(facts, risk="high", tier=tier, tier_reason=reason)
    return facts


def run_experiments(
    facts: Facts, submission: Submission, runner: "Runner | None", renews_calls: bool = False, beside: Beside = None
) -> tuple[Facts, Evidence]:
    facts, evidence = run_tests(facts, submission.change, runner, renews_calls, beside)
    if runner and evidence.has_tests and not halts(submission.case.outcome(facts)):
        facts = _weigh_tests(facts, submission.change, runner, evidence)
    return facts, evidence


def run_tests(
    facts: Facts, change: Change, runner: "Runner | None", renews_calls: bool = False, beside: Beside = None
) -> tuple[Facts, Evidence]:
    """Run the checks on the head, and then the experiments. With no runner, only read the tests."""
    if not runner or change.pin.artifact:
        return facts.adding(guarded("scan of the tests", partial(guard_oracle, change))), Evidence()
    from demur.experiments.earlier import EarlierRuns
    from demur.experiments.every import every_experiment
    from demur.experiments.results import gather

    evidence = gather(change, runner, earlier=EarlierRuns(facts.case, renews_calls))
    uncovered, evidence = _cover_lines(change, runner, evidence)
    every = [guarded(f"{name} experiment", each) for name, each in every_experiment(change, runner, evidence).items()]
    other = Background(partial(beside, evidence)) if beside else None
    for raised in side_by_side(list, every) if runner.keeps_runs_apart else every:
        facts = facts.adding(raised)
    if other:
        other.result()
    return with_evidence(facts, runner, evidence).adding(uncovered), evidence


def with_evidence(facts: Facts, runner: "Runner", evidence: Evidence) -> Facts:
    facts = replace(facts, checks=evidence.summaries, lines=evidence.lines)
    is_unconfined = bool(evidence.summaries) and runner.policy.sandbox.kind == "none"
    return facts.adding(evidence.objections, [*facts.exit_code_disclosures, *["no sandbox"] * is_unconfined])


def _cover_lines(change: Change, runner: "Runner", evidence: Evidence) -> tuple[list[Objection], Evidence]:
    """A suite that fails stops short of lines that it would run, so nothing is said of them then."""
    from demur.experiments.compare import suites_of
    from demur.experiments.coverage.lines import covered_lines, not_covered

    mode = runner.policy.tests.coverage
    if mode == "off" or evidence.has_failed:
        return [], evidence
    lines = covered_lines(change, suites_of(runner, evidence), blocks := mode == "block")
    return list(not_covered(change, lines, blocks)), replace(evidence, lines=lines)


def _weigh_tests(facts: Facts, change: Change, runner: "Runner", evidence: Evidence) -> Facts:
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


def compare_behaviour(
    facts: Facts, submission: Submission, settings: Settings, runner: "Runner | None", evidence: Evidence
) -> Facts:
    """Call the changed functions in the old and the new code. Only in a refactoring can that stop the change."""
    change, is_refactoring = (
        submission.change,
        settings.refactor or bool(facts.contract and facts.contract.is_refactoring),
    )
    is_edited = any(file.kind == "code" and file.old_blob for file in change.files)
    is_due = is_refactoring or (is_edited and evidence.has_tests and settings.policy.behaviour.calls)
    if not runner or not is_due or change.pin.artifact or halts(submission.case.outcome(facts)):
        return facts

    def compare() -> Iterator[Objection]:
        nonlocal facts
        from demur.experiments.behaviour import diff_behaviour
        from demur.experiments.compare import suites_of

        is_wide = is_refactoring or settings.max_effort
        found = diff_behaviour(change, runner, suites_of(runner, evidence), is_refactoring, is_wide)
        counts = {"refactoring" if is_refactoring else "compared": found.comparison}
        facts = replace(facts, **counts).adding((), found.disclosures)
        yield from found.objections

    objections = list(guarded("behaviour diff", compare))
    if not is_refactoring and (errors := [raised.message for raised in objections if raised.code == "gate_error"]):
        return facts.adding((), errors)
    return facts.adding(objections)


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


def assess_criteria(
    facts: Facts, change: Change, policy: Policy, runner: "Runner | None", evidence: Evidence, final: bool
) -> Facts:
    """Look for each criterion's evidence. It is `final` once the panel has had its chance to propose some."""
    if not facts.contract:
        return facts
    from demur.contracts.evidence.criteria import assess
    from demur.contracts.evidence.named_tests import NamedTests
    from demur.experiments.checks import all_checks
    from demur.scans.tests.written import WrittenTests

    tests = NamedTests(all_checks(change, policy), evidence, WrittenTests(change))
    criteria, objections = assess(facts.contract, change, runner, tests, facts.assessments, final)
    return replace(facts, criteria=criteria).adding(objections)


def _check_contract(facts: Facts, change: Change, history: History, engagement: Path | None) -> Facts:
    """What the contract requires before any criterion is looked at, and an engagement's paperwork."""
    contract = facts.contract
    if proposed := facts.proposed_contract:
        from difflib import unified_diff

        action = "A person adopts it with `demur case amend --reason ...`; or restore the file."
        message = "the contract differs from the one frozen for this case, which still applies"
        detail = "\n".join(unified_diff(_listed(contract), _listed(proposed), "frozen", "now", lineterm=""))
        facts = facts.adding([objection("contract_changed", message, action, subject=proposed.hash, detail=detail)])
    if contract:
        from demur.contracts.evidence.requirements import requirements

        needs = partial(requirements, change.repository.root, contract, engagement, settle(facts, history).round)
        facts = facts.adding(
            guarded("check of the contract", needs), ["the contract is the author's own"] * contract.from_author
        )
    if engagement:
        from demur.contracts.agency.checks import objections

        facts = facts.adding(guarded("check of the paperwork", partial(objections, change, facts, history)))
    return facts


def _listed(contract: Contract | None) -> list[str]:
    return msgspec.json.format(msgspec.json.encode(contract and replace(contract, source="")).decode()).splitlines()
