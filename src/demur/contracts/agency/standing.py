"""Compare a case's last review with the work as it is now, for `demur case check`, `export` and `archive`."""

import re
from collections.abc import Iterable
from pathlib import Path

from demur.contracts.agency.engagement import Engagement, contract_in
from demur.contracts.agency.plan import planned_size
from demur.contracts.exports.verify import is_verify_report
from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.core.events import History, frozen_contract
from demur.core.objection import objection
from demur.core.outcome import Facts, Outcome
from demur.core.pin import ChangedFile
from demur.core.record import Tier
from demur.core.rules.paths import is_paperwork
from demur.core.rules.rounds import rounds_before
from demur.core.rules.tier import highest
from demur.core.rules.verdict import has_new_contract, merge_obstacle, settle
from demur.repo.artifact import pin_artifact
from demur.repo.commits import is_ancestor, merge_base
from demur.repo.diff import changed_files
from demur.repo.git import Repository
from demur.repo.pin import patch_of, resolve
from demur.repo.store.case import Case
from demur.repo.store.state import state_folder
from demur.repo.worktree import WorkingTree

_OF_A_WORK_ORDER = re.compile(r"wo-\d+\.(_critique\.json|HALT)")


def engagement_of(repository: Repository, case: Case, folder: Path) -> Engagement:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder.", "Name the engagement's folder, which holds criteria.md.")
    facts = case.latest("review")
    if facts and facts.pin.artifact:
        facts = None
    tree = WorkingTree(repository, facts.pin.base if facts else "HEAD").tree()
    outcome = None
    if facts and not has_new_contract(facts, case.history) and not _has_changed(repository, case, facts, folder):
        outcome = _unless_unmergeable(facts, case.history)
        files, round = _work(repository, facts.files, folder), outcome.round
    else:
        changed, diffs = changed_files(repository, _base(repository, facts), tree)
        files = _work(repository, changed, folder)
        round = len(rounds_before(patch_of(files, diffs), case.history)) + 1
    frozen = frozen_contract(case.history)
    floors = [_declared_tier(folder), facts.tier if facts else None, planned_size(folder)[0]]
    return Engagement(
        folder=folder,
        root=repository.root,
        tier=highest((tier, "") for tier in floors)[0],
        round=round,
        files=files,
        tree=repository.entries(tree),
        history=case.history,
        frozen=case.record(frozen.record, Contract) if frozen else None,
        outcome=outcome,
    )


def outcome_now(repository: Repository | None, case: Case, facts: Facts, folder: Path) -> Outcome:
    """An ACCEPT holds only if the reviewed work may be merged, and is still the work that is here."""
    outcome = _unless_unmergeable(facts, case.history)
    if outcome.verdict == "ACCEPT" and _has_changed(repository, case, facts, folder):
        return _withheld(facts, case.history, "the work changed after its review")
    return outcome


def _unless_unmergeable(facts: Facts, history: History) -> Outcome:
    outcome = settle(facts, history)
    why = outcome.verdict == "ACCEPT" and merge_obstacle(facts, history)
    return _withheld(facts, history, why) if why else outcome


def _withheld(facts: Facts, history: History, why: str) -> Outcome:
    """The outcome with an objection added, so that it is no longer an ACCEPT."""
    return settle(facts.adding([objection("drift", why, "Run `demur review`.")]), history)


def _has_changed(repository: Repository | None, case: Case, facts: Facts, folder: Path) -> bool:
    pin = facts.pin
    if pin.artifact:
        with Repository.create(state_folder(repository) / "artifacts") as store:
            return pin_artifact(store, Path(pin.root, pin.artifact)).pin.tree != pin.tree
    if not repository:
        return True
    edits, _ = changed_files(repository, pin.tree, _newest_tree(repository, case, facts))
    return bool(_work(repository, edits, folder))


def _newest_tree(repository: Repository, case: Case, facts: Facts) -> str:
    """The working tree, unless the case is of another branch, or of one that was merged and deleted."""
    branch, head = f"refs/heads/{case.name}", facts.pin.head
    if repository.current_branch() == case.name or case.name.startswith("base-"):
        return WorkingTree(repository, facts.pin.base).tree()
    if tip := repository.commit(branch):
        return tip
    default = repository.default_branch() if head != facts.pin.base else None
    merged = default and is_ancestor(repository, head, default)
    return head if merged else WorkingTree(repository, facts.pin.base).tree()


def _work(repository: Repository, files: Iterable[ChangedFile], folder: Path) -> tuple[ChangedFile, ...]:
    """Without the paperwork and demur's own exports. A rename may have moved work in among them."""

    def is_work(file: ChangedFile) -> bool:
        path = repository.root / file.path
        name = f"engagement/{path.relative_to(folder)}" if path.is_relative_to(folder) else file.path
        return file.change == "renamed" or not (is_paperwork(name) or _is_export(repository, file))

    return tuple(filter(is_work, files))


def _is_export(repository: Repository, file: ChangedFile) -> bool:
    """A project may have a verify.json of its own, so demur's is known by its content."""
    if (name := Path(file.path).name) == "verify.json":
        return all(is_verify_report(repository.blob(blob) or b"") for blob in (file.old_blob, file.blob) if blob)
    return bool(_OF_A_WORK_ORDER.fullmatch(name))


def _base(repository: Repository, facts: Facts | None) -> str:
    """The reviewed base, unless the work has since been rebased past it."""
    if not facts:
        return resolve(repository, None, None)[0]
    newer = merge_base(repository, repository.default_branch() or facts.pin.base, "HEAD")
    return newer if newer and is_ancestor(repository, facts.pin.base, newer) else facts.pin.base


def _declared_tier(folder: Path) -> Tier:
    try:
        contract = contract_in(folder)
    except UsageError:
        return "M"
    tier = contract.tier or "M"
    return "M" if tier == "S" and contract.ux_heavy == "true" else tier
