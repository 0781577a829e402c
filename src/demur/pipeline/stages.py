"""The stages that `--no-run` keeps: scans read a change, and its contract is checked."""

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
from demur.pipeline.submission import Submission
from demur.repo.pin import Change
from demur.scans.every import every_scan

if TYPE_CHECKING:  # `--no-run` starts faster without it
    from demur.sandbox.runner import Runner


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


def read_tests(change: Change) -> Iterator[Objection]:
    """What syntax alone says of the changed tests, where they are not replayed."""
    return guarded("scan of the tests", partial(guard_oracle, change))


def with_evidence(facts: Facts, policy: Policy, evidence: Evidence) -> Facts:
    facts = replace(facts, checks=evidence.summaries, lines=evidence.lines)
    is_unconfined = bool(evidence.summaries) and policy.sandbox.kind == "none"
    return facts.adding(evidence.objections, [*facts.exit_code_disclosures, *["no sandbox"] * is_unconfined])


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
