"""Commits and branches that demur makes itself, without a checkout."""

from collections.abc import Mapping

from demur.core.errors import UsageError
from demur.core.pin import REGULAR
from demur.repo.git import Repository, decode

_MOVED = "demur build"


def commit(repository: Repository, tree: str, message: str, *parents: str) -> str:
    known = repository.ask("var", "GIT_COMMITTER_IDENT")
    identity = () if known else ("-c", "user.name=demur", "-c", "user.email=demur@localhost")
    lineage = (word for parent in parents for word in ("-p", parent))
    made = repository.run(*identity, "commit-tree", "--no-gpg-sign", *lineage, tree, stdin=message.encode())
    return decode(made).strip()


def tree_with(repository: Repository, start: str, files: Mapping[str, str]) -> str:
    with repository.private_index() as index:
        repository.run("read-tree", start, index=index)
        for path, text in files.items():
            blob = decode(repository.run("hash-object", "-w", "--stdin", stdin=text.encode())).strip()
            repository.run("update-index", "--add", "--cacheinfo", REGULAR, blob, path, index=index)
        return decode(repository.run("write-tree", index=index)).strip()


def merged_tree(repository: Repository, ours: str, theirs: str) -> str | None:
    """None on a conflict."""
    return repository.ask(*repository.apart(), "merge-tree", "--write-tree", ours, theirs, strict=True)


def is_ancestor(repository: Repository, old: str, new: str) -> bool:
    return repository.ask("merge-base", "--is-ancestor", old, new) is not None


def is_checked_out(repository: Repository, branch: str) -> bool:
    return f"branch refs/heads/{branch}" in decode(repository.run("worktree", "list", "--porcelain")).splitlines()


def move_branch(repository: Repository, branch: str, head: str) -> None:
    """Never away from a commit that someone else put there."""
    ref = f"refs/heads/{branch}"
    tip = repository.commit(ref)
    if tip and not is_ancestor(repository, tip, head) and not _was_moved_by_demur(repository, ref):
        remedy = f"Keep them under another name (`git branch -m {branch} NAME`), and run `demur resume`."
        raise UsageError(f"{branch} got commits from someone else while the build ran.", remedy)
    repository.run("update-ref", "--create-reflog", "-m", _MOVED, ref, head, tip or "")


def _was_moved_by_demur(repository: Repository, ref: str) -> bool:
    return repository.ask("log", "-g", "-1", "--no-show-signature", "--format=%gs", ref) == _MOVED
