"""A case's contract: read it, freeze it, and hold the change to it."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.core.events import Frozen, History, frozen_contract
from demur.core.objection import objection
from demur.core.outcome import Facts
from demur.core.policy import Policy
from demur.core.rules.verdict import settle
from demur.core.runs import Evidence
from demur.pipeline.agency import paperwork_objections
from demur.pipeline.stages import guarded
from demur.repo.files import read_given
from demur.repo.masking import masked
from demur.repo.pin import Change
from demur.repo.store.case import Case

if TYPE_CHECKING:  # `--no-run` starts faster without it
    from demur.sandbox.runner import Runner


def load_contract(path: Path) -> Contract:
    from demur.contracts.formats.contract import read_contract

    return masked(replace(read_contract(read_given(path, "--contract"), path.name), source=str(path.resolve())))


def given_contract(path: Path, change: Change) -> Contract:
    contract = load_contract(path)
    if change.copy and path.is_relative_to(change.copy):  # the copy is gone when the command ends
        contract = replace(contract, source=str(change.repository.root / path.relative_to(change.copy)))
    is_in_change = any(str(Path(change.pin.root, file.path)) == contract.source for file in change.files)
    return replace(contract, from_author=is_in_change)


def stored_contract(case: Case) -> Contract | None:
    frozen = frozen_contract(case.history)
    return case.record(frozen.record, Contract) if frozen else None


def freeze(case: Case, contract: Contract, by: str = "", reason: str = "") -> None:
    contract = masked(contract)  # as it is stored, so that the hash is of the record
    case.append(Frozen(case.keep(contract), contract.hash, by, reason))


def contract_in_force(case: Case, given: Contract | None) -> tuple[Contract | None, Contract | None]:
    """The contract that applies, and an edit to it that waits for a person. A case's first contract is frozen."""
    given = masked(given)  # more secrets are known now than when it was read
    if not (frozen := stored_contract(case)):
        if given:
            freeze(case, given)
        return given, None
    if not given:
        with suppress(UsageError):  # the frozen contract stands, whatever has become of its file
            given = load_contract(Path(frozen.source))
    return frozen, given if given and given.hash != masked(frozen).hash else None


def check_contract(facts: Facts, change: Change, history: History, engagement: Path | None) -> Facts:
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
        facts = facts.adding(guarded("check of the paperwork", partial(paperwork_objections, change, facts, history)))
    return facts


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


def _listed(contract: Contract | None) -> list[str]:
    return msgspec.json.format(msgspec.json.encode(contract and replace(contract, source="")).decode()).splitlines()
