"""Find what was recorded, and add a person's decisions to it. Nothing here runs a test or calls a model."""

import getpass
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.core.outcome import Facts, Outcome
from demur.core.rules.deciding import Decision, decide, waiting
from demur.pipeline.contract import freeze, load_contract, stored_contract
from demur.repo.branches import target_of
from demur.repo.git import Repository
from demur.repo.pin import pin_change
from demur.repo.store.case import Case
from demur.repo.store.identity import case_name, checked_out_case
from demur.repo.store.metrics import append_metrics
from demur.repo.store.state import all_cases, case_lock, read_case, state_folder
from demur.repo.store.work import work_of
from demur.repo.worktree import WorkingTree


class Stored(NamedTuple):
    """A review or a check that was recorded, and its outcome after any rulings since."""

    case: Case
    facts: Facts
    outcome: Outcome


def decisive(newest_first: Iterable[Stored]) -> Stored | None:
    """Which of several reviews of one tree counts. A rejection is not undone by asking again in another case."""
    return min(newest_first, key=lambda each: each.outcome.status != "failed", default=None)


def current_case(repository: Repository | None, name: str | None) -> Case:
    """The named case, or that of the checked-out branch.

    A build, a pull request or an artifact that was reviewed since stands in for it only if no work here has a case.
    """
    state = state_folder(repository)
    if name:
        return read_case(state, name)
    own = checked_out_case(repository, state) if repository else read_case(state, "artifact-")
    for case in all_cases(state, own.folder.name, "artifact-", "demur-", "pr-"):
        if case.folder == own.folder or not repository or _stands_in(repository, case, own):
            return case
    return own


def _stands_in(repository: Repository, other: Case, own: Case) -> bool:
    """An artifact belongs to no branch, and the pull request of the checked-out commit is this same work."""
    work, theirs = work_of(repository, own), work_of(repository, other)
    if not work or other.name.startswith("artifact-"):
        return True
    if other.name.startswith("pr-") and theirs and theirs.last.head == repository.commit("HEAD"):
        return True
    try:
        change = pin_change(repository)
    except UsageError:
        return False
    return {file.path for file in change.files}.isdisjoint(file.path for file in work.facts.files)


def waiting_build(repository: Repository | None, own: Case) -> Case | None:
    """A build that was used since this case, and waits for a person."""
    last = next(all_cases(state_folder(repository), own.folder.name, "demur-"), own)
    facts = last.latest("review", "build") if last.folder != own.folder else None
    return last if facts and waiting(last.outcome(facts)) else None


def last_facts(case: Case) -> Facts:
    if facts := case.latest("review", "check", "build"):
        return facts
    raise UsageError("Nothing has been reviewed here yet.", "Run `demur review` or `demur check` first.")


def facts_to_decide(case: Case) -> Facts:
    """A later check of the same tree, such as a hook's, does not hide the review's decisions."""
    last, review = last_facts(case), case.latest("review")
    if review and last.mode == "check" and (review.pin.tree, review.pin.base) == (last.pin.tree, last.pin.base):
        return review
    return last


def news_of(repository: Repository | None, case: Case, facts: Facts) -> str:
    """What has happened to the work since these facts were found. One word, or empty if nothing has."""
    if not repository or facts.pin.artifact or not (work := work_of(repository, case)):
        return ""
    tip = repository.commit(f"refs/heads/{case.name}")
    if (target := target_of(repository, case.name if tip else "HEAD")) and work.is_mostly_in(target):
        return "merged"
    if case.name == case_name(repository, facts.pin.base, None):
        return "changed" if WorkingTree(repository, facts.pin.base).tree() != facts.pin.tree else ""
    if not tip:
        return "deleted" if case.born else ""
    return "changed" if tip != facts.pin.head and repository.peeled(tip, "tree") != facts.pin.tree else ""


def facts_with(case: Case, id: str) -> Facts:
    """The last facts, or the last review's if only those have this id: a check does not close a finding."""
    candidates = filter(None, (last_facts(case), case.latest("review")))
    return next((facts for facts in candidates if _mentions(case.outcome(facts), id)), last_facts(case))


def _mentions(outcome: Outcome, id: str) -> bool:
    ids = [*(each.id for each in outcome.objections), *(each.id for each in outcome.findings)]
    return id.lower() in map(str.lower, [*ids, *(seat.id for seat in outcome.seats)])


@contextmanager
def writable(repository: Repository | None, case: Case) -> Iterator[Case]:
    """The same case under its lock, read afresh."""
    state = state_folder(repository)
    with case_lock(state, case.name):
        yield read_case(state, case.name)


def person(repository: Repository | None) -> str:
    return (repository and repository.setting("user.name")) or getpass.getuser()


def record_decision(
    repository: Repository | None, case: Case, decision: Decision, seen: Facts | None = None
) -> Outcome:
    """The ruling is on the facts that the person had before them, even if a review has ended since."""
    facts = seen or facts_to_decide(case)
    with writable(repository, case) as case:
        case.append(decide(facts, case.history, decision))
        append_metrics(case, facts, case.outcome(facts), is_ruling=True)
        return case.outcome(facts_to_decide(case))


def amend(repository: Repository | None, case: Case, path: Path | None, reason: str) -> Contract:
    """Adopt the given file, else the edit that is waiting, else the frozen contract's file as it now is."""
    facts, frozen = case.latest("review", "check"), stored_contract(case)
    if not frozen:
        raise UsageError("This case has no contract to amend.", "Give it one: `demur review --contract FILE`.")
    waiting = facts.proposed_contract if facts and not path else None
    source = path or Path((waiting or frozen).source)
    contract = waiting if waiting and not source.exists() else load_contract(source)
    if contract.hash == frozen.hash:
        raise UsageError(f"{source} says the same as the frozen contract.", "Edit it first, or name another file.")
    with writable(repository, case) as case:
        freeze(case, contract, person(repository), reason)
    return contract
