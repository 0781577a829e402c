"""Which case a change belongs to.

A case is the unmerged work of one branch. It moves with that work to a new name, and ends when the target branch has
the work. A change that contains another case's work, as a stacked branch does, also answers to that case.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path

from demur.core.events import Opened, Reviewed
from demur.core.rules.deciding import borrowed_rulings
from demur.repo.branches import branch_of, branches_between, former_commits, moves_of, target_of
from demur.repo.commits import is_ancestor, log
from demur.repo.git import Repository
from demur.repo.pin import Change
from demur.repo.store.case import Case, DamagedRecords
from demur.repo.store.state import archive, case_folder, case_folders, case_lock, prepare_state, read_case
from demur.repo.store.work import Work, work_of

UNBRANCHED = "base-"
_MOST_CASES = 200
_MOST_UNCOMMITTED = 10


def case_name(repository: Repository, base: str, head: str | None) -> str:
    """The branch. Work on the default branch or a detached head is named after its base commit and its worktree."""
    worktree = "" if repository.git_dir == repository.common_dir else f"-{repository.git_dir.name}"
    return branch_of(repository, head or "HEAD") or f"{UNBRANCHED}{base[:12]}{worktree}"


def checked_out_case(repository: Repository, state: Path) -> Case:
    """The case of the branch that is checked out, under whichever name it was last used."""
    if branch := branch_of(repository, "HEAD"):
        case = read_case(state, branch)
        return case if case.history else _before_renaming(repository, state, branch) or case
    cases = (Case("", folder) for folder in case_folders(state, UNBRANCHED))
    here = (case for case in cases if not (work := work_of(repository, case)) or work.was_in(repository.root))
    return next(here, read_case(state, UNBRANCHED))


@contextmanager
def open_case(
    change: Change, state: Path, name: str, head: str | None = None, on_wait: Callable[[], None] = lambda: None
) -> Iterator[tuple[Case, list[Case]]]:
    """The case, locked for writing, and the cases beneath it, whose rulings it has taken over."""
    prepare_state(state)
    with case_lock(state, name, on_wait):
        lineage = _Lineage(change, state, name, head)
        case, born = read_case(state, name), _creation_of(change.repository, name)
        if not _is_same_branch(case, born) or lineage.has_ended(case):
            archive(state, case)
            case = read_case(state, name)
        if (former := _is_blank(case) and lineage.former_case()) and not (case.history and _is_blank(former)):
            case = _take_over(state, case, former, on_wait)
        if not case.opened or case.opened.case != name:
            case.append(Opened(name, born))
        beneath = lineage.cases_beneath()
        for ruled in borrowed_rulings(case.history, [each.history for each in beneath]):
            case.append(ruled)
        yield case, beneath


def cases_beneath(change: Change, state: Path, name: str, head: str | None) -> list[Case]:
    return _Lineage(change, state, name, head).cases_beneath()


class _Lineage:
    """How a change is related to the work of the open cases."""

    def __init__(self, change: Change, state: Path, name: str, head: str | None) -> None:
        self._change, self._state, self._name, self._repository = change, state, name, change.repository
        revisions = () if change.pin.artifact else dict.fromkeys(["HEAD", head or "HEAD"])
        own = (each for each in revisions if case_name(change.repository, change.pin.base, each) == name)
        self._revision = next(own, None)
        """None for a case that was named by hand, or is a pull request's or an artifact's. It stands alone."""

    def has_ended(self, case: Case) -> bool:
        if self._change.pin.artifact or case.name.startswith(UNBRANCHED):  # a merge gives the latter a new name
            return False
        work = work_of(self._repository, case)
        return bool(work and work.has_landed(self._change, self._target))

    def former_case(self) -> Case | None:
        """The case of this same work: before its branch was renamed, its base moved, or it was carried here."""
        if self._revision and (renamed := _before_renaming(self._repository, self._state, self._name)):
            return None if self.has_ended(renamed) else renamed
        return next((work.case for work in self._moved_here), None)

    def cases_beneath(self) -> list[Case]:
        found = [*filter(self._is_stacked_on, self._others), *self._moved_here]
        return list(dict.fromkeys(work.case for work in found if work.case.folder.exists()))

    def _is_stacked_on(self, work: Work) -> bool:
        """A change that has the work's commits may rewrite their lines. One that only had them needs the lines."""
        theirs = self._commits_of(work)
        if theirs & self._own_commits and work.goes_on_in(self._change, self._target):
            return True
        return bool(theirs & self._commits) and work.is_part_of(self._change)

    @cached_property
    def _target(self) -> str:
        """Not this run's base, or `--base HEAD~1` would shed the case's findings."""
        return target_of(self._repository, self._revision or "HEAD") or self._change.pin.base

    @cached_property
    def _others(self) -> list[Work]:
        """The work of the other branches and pull requests, the newest first."""
        found = []
        for folder in case_folders(self._state)[:_MOST_CASES] if self._revision and self._change.files else ():
            try:
                case = Case("", folder)
                is_branch = case.born or self._tip(case)
                if case.name != self._name and (is_branch or case.name.startswith((UNBRANCHED, "pr-"))):
                    found.append(work_of(self._repository, case))
            except DamagedRecords:  # it stops only the reviews of work that answers to it
                if folder in (case_folder(self._state, name) for name in self._branches_beneath):
                    raise
        return list(filter(None, found))

    @cached_property
    def _branches_beneath(self) -> list[str]:
        return branches_between(self._repository, self._change.pin.base, self._revision or "HEAD")

    @cached_property
    def _own_commits(self) -> set[str]:
        return {commit.hash for commit in log(self._repository, f"{self._change.pin.base}..{self._revision}")}

    @cached_property
    def _commits(self) -> set[str]:
        """With those that its branch had before a rebase or an amend."""
        return self._own_commits | former_commits(self._repository, self._name, self._change.pin.base)

    def _commits_of(self, work: Work) -> set[str | None]:
        """Without the one on which its branch started, which is the work of the branch beneath that."""
        seen = (event for event in work.case.history if isinstance(event, Reviewed) and event.head != event.base)
        commits = {self._tip(work.case), *(event.head for event in seen)}
        start = (each for each in commits if each and each in (work.case.born or ""))
        return commits - {each for each in start if self._repository.peeled(each, "tree") != work.last.tree}

    @cached_property
    def _moved_here(self) -> list[Work]:
        loose = (work for work in self._others if work.case.name.startswith(UNBRANCHED) or not work.is_committed)
        return [work for work in islice(loose, _MOST_UNCOMMITTED) if self._has_moved_here(work)]

    def _has_moved_here(self, work: Work) -> bool:
        """By a pull beneath work that has no branch, or by a switch of branches with the work uncommitted."""
        repository, change = self._repository, self._change
        if not work.was_in(repository.root) or not work.goes_on_in(change, self._target):
            return False
        is_on_it = is_ancestor(repository, self._tip(work.case) or work.last.head, self._revision or "HEAD")
        if work.case.name.startswith(UNBRANCHED):
            return (is_on_it and self._name.startswith(UNBRANCHED)) or work.is_part_of(change)
        has_commits = self._commits_of(work) & self._commits - {change.pin.base}
        return is_on_it and not has_commits and work.is_part_of(change, only_uncommitted=True)

    def _tip(self, case: Case) -> str | None:
        return self._repository.commit(f"refs/heads/{case.name}")


def _take_over(state: Path, case: Case, former: Case, on_wait: Callable[[], None]) -> Case:
    with case_lock(state, former.name, on_wait):
        if former.folder.exists():
            if case.history:
                archive(state, case)
            former.folder.rename(case.folder)
    return read_case(state, case.name)


def _is_blank(case: Case) -> bool:
    """Whether it holds only checks, such as a hook's, and so nothing that a later review needs."""
    events = (event for event in case.history if not isinstance(event, Opened))
    return all(isinstance(event, Reviewed) and event.mode == "check" for event in events)


def _before_renaming(repository: Repository, state: Path, branch: str) -> Case | None:
    reasons = "\n".join(move.reason for move in moves_of(repository, f"refs/heads/{branch}"))
    names = (name for name in re.findall(r"(?m)^Branch: renamed refs/heads/(\S+) to ", reasons) if name != branch)
    cases = (read_case(state, name) for name in names)
    return next(
        (case for case in cases if case.history and _is_same_branch(case, _creation_of(repository, branch))), None
    )


def _creation_of(repository: Repository, branch: str) -> str | None:
    """The entry of the reflog that created a branch. It tells the branch from a later one of the same name."""
    moves = moves_of(repository, f"refs/heads/{branch}")
    is_known = moves and moves[-1].reason.startswith("branch: Created")
    return f"{moves[-1].reason} {moves[-1].commit} {branch}@{{{moves[-1].time}}}" if is_known else None


def _is_same_branch(case: Case, born: str | None) -> bool:
    """Whatever it is called now."""
    creations = filter(None, (case.born, born))
    return len({re.sub(r"\S+@(?=\{\d+\}$)", "", creation) for creation in creations}) <= 1
