"""Which branch a change is to be merged into, and where a branch has been."""

import os
import re
from functools import partial, reduce
from typing import NamedTuple

from demur.repo.commits import is_ancestor, merge_base
from demur.repo.git import Repository

_TARGET_VARIABLES = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME")
# The base supplies the policy and is not reviewed. A branch may also track its own published copy, or a stranger's
# work, so only the project's own remotes count, and there only these names or a branch that takes pull requests.
_INTEGRATION = re.compile(
    r"main|master|trunk|dev(el(op(ment)?)?)?|integration|next|beta|canary|stag(e|ing)|stable|prod(uction)?"
    r"|(releases?|maint(enance)?|stable|support)(/.+|-v?\d.*)?|v?\d+(\.(\d+|x))+|v\d+"
)
_MERGED_REQUEST = re.compile(
    r"\A(\S* Merge pull request #\d|noreply@github\.com .*\(#\d+\)$)|^See merge request ", re.M
)
"""A commit that a forge made, as its committer's address and its message."""
_SHARED = ("develop", "trunk")
"""Work that is done on one of these, as on the default branch, is compared with the remote's copy."""
_REMOTES = ("origin", "upstream")


class Move(NamedTuple):
    """An entry of a reflog."""

    commit: str
    time: int
    reason: str


def target_of(repository: Repository, revision: str = "HEAD") -> str | None:
    """The branch that this is to be merged into: the local copy or a remote's, whichever is fresher."""
    head, own, default = repository.commit(revision), _branch(repository, revision), _default(repository)
    settings = _settings(repository)
    remotes = [settings.get(f"{default}.remote", "origin"), *_REMOTES]
    tracked = settings.get(f"{own}.merge", "").removeprefix("refs/heads/")
    may_count = settings.get(f"{own}.remote") in (".", *remotes) and (tracked != own or own in _SHARED)
    is_integration = may_count and (_INTEGRATION.fullmatch(tracked) or _left_at_a_merge(repository, own, tracked))
    requested = [*map(os.environ.get, _TARGET_VARIABLES), settings.get(f"{own}.gh-merge-base")]
    for name in filter(None, [*requested, tracked if is_integration else None, default]):
        copies = [f"{remote}/{name}" for remote in dict.fromkeys(remotes)] + [name] * (name != own)
        if found := [copy for copy in copies if repository.commit(copy)]:
            return reduce(partial(_fresher, repository, head), found)
    return repository.default_branch()


def branch_of(repository: Repository, revision: str) -> str | None:
    """The branch, local or remote, that a revision names, unless that is the default branch."""
    name = _branch(repository, revision)
    return None if name in (None, "main", "master") or name == _default(repository) else name


def moves_of(repository: Repository, ref: str, most: int = -1) -> list[Move]:
    """Its reflog, the newest entry first. Empty if there is no such ref."""
    if not repository.commit(ref):
        return []
    listing = repository.line("log", "-g", f"--max-count={most}", "--date=unix", "--format=%H %gd %gs", ref, "--")
    rows = re.findall(r"^(\w+) \S+@\{(\d+)\} ?(.*)$", listing, re.M)
    return [Move(commit, int(time), reason) for commit, time, reason in rows]


def former_commits(repository: Repository, branch: str, base: str) -> set[str]:
    """Those on which a branch has stood, or one on which it is stacked."""
    branches, commits = [branch], set[str]()
    for name in branches:
        moves = moves_of(repository, f"refs/heads/{name}")
        commits |= {move.commit for move in moves}
        if moves and not is_ancestor(repository, moves[-1].commit, base):
            query = ("for-each-ref", "--format=%(refname:lstrip=2)", "--points-at", moves[-1].commit, "refs/heads")
            branches += [each for each in repository.line(*query).split() if each not in branches]
    return commits


def branches_between(repository: Repository, base: str, head: str) -> list[str]:
    """Those whose commits the head has, and the base lacks."""
    query = ("for-each-ref", "--format=%(refname:lstrip=2)", f"--merged={head}", f"--no-merged={base}", "refs/heads")
    return repository.line(*query).split()


def _left_at_a_merge(repository: Repository, branch: str | None, tracked: str) -> bool:
    """Whether a branch was cut from the one that it tracks, and leaves it where a pull request was merged."""
    moves, upstream = moves_of(repository, f"refs/heads/{branch}"), repository.commit(f"{branch}@{{upstream}}")
    if not (moves and upstream and re.fullmatch(rf"branch: Created from (.+/)?{re.escape(tracked)}", moves[-1].reason)):
        return False
    fork = merge_base(repository, moves[0].commit, upstream)
    return bool(fork and _MERGED_REQUEST.search(repository.line("log", "-1", "--format=%ce %B", fork, "--")))


def _branch(repository: Repository, revision: str) -> str | None:
    ref = repository.ask("rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", revision)
    found = re.fullmatch(r"refs/(?:heads|remotes/[^/]+)/(.+)", ref or "")
    return found[1] if found else None


def _default(repository: Repository) -> str | None:
    name = repository.default_branch()
    return _branch(repository, name) if name == "origin/HEAD" else name and name.removeprefix("origin/")


def _settings(repository: Repository) -> dict[str, str]:
    """Git's `branch.*` settings, without that prefix."""
    listing = repository.ask("config", "--get-regexp", r"^branch\.") or ""
    return dict(re.findall(r"^branch\.(\S+) (.*)$", listing, re.M))


def _fresher(repository: Repository, head: str | None, one: str, other: str) -> str:
    """The copy of a branch that has more of the head's history. Failing that, the one that is ahead."""
    if not head or repository.commit(one) == repository.commit(other):
        return one
    shared = merge_base(repository, other, head)
    has_more = shared and not is_ancestor(repository, shared, one)
    return other if has_more or is_ancestor(repository, one, other) else one
