"""What every tracker can do, and how text that others wrote stays text in one."""

import re
from datetime import datetime
from typing import Protocol

from demur.core.record import Record


class Ticket(Record, frozen=True):
    id: str | None
    """Safe in a branch name and in a path. None for plain text."""
    title: str
    text: str
    """Markdown, and untrusted."""


class Draft(Record, frozen=True):
    """A ticket to create. The title and the details are untrusted; the marker is one word to find it by."""

    title: str
    details: str
    marker: str

    @property
    def quiet_title(self) -> str:
        return quiet_title(self.title)

    @property
    def footer(self) -> str:
        return f"Left open by a review. Keep this word, by which demur knows the ticket: {self.marker}"

    @property
    def markdown(self) -> str:
        return f"{_fenced(self.details)}\n\n{self.footer}"


class Tracker(Protocol):
    lag: int
    """Seconds after which a ticket that was sent and cannot be found is taken never to have arrived."""

    @property
    def destination(self) -> str | None:
        """Where it would create a ticket, if it can."""

    def serves(self, reference: re.Match[str]) -> bool: ...

    def read(self, reference: re.Match[str]) -> Ticket: ...

    def create(self, draft: Draft) -> str:
        """Returns the new ticket's address."""

    def find(self, marker: str, since: datetime) -> str | None: ...


def quiet_title(title: str) -> str:
    """A title has no code block to hide in, so a word joiner parts each sigil from what it would refer to."""
    return re.sub(r"([@#!~%&$])(?=\S)", "\\1\u2060", " ".join(title.split()))[:255]


def _fenced(text: str) -> str:
    """Code mentions nobody and embeds nothing. The indent keeps a slash from the margin, where quick actions begin."""
    return "\n".join([fence_for(text), *(f" {line}" for line in text.splitlines()), fence_for(text)])


def fence_for(text: str) -> str:
    return "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])


def first_line(text: str) -> str:
    """As a title: without front matter or a heading's marks."""
    body = re.sub(r"(?s)\A---\n.*?\n---\n", "", text)
    return next(filter(None, (line.strip() for line in re.sub(r"(?m)^#+ ", "", body).splitlines())), "")
