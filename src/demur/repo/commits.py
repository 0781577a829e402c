"""Ask about commits and branches, and make them without a checkout."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from demur.core.errors import UsageError
from demur.core.pin import REGULAR, Edit
from demur.repo.files import decode
from demur.repo.git import Repository, working_in

NAME, EMAIL = "demur", "demur@localhost"

_MOVED = "demur build"
_MOST = 2**31 - 1  # the largest count that git reads
_NOBODY = ("-c", f"user.name={NAME}", "-c", f"user.email={EMAIL}")


class Commit(NamedTuple):
    hash: str
    tree: str
    parents: list[str]
    subject: str
    message: str


def log(
    repository: Repository,
    revisions: str,
    most: int = _MOST,
    *,
    merges: bool = True,
    first_parent: bool = False,
    since: datetime | None = None,
) -> list[Commit]:
    """The commits of a revision or a range, the newest first."""
    options = [f"--max-count={min(most, _MOST)}", "--encoding=UTF-8", "--format=%x00%H%x00%T%x00%P%x00%s%x00%B%x00"]
    options += ["--first-parent" if first_parent else "--date-order", *["--no-merges"] * (not merges)]
    options += [f"--since={since:%Y-%m-%d %H:%M:%S} +0000"] if since else []
    fields = decode(repository.run("rev-list", *options, revisions, "--")).split("\0")
    rows = (fields[at : at + 5] for at in range(1, len(fields), 6))
    return [Commit(hash, tree, parents.split(), subject, message) for hash, tree, parents, subject, message in rows]


def merge_base(repository: Repository, one: str, other: str) -> str | None:
    """None if they share no history."""
    return repository.ask("merge-base", one, other)


def is_ancestor(repository: Repository, old: str, new: str) -> bool:
    """A commit that the repository does not have is the ancestor of none."""
    return bool(repository.commit(old)) and repository.ask("merge-base", "--is-ancestor", old, new) is not None


def commit(repository: Repository, tree: str, message: str, *parents: str) -> str:
    identity = () if repository.ask("var", "GIT_COMMITTER_IDENT", no=(128,)) else _NOBODY
    lineage = (word for parent in parents for word in ("-p", parent))
    return repository.line(*identity, "commit-tree", "--no-gpg-sign", *lineage, tree, stdin=message.encode())


def commit_everything(repository: Repository, message: str) -> None:
    """In a repository of demur's own, as `git add -A` and `git commit` do."""
    repository.run("add", "--all")
    repository.run(*_NOBODY, "commit", "--quiet", "-m", message)


def start_branch(repository: Repository, name: str, start: str) -> None:
    """In a repository of demur's own, since it checks the branch out."""
    repository.run("checkout", "--quiet", "-b", name, start)


def tree_with(repository: Repository, start: str, files: Mapping[str, str]) -> str:
    return write_tree(repository, [Edit(path, text.encode()) for path, text in files.items()], start)


def write_tree(repository: Repository, files: Iterable[Edit], start: str = "--empty") -> str:
    with repository.private_index(start) as index:
        for file in files:
            blob = repository.line("hash-object", "-w", "--stdin", stdin=file.content or b"")
            repository.run("update-index", "--add", "--cacheinfo", file.mode or REGULAR, blob, file.path, index=index)
        return repository.line("write-tree", index=index)


def tree_of_folder(repository: Repository, folder: Path, names: Iterable[str]) -> str:
    """These files and subfolders of any folder, ignored or not."""
    with repository.private_index() as index:
        repository.run(*working_in(folder, repository.git_dir), "add", "--force", "--", *names, index=index)
        return repository.line("write-tree", index=index)


def merged_tree(repository: Repository, ours: str, theirs: str) -> str | None:
    """None on a conflict."""
    return repository.ask(*repository.apart(), "merge-tree", "--write-tree", ours, theirs)


def is_checked_out(repository: Repository, branch: str) -> bool:
    return f"branch refs/heads/{branch}" in repository.line("worktree", "list", "--porcelain").splitlines()


def move_branch(repository: Repository, branch: str, head: str) -> None:
    """Never away from a commit that someone else put there."""
    ref = f"refs/heads/{branch}"
    tip = repository.commit(ref)
    if tip and not is_ancestor(repository, tip, head) and _last_move(repository, ref) != _MOVED:
        remedy = f"Keep them under another name (`git branch -m {branch} NAME`), and run `demur resume`."
        raise UsageError(f"{branch} got commits from someone else while the build ran.", remedy)
    repository.run("update-ref", "--create-reflog", "-m", _MOVED, ref, head, tip or "")


def _last_move(repository: Repository, ref: str) -> str:
    return repository.line("log", "-g", "-1", "--format=%gs", ref, "--")
