"""Pin a change: settle what its base and head are, once."""

import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from demur.core.errors import UsageError
from demur.core.pin import ChangedFile, Pin, Tree
from demur.core.record import digest
from demur.repo.branches import target_of
from demur.repo.commits import merge_base
from demur.repo.diff import changed_files, without_positions
from demur.repo.files import decode
from demur.repo.git import Repository
from demur.repo.worktree import Untracked, WorkingTree, refuse_merge_in_progress


@dataclass(frozen=True, eq=False)
class Change:
    repository: Repository
    pin: Pin
    files: tuple[ChangedFile, ...]
    diffs: dict[str, str]
    """The hunks of every changed text file, by path."""
    current_tree: Callable[[], str]
    """Looks again at what was pinned."""
    untracked: Untracked = Untracked()  # noqa: RUF009 (a tuple)
    copy: Path | None = None
    """The head's files, when they are needed on disk and the head is not checked out."""
    target: tuple[str, str] | None = None
    """The name and the tip of the branch that it is to be merged into, if that has moved on from the base."""

    @property
    def on_disk(self) -> Path:
        return self.copy or self.repository.root

    @property
    def base(self) -> Tree:
        return Tree(self.pin.base)

    @property
    def head(self) -> Tree:
        return Tree(self.pin.tree)

    def text(self, blob: str | None) -> str:
        return decode(self.repository.blob(blob) or b"") if blob else ""

    def has_moved(self) -> bool:
        return self.current_tree() != self.pin.tree

    def trailers(self) -> str:
        """The names that the change's commits give as their authors and helpers."""
        names = "--format=%an <%ae>%n%(trailers:key=Co-authored-by,key=Assisted-by,key=Generated-by,valueonly)"
        return self.repository.line("rev-list", names, f"{self.pin.base}..{self.pin.head}")


def pin_change(repository: Repository, base: str | None = None, head: str | None = None) -> Change:
    """With no head, the change is the working tree's."""
    base = base or target_of(repository, head or "HEAD")
    base_commit, head_commit = resolve(repository, base, head)
    working = WorkingTree(repository, base_commit)
    if head is None:
        refuse_merge_in_progress(repository)
    tree = working.tree() if head is None else tree_of(repository, head_commit)
    files, diffs = changed_files(repository, base_commit, tree)
    pin = Pin(str(repository.root), base_commit, head_commit, tree, patch_of(files, diffs))
    look_again = working.tree if head is None else partial(tree_of, repository, head)
    target = moved_target(repository, base, base_commit)
    return Change(repository, pin, tuple(files), diffs, look_again, working.untracked, target=target)


def change_between(repository: Repository, pin: Pin, base: str, revision: str) -> Change:
    """Another change beside a pinned one, from exactly this base: what a branch has gained, or a merge."""
    tree = tree_of(repository, revision)
    files, diffs = changed_files(repository, base, tree)
    return Change(repository, replace(pin, base=base, tree=tree), tuple(files), diffs, lambda: tree)


def moved_target(repository: Repository, base: str | None, base_commit: str) -> tuple[str, str] | None:
    """The name and the tip of the branch that a change is to be merged into, if that has moved on from its base."""
    name = base or base_commit
    return (name, tip) if (tip := repository.commit(name) or base_commit) != base_commit else None


def patch_of(files: Iterable[ChangedFile], diffs: Mapping[str, str]) -> str:
    """A hash of the diff that ignores line numbers."""

    def content(file: ChangedFile) -> str | None:
        return without_positions(diffs[file.path]) if file.path in diffs else file.blob

    return digest([(file.old_path, file.path, file.mode, content(file)) for file in files])


def tree_of(repository: Repository, revision: str) -> str:
    if tree := repository.peeled(revision, "tree"):
        return tree
    raise _unknown(revision)


def _unknown(revision: str) -> UsageError:
    cause = f"{shlex.quote(revision)} is not a commit in this repository."
    return UsageError(cause, "Check its spelling, or `git fetch` it.")


def resolve(repository: Repository, base: str | None, head: str | None) -> tuple[str, str]:
    """The merge base and the head commit."""
    head_commit = repository.commit(head or "HEAD")
    if not head_commit and not repository.commit("HEAD"):
        remedy = 'Commit a starting point first: `git commit --allow-empty -m "Start"`.'
        raise UsageError("The repository has no commits, so a change has no base.", remedy)
    target = base or target_of(repository, head or "HEAD")
    target_commit = target and repository.commit(target)
    if head_commit and target_commit and (common := merge_base(repository, target_commit, head_commit)):
        return common, head_commit

    if head_commit and repository.line("rev-parse", "--is-shallow-repository") == "true":
        fetch = "git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'"
        cause = f"This clone is shallow and has no merge base with {target or 'the default branch'}."
        raise UsageError(cause, f"Fetch its history: `{fetch}`.")
    if not target:
        raise UsageError("There is no origin/HEAD, main or master to compare with.", "Name the base: `--base REV`.")
    if not head_commit or not target_commit:
        raise _unknown(target if head_commit else head or "HEAD")
    raise UsageError(f"{target} shares no history with the change.", "Name the branch that it grew from: `--base REV`.")
