"""Find what an agent committed in its turn, when the target branch already has it and so hides it.

That is so on a default branch with no remote, and after a push. Git's reflog tells its commits from those of a pull.
"""

import re
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import msgspec

from demur.core.record import digest
from demur.integrations.hooks import memory_folder
from demur.repo.branches import Move, moves_of
from demur.repo.commits import Commit, is_ancestor, log
from demur.repo.diff import changed_paths
from demur.repo.files import write_atomically
from demur.repo.git import Repository

_FILE = "turn.json"
_MOST_MOVES = 500
_MAKES_A_COMMIT = re.compile(
    r"(commit( \(amend\))?|cherry-pick|revert|am|[^:]* \((pick|reword|squash|fixup|continue)\)):"
)


class Turn(NamedTuple):
    base: str
    """The newest commit that has none of the turn's work."""
    commits: list[Commit]

    def pulled_paths(self, repository: Repository, tree: str) -> set[str]:
        """The files that only others changed: a pull can bring their commits in on top of the agent's."""
        steps = [("HEAD", tree), *((commit.parents[0], commit.hash) for commit in self.commits)]
        own = {path for old, new in steps for path in changed_paths(repository, old, new)}
        return set(changed_paths(repository, self.base, tree)) - own


def end_turn(repository: Repository) -> None:
    _mark(repository, moves_of(repository, "HEAD", 1))


def merged_turn(repository: Repository, base: str, event: dict[str, object]) -> Turn | None:
    """None if every commit of this turn comes after `base`, as on a branch of its own."""
    made = [move.commit for move in reversed(_moves(repository, event)) if _MAKES_A_COMMIT.match(move.reason)]
    first = next((commit for commit in made if is_ancestor(repository, commit, base)), None)
    if not first or not repository.commit(f"{first}^"):
        return None
    commits, reached, starts = log(repository, f"{first}^..HEAD"), set(made), list[str]()
    for commit in reversed(commits):
        if commit.hash in reached or not reached.isdisjoint(commit.parents):
            reached.add(commit.hash)
            starts += [parent for parent in commit.parents if parent not in reached]
    newest = starts[0]
    for start in starts[1:]:
        newest = start if is_ancestor(repository, newest, start) else newest
    return Turn(newest, [commit for commit in commits if commit.hash in made])


def _moves(repository: Repository, event: dict[str, object]) -> list[Move]:
    """Those of HEAD since the last turn ended, and since this one began. Empty if neither time is known."""
    last = None
    with suppress(FileNotFoundError, msgspec.DecodeError):
        last = msgspec.json.decode((memory_folder(repository.git_dir) / _FILE).read_bytes(), type=Move)
    since = max(last.time if last else 0, 0 if event.get("stop_hook_active") else _start_of(event))
    moves = moves_of(repository, "HEAD", _MOST_MOVES)
    own = list(takewhile(lambda move: since and _as_kept(move) != last and move.time >= since, moves))
    _mark(repository, moves[len(own) :])  # an agent that is sent back goes on with the same turn
    return own


def _mark(repository: Repository, before: list[Move]) -> None:
    """Keep the newest of the moves that came before a turn."""
    if before:
        write_atomically(memory_folder(repository.git_dir) / _FILE, msgspec.json.encode(_as_kept(before[0])))


def _as_kept(move: Move) -> Move:
    """Its reason quotes a commit's message, which may hold a secret."""
    return move._replace(reason=digest(move.reason))


def _start_of(event: dict[str, object]) -> int:
    """When the transcript first mentions this turn, or 0. With no id for the turn, that is when the session began."""
    turn = str(event.get("prompt_id") or event.get("turn_id") or "").encode()
    with suppress(OSError, ValueError), Path(str(event.get("transcript_path") or "")).open("rb") as transcript:
        for line in transcript:
            if turn in line and (found := re.search(rb'"timestamp": ?"([^"]+)"', line)):
                return int(datetime.fromisoformat(found[1].decode()).timestamp())
    return 0
