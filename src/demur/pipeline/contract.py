"""A case's contract: read it, freeze it, and tell which one applies."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.core.events import Frozen, frozen_contract
from demur.repo.files import read_given
from demur.repo.masking import masked
from demur.repo.pin import Change
from demur.repo.store.case import Case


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


def contract_in_force(
    case: Case, given: Contract | None, beneath: Sequence[Case]
) -> tuple[Contract | None, Contract | None]:
    """The contract that applies, and an edit to it that waits for a person. A case's first contract is frozen.

    A case with none answers to that of a case beneath it, for as long as it contains that case's work.
    """
    given = masked(given)  # more secrets are known now than when it was read
    if not (frozen := stored_contract(case)):
        if given:
            freeze(case, given)
        return given or next(filter(None, map(stored_contract, beneath)), None), None
    if not given:
        with suppress(UsageError):  # the frozen contract stands, whatever has become of its file
            given = load_contract(Path(frozen.source))
    return frozen, given if given and given.hash != masked(frozen).hash else None
