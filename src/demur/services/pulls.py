"""A pull request, and what GitHub and GitLab must each be able to do with one."""

import os
import re
from datetime import datetime
from typing import Annotated, Literal, NamedTuple, Protocol

from msgspec import Meta

from demur.change.git import Repository
from demur.errors import UsageError
from demur.records import Record
from demur.services.http import Service

Sha = Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}\Z")]
State = Literal["success", "failure", "pending"]
PACKET_START, PACKET_END = "<!-- demur packet -->", "<!-- end of demur packet -->"


class Pull(Record, frozen=True):
    number: int
    url: str
    title: str
    text: str
    base: str
    head: str
    target: str
    branch: str
    is_fork: bool
    is_open: bool

    @property
    def case(self) -> str:
        return f"pr-{self.number}"

    @property
    def account(self) -> str:
        """Without the packet that `--open-pr` put there: no reviewer sees an earlier verdict."""
        text = re.sub(f"(?s){PACKET_START}.*?({PACKET_END}|\\Z)", "", self.text).strip()
        return text and f"# {self.title}\n\n{text}\n"


class Comment(Record, frozen=True):
    id: int
    body: str
    login: str
    user: int
    created: datetime
    updated: datetime


class Place(NamedTuple):
    """Lines of a changed file as the head has it. With no line, the whole file."""

    path: str
    old_path: str
    first: int | None = None
    last: int | None = None
    old_last: int | None = None
    """The last line's number in the base, if it is unchanged."""


class Pulls(Protocol):
    api: Service
    site: str
    project: str | None

    def login(self) -> str:
        """Whose token it is."""

    def default_branch(self) -> str: ...

    def pull(self, number: int) -> Pull: ...

    def pull_from(self, branch: str) -> Pull | None: ...

    def open_pull(self, branch: str, target: str, title: str, text: str) -> Pull: ...

    def comments(self, pull: Pull) -> list[Comment]:
        """Oldest first."""

    def inline_comments(self, pull: Pull) -> list[Comment]: ...

    def write_comment(self, pull: Pull, body: str, replacing: Comment | None) -> Comment: ...

    def delete_comment(self, pull: Pull, comment: Comment) -> None: ...

    def comment_at(self, pull: Pull, place: Place, body: str) -> None: ...

    def suggestion_tag(self, place: Place) -> str: ...

    def set_status(self, pull: Pull, name: str, state: State, description: str) -> None: ...

    def may_rule(self, comment: Comment) -> bool:
        """Whether its author has write access and is no bot."""


def forge_of(repository: Repository) -> Pulls:
    from demur.services.github_pulls import GitHubPulls
    from demur.services.gitlab_pulls import GitLabPulls

    for kind in (GitHubPulls, GitLabPulls):
        if (forge := kind(repository)).project:
            return forge
    remedy = "Add the project's remote. For a server of your own, set GH_HOST or GITLAB_HOST to its address."
    raise UsageError("No remote of this repository is on GitHub or GitLab.", remedy)


def transfer(repository: Repository, forge: Pulls, verb: str, *args: str, remote: str | None = None) -> str:
    """`git fetch`, `push` or `ls-remote`. Git reads the token from the environment, and only for the forge's host."""
    variable = next(filter(os.environ.get, forge.api.login.split(" or ")), None)
    helper = f'!f() {{ echo username=x-access-token; echo "password=${variable}"; }}; f'
    key = f"credential.{forge.site}.helper"
    login = ("-c", f"{key}=", "-c", f"{key}={helper}") if variable else ()
    flags: tuple[str, ...] = () if verb == "ls-remote" else ("--quiet", "--no-recurse-submodules")
    flags += ("--no-tags", "--no-write-fetch-head") if verb == "fetch" else ()
    try:
        return repository.run(*login, verb, *flags, remote or _remote(repository, forge), *args).decode()
    except UsageError as error:
        remedy = f"Check the branch, and that the token in {forge.api.login} may {verb}. Then run this again."
        raise UsageError(error.cause.replace("`git -c`", f"`git {verb}`", 1), remedy) from None


def _remote(repository: Repository, forge: Pulls) -> str:
    """A person's SSH remote as it is. A CI job's holds a login of its own, which may not push."""
    urls = (repository.ask("remote", "get-url", "--", name) or "" for name in (repository.ask("remote") or "").split())
    over_ssh = re.compile(rf"(ssh://)?\w+@[^/]+[:/]{re.escape(forge.project or '')}(\.git)?")
    return next(filter(over_ssh.fullmatch, urls), f"{forge.site}/{forge.project}.git")


def fetch_commits(repository: Repository, forge: Pulls, pull: Pull) -> None:
    """Objects only: no branch or file of the user's changes."""
    if absent := [commit for commit in (pull.base, pull.head) if not repository.commit(commit)]:
        transfer(repository, forge, "fetch", *absent)


def read_pull(repository: Repository, number: int) -> Pull:
    forge = forge_of(repository)
    pull = forge.pull(number)
    fetch_commits(repository, forge, pull)
    return pull
