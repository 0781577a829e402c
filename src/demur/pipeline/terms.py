"""What a change is held to: its contract, frozen for the case, and the engagement that it belongs to."""

import dataclasses
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec.structs import replace

from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.core.events import Frozen, frozen_contract
from demur.core.options import Options
from demur.core.pin import SYMLINK, Edit
from demur.core.policy import Policy
from demur.core.record import Record
from demur.repo.config.policy import read_given
from demur.repo.masking import masked
from demur.repo.pin import Change
from demur.repo.scratch import scratch_folder
from demur.repo.snapshot import materialise
from demur.repo.store.case import Case

_MARKS = ("criteria.md", "handoff.md")


class Terms(Record, frozen=True):
    contract: Contract | None = None
    proposed: Contract | None = None
    """An edit to the frozen contract."""
    engagement: Path | None = None


def with_its_engagement(stack: ExitStack, change: Change) -> Change:
    """The paperwork of a head that is not checked out, as in CI, is read from a copy of that head."""
    repository, head = change.repository, change.head
    has_paperwork = any(repository.read(head, f"engagement/{name}") is not None for name in _MARKS)
    if not has_paperwork or repository.commit("HEAD") == change.pin.head:
        return change
    copy = stack.enter_context(scratch_folder("head"))
    links = (path for path, mode in repository.modes(head).items() if mode == SYMLINK)  # could lead to any file
    materialise(repository, head.edited(*(Edit(path, None) for path in links)), copy)
    return dataclasses.replace(change, copy=copy)


def engagement_in(root: Path, policy: Policy) -> Path | None:
    folder, profile = root / "engagement", policy.review.profile
    present = any((folder / name).is_file() for name in _MARKS)
    return folder if profile == "agency" or (profile == "auto" and present) else None


def load_contract(path: Path) -> Contract:
    from demur.contracts.formats.contract import read_contract

    return masked(replace(read_contract(read_given(path, "--contract"), path.name), source=str(path.resolve())))


def given_contract(options: Options, change: Change, engagement: Path | None) -> Contract | None:
    path = Path(options.cwd, options.contract) if options.contract else engagement and engagement / "criteria.md"
    if not path:
        return None
    contract = load_contract(path)
    if path.is_relative_to(change.on_disk) and change.copy:  # the copy is gone when the command ends
        contract = replace(contract, source=str(change.repository.root / path.relative_to(change.copy)))
    return replace(contract, from_author=is_in(change, contract.source))


def is_in(change: Change, source: str) -> bool:
    return any(str(Path(change.pin.root, file.path)) == source for file in change.files)


def stored_contract(case: Case) -> Contract | None:
    frozen = frozen_contract(case.history)
    return case.record(frozen.record, Contract) if frozen else None


def freeze(case: Case, contract: Contract, by: str = "", reason: str = "") -> None:
    contract = masked(contract)  # as it is stored, so that the hash is of the record
    case.append(Frozen(case.keep(contract), contract.hash, by, reason))


def terms_of(case: Case, given: Contract | None, engagement: Path | None) -> Terms:
    """The first contract that a case is given is frozen, and applies from then on without the flag."""
    given = masked(given)  # more secrets are known now than when it was read
    if not (frozen := stored_contract(case)):
        if given:
            freeze(case, given)
        return Terms(given, None, engagement)
    if not given:
        with suppress(UsageError):  # the frozen contract stands, whatever has become of its file
            given = load_contract(Path(frozen.source))
    return Terms(frozen, given if given and given.hash != masked(frozen).hash else None, engagement)
