"""What GitHub and GitLab have in common: a project with issues, pull requests, comments and a git remote.

The environment names the one host of each, and a remote on that host names the project.
"""

import re
from abc import ABC, abstractmethod
from datetime import datetime, timedelta
from typing import Annotated, ClassVar, Literal, NamedTuple
from urllib.parse import quote, urlsplit

from msgspec import Meta, field

from demur.core.build import Ticket
from demur.core.errors import UsageError
from demur.core.record import Record
from demur.integrations.http import Api, first_set
from demur.integrations.tickets.tracker import NewTicket
from demur.repo.git import Repository
from demur.repo.remote import Remote, remote_urls
from demur.views.markdown import inert_title

Sha = Annotated[str, Meta(pattern=r"^[0-9a-f]{40,64}\Z")]
State = Literal["success", "failure", "pending"]
PACKET_START, PACKET_END = "<!-- demur packet -->", "<!-- end of demur packet -->"
_OVER_SSH = re.compile(r"(ssh://)?\w+@[^/]+[:/].*")


class Pull(Record, frozen=True):
    number: int
    url: str
    title: str
    text: str
    base: str
    """The present tip of the target branch, or of a closed request the tip that it last saw."""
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
        """The author's description, without the verdict that `--open-pr` put there, which no reviewer may see."""
        text = re.sub(f"(?s){PACKET_START}.*?({PACKET_END}|\\Z)", "", self.text).strip()
        return text and f"# {self.title}\n\n{text}\n"


class User(Record, frozen=True):
    """This record and the next two have GitHub's field names. GitLab renames fields in subclasses."""

    id: int = 0
    login: str = ""


class Comment(Record, frozen=True):
    id: int
    created_at: datetime
    updated_at: datetime
    body: str = ""
    user: User | None = None

    @property
    def login(self) -> str:
        return self.user.login if self.user else ""


class Issue(Record, frozen=True):
    title: str
    url: str = field(name="html_url")
    body: str | None = None


class _Project(Record, frozen=True):
    default_branch: str


class DiffRange(NamedTuple):
    """Lines of a changed file as the head has it. With no line, the whole file."""

    path: str
    old_path: str
    first: int | None = None
    last: int | None = None
    old_last: int | None = None
    """The last line's number in the base, if it is unchanged."""


class Forge(ABC):
    """One project on a forge. It is also a `Tracker`, whose tickets are the project's issues."""

    lag = 60
    variables: tuple[str, ...]
    """Those that may hold its token."""
    _id_prefix: ClassVar[str]
    # As GitHub has them. GitLab has its own.
    _issue: ClassVar[type[Issue]] = Issue
    _comment: ClassVar[type[Comment]] = Comment
    _body_key: ClassVar[str] = "body"
    _edit_method: ClassVar[str] = "PATCH"

    def __init__(self, api: Api, site: str, repository: Repository | None, project: str | None) -> None:
        self.api, self.site = api, site
        urls = remote_urls(repository).values() if repository and not project else ()
        self.project = project or next(filter(None, map(self.project_at, urls)), None)

    def project_at(self, url: str) -> str | None:
        """The project that a page's address or a remote names, if that is on this forge."""
        pattern = r"(?:[\w+]+://)?(?:[^/]*@)?(?:www\.|ssh\.)?([^/:]+)(?::\d+(?=/))?[:/]/?(.+?)(\.git)?/?"
        parts, home = re.fullmatch(pattern, url), urlsplit(self.site)
        if not parts or home.hostname not in [prefix + parts[1].lower() for prefix in ("", "www.", "ssh.")]:
            return None
        return parts[2].removeprefix(f"{home.path[1:]}/")

    def path(self, project: str | None = None) -> str:
        """A project's path in the API; by default, its own project's."""
        project = project or self.project
        if not project or {"", ".", ".."} & set(project.split("/")):
            remedy = "Name it as OWNER/NAME, or add its remote."
            raise UsageError(f"{project or 'Nothing here'} names no project.", remedy)
        return self._project_path(project)

    def default_branch(self) -> str:
        return self.api.get(self.path(), _Project).default_branch

    def remote(self, repository: Repository) -> Remote:
        """A person's SSH remote is used as it is. A CI job's remote holds a login of its own, which may not push."""
        over_ssh = filter(_OVER_SSH.fullmatch, remote_urls(repository).values())
        url = next((url for url in over_ssh if self.project_at(url) == self.project), f"{self.destination}.git")
        return Remote(repository, url, self.site, first_set(*self.variables), self.api.login)

    def fetch(self, repository: Repository, pull: Pull) -> None:
        """Fetch its base and head. No branch or file of the user's changes."""
        if absent := [commit for commit in (pull.base, pull.head) if not repository.commit(commit)]:
            self.remote(repository).fetch(*absent)

    def write_comment(self, pull: Pull, body: str, replacing: Comment | None) -> Comment:
        method = self._edit_method if replacing else "POST"
        return self.api.send(method, self._comment_path(pull, replacing), self._comment, {"body": body})

    def is_edited(self, comment: Comment) -> bool:
        return comment.updated_at - comment.created_at > timedelta(seconds=1)

    def set_resolved(self, pull: Pull, comment: Comment, resolved: bool) -> None:  # noqa: B027
        """Resolve or reopen a comment's thread, on a forge where an open one can block the merge."""

    def delete_comment(self, pull: Pull, comment: Comment) -> None:
        self.api.send("DELETE", self._comment_path(pull, comment), object, {})

    @property
    def destination(self) -> str | None:
        return self.project and f"{self.site}/{self.project}"

    def serves(self, reference: re.Match[str]) -> bool:
        return self._project_of(reference) is not None

    def read(self, reference: re.Match[str]) -> Ticket:
        project, number = self._project_of(reference) or "", reference["id"]
        issue = self.api.get(f"{self.path(project)}/issues/{quote(number, safe='')}", self._issue)
        is_own = project.lower() == (self.project or "").lower()
        return Ticket(f"{self._id_prefix if is_own else project}-{number}", issue.title, issue.body or "")

    def create(self, draft: NewTicket) -> str:
        body = {"title": inert_title(draft.title), self._body_key: draft.markdown}
        return self.api.send("POST", f"{self.path()}/issues", self._issue, body).url

    def find(self, marker: str, since: datetime) -> str | None:
        # The list and not the search, whose index lags.
        query = self._issues_since(f"{since:%Y-%m-%dT%H:%M:%SZ}")
        issues = self.api.pages(f"{self.path()}/issues", self._issue, **query)
        return next((issue.url for issue in issues if marker in (issue.body or "")), None)

    def _project_of(self, reference: re.Match[str]) -> str | None:
        named = reference.groupdict()
        if named.get("url"):
            return self.project_at(named["url"])
        return self.project and (named.get("project") or self.project)

    @abstractmethod
    def login(self) -> str:
        """The name of the account that the token belongs to."""

    @abstractmethod
    def pull(self, number: int) -> Pull: ...

    @abstractmethod
    def pull_from(self, branch: str) -> Pull | None:
        """The open pull request from one of the project's own branches."""

    @abstractmethod
    def open_pull(self, branch: str, target: str, title: str, text: str) -> Pull: ...

    @abstractmethod
    def comments(self, pull: Pull, *, inline: bool = False) -> list[Comment]:
        """Oldest first. With `inline`, the list that has the comments on the diff."""

    @abstractmethod
    def comment_at(self, pull: Pull, place: DiffRange, body: str) -> None: ...

    @abstractmethod
    def suggestion_tag(self, place: DiffRange) -> str:
        """The language of a code block that offers to replace these lines."""

    @abstractmethod
    def set_status(self, pull: Pull, name: str, state: State, description: str) -> None: ...

    @abstractmethod
    def may_rule(self, user: User) -> bool:
        """Whether the user has write access and is no bot."""

    @abstractmethod
    def _project_path(self, project: str) -> str: ...

    @abstractmethod
    def _comment_path(self, pull: Pull, comment: Comment | None) -> str:
        """The path of one comment, or else of all of them."""

    @abstractmethod
    def _issues_since(self, time: str) -> dict[str, str]:
        """The query that lists them, open or closed."""
