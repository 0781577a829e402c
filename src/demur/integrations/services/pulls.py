"""A pull request, and what GitHub and GitLab must each be able to do with one."""

import re
from datetime import datetime
from typing import Annotated, Literal, NamedTuple, Protocol

from msgspec import Meta

from demur.core.record import Record
from demur.integrations.services.http import Service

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
    variables: tuple[str, ...]
    """Those that may hold its token."""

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
