"""The git remote through which jobs and results travel.

Each is one commit, whose tree is the job's and whose message is the record. A ref keeps it there until it is cleared.
"""

import os
import re
import time
from collections.abc import Collection
from typing import Literal, NamedTuple, TypeVar

import msgspec

from demur.core.errors import UsageError
from demur.core.record import Record
from demur.repo.commits import commit
from demur.repo.git import Repository, decode

T = TypeVar("T")

GIT_SECONDS = 300
_ABANDONED_SECONDS = 24 * 3600
_REFS = "refs/demur/fleet/"
_LISTED = re.compile(rf"^(\w+)\t({_REFS}(\w+)-(\w+)-(\d+)-\w+)$", re.MULTILINE)
_PUSH = ("push", "--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")


class Parcel(NamedTuple):
    commit: str
    ref: str
    key: str
    kind: str
    sent: int


class Depot:
    """Raises UsageError when git fails."""

    def __init__(self, repository: Repository, remote: str | None) -> None:
        if not remote:
            raise UsageError("`engine.remote` is not set.", "Name a git remote that clients and workers can push to.")
        self._repository, self._remote = repository, remote
        self._is_elsewhere = ":" in (repository.ask("ls-remote", "--get-url", "--", remote) or remote)

    def send(self, key: str, kind: Literal["job", "result", "failure"], record: Record, tree: str, on: str) -> Parcel:
        """Only what the commit `on` lacks is pushed, if the remote has that commit."""
        made = commit(self._repository, f"{tree}^{{tree}}", msgspec.json.encode(record).decode(), on)
        now = int(time.time())
        ref = f"{_REFS}{key}-{kind}-{now}-{os.urandom(4).hex()}"
        self._git(_PUSH, f"{made}:{ref}")
        return Parcel(made, ref, key, kind, now)

    def receive(self, sent: str, kind: type[T]) -> T:
        if not re.fullmatch("[0-9a-f]{40,64}", sent):
            raise ValueError(f"{sent[:80]!r} is not a commit's hash")
        self._git(_FETCH, sent)
        return msgspec.json.decode(self._repository.run("cat-file", "commit", sent).partition(b"\n\n")[2], type=kind)

    def result_of(self, key: str) -> str | None:
        return next((parcel.commit for parcel in self._parcels(key) if parcel.kind == "result"), None)

    def clear(self, jobs: Collection[Parcel], keys: Collection[str]) -> None:
        """These jobs, the results of these keys, and what was abandoned. Others' jobs of a key may still be waiting."""
        long_ago = time.time() - _ABANDONED_SECONDS
        spent = (p for p in self._parcels() if p in jobs or (p.key in keys and p.kind != "job") or p.sent < long_ago)
        if deletions := [f":{parcel.ref}" for parcel in spent]:
            self._git(_PUSH, *deletions)

    def check(self) -> None:
        """That the remote is there, and lets this machine push."""
        self._git((*_PUSH, "--dry-run"), f":{_REFS}trial")

    def _parcels(self, key: str = "") -> list[Parcel]:
        rows = _LISTED.findall(self._git(("ls-remote",), f"{_REFS}{key}*"))
        return [Parcel(made, ref, key, kind, int(sent)) for made, ref, key, kind, sent in rows]

    def _git(self, command: tuple[str, ...], *refs: str) -> str:
        repository = self._repository
        try:
            # A remote on this disk needs no login helper, and its path may be relative to the checkout.
            options = repository.apart() if self._is_elsewhere else repository.drivers()
            return decode(repository.run(*options, *command, "--", self._remote, *refs, timeout=GIT_SECONDS))
        except UsageError as error:
            remedy = "Check `engine.remote`: clients and workers must all fetch from it and push to it."
            raise UsageError(f"{error.cause.splitlines()[0].rstrip('.')}.", remedy) from None
