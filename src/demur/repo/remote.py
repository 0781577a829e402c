"""Transfers to and from git remotes: a forge's, and the one through which a fleet's jobs and results travel."""

import os
import re
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

import msgspec

from demur.core.errors import UsageError
from demur.core.record import Record
from demur.repo.commits import commit
from demur.repo.files import decode
from demur.repo.git import Repository

T = TypeVar("T")

GIT_SECONDS = 300
_ABANDONED_SECONDS = 24 * 3600
_REFS = "refs/demur/fleet/"
_LISTED = re.compile(rf"^(\w+)\t({_REFS}(\w+)-(\w+)-(\d+)-\w+)$", re.MULTILINE)
_PUSH = ("push", "--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")


def remote_urls(repository: Repository) -> dict[str, str]:
    """By name. A fork's tickets and pull requests are kept upstream, so that remote comes first, and then `origin`."""
    names = sorted(repository.line("remote").split(), key=lambda name: (name != "upstream", name != "origin"))
    return {name: repository.ask("remote", "get-url", "--", name, no=(2,)) or "" for name in names}


@dataclass(frozen=True)
class Remote:
    repository: Repository
    url: str
    site: str
    """The only host that is given the token."""
    token_variable: str
    """Git reads the token from it, so that it is on no command line. Empty when there is no token."""
    login: str
    """Where a token is set, for messages."""

    def fetch(self, *refspecs: str) -> None:
        self._run(*_FETCH, self.url, *refspecs)

    def fetch_branch(self, branch: str) -> str:
        """Returns the ref of demur's own that now holds its tip."""
        self.fetch(f"+refs/heads/{branch}:refs/demur/default")
        return "refs/demur/default"

    def push(self, commit: str, ref: str) -> None:
        """Never by force."""
        self._run("push", "--quiet", "--no-recurse-submodules", self.url, f"{commit}:{ref}")

    def tip(self, ref: str) -> str | None:
        listed = (line.split("\t") for line in self._run("ls-remote", self.url, ref).splitlines())
        return next((tip for tip, name in listed if name == ref), None)

    def _run(self, verb: str, *args: str) -> str:
        key = f"credential.{self.site}.helper"
        helper = f'!f() {{ echo username=x-access-token; echo "password=${self.token_variable}"; }}; f'
        login = ("-c", f"{key}=", "-c", f"{key}={helper}") if self.token_variable else ()
        try:
            return decode(self.repository.run(*self.repository.apart(), *login, verb, *args, timeout=GIT_SECONDS))
        except UsageError as error:
            remedy = f"Check the branch, and that the token in {self.login} may {verb}. Then run this again."
            raise UsageError(error.cause, remedy) from None


class Message(NamedTuple):
    """A job or a result on the remote: one commit, with the job's tree and the record as its message, under a ref."""

    commit: str
    ref: str
    key: str
    kind: str
    sent: int


class JobRemote:
    """Raises UsageError when git fails."""

    def __init__(self, repository: Repository, remote: str | None) -> None:
        if not remote:
            raise UsageError("`engine.remote` is not set.", "Name a git remote that clients and workers can push to.")
        self._repository, self._remote = repository, remote
        self._is_elsewhere = ":" in (repository.ask("ls-remote", "--get-url", "--", remote) or remote)

    def send(self, key: str, kind: Literal["job", "result", "failure"], record: Record, tree: str, on: str) -> Message:
        """Only what the commit `on` lacks is pushed, if the remote has that commit."""
        made = commit(self._repository, f"{tree}^{{tree}}", msgspec.json.encode(record).decode(), on)
        now = int(time.time())
        ref = f"{_REFS}{key}-{kind}-{now}-{os.urandom(4).hex()}"
        self._git(_PUSH, f"{made}:{ref}")
        return Message(made, ref, key, kind, now)

    def receive(self, sent: str, kind: type[T]) -> T:
        if not re.fullmatch("[0-9a-f]{40,64}", sent):
            raise ValueError(f"{sent[:80]!r} is not a commit's hash")
        self._git(_FETCH, sent)
        return msgspec.json.decode(self._repository.run("cat-file", "commit", sent).partition(b"\n\n")[2], type=kind)

    def result_of(self, key: str) -> str | None:
        return next((message.commit for message in self._messages(key) if message.kind == "result"), None)

    def clear(self, jobs: Collection[Message], keys: Collection[str]) -> None:
        """Delete these jobs, the results of these keys, and what was abandoned. Others' jobs of a key stay."""
        long_ago = time.time() - _ABANDONED_SECONDS
        spent = (p for p in self._messages() if p in jobs or (p.key in keys and p.kind != "job") or p.sent < long_ago)
        if deletions := [f":{message.ref}" for message in spent]:
            self._git(_PUSH, *deletions)

    def check(self) -> None:
        """Check that the remote is there, and lets this machine push."""
        self._git((*_PUSH, "--dry-run"), f":{_REFS}trial")

    def _messages(self, key: str = "") -> list[Message]:
        rows = _LISTED.findall(self._git(("ls-remote",), f"{_REFS}{key}*"))
        return [Message(made, ref, key, kind, int(sent)) for made, ref, key, kind, sent in rows]

    def _git(self, command: tuple[str, ...], *refs: str) -> str:
        repository = self._repository
        try:
            # A remote on this disk needs no login helper, and its path may be relative to the checkout.
            options = repository.apart() if self._is_elsewhere else repository.drivers()
            return decode(repository.run(*options, *command, "--", self._remote, *refs, timeout=GIT_SECONDS))
        except UsageError as error:
            remedy = "Check `engine.remote`: clients and workers must all fetch from it and push to it."
            raise UsageError(f"{error.cause.splitlines()[0].rstrip('.')}.", remedy) from None
