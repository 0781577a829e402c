"""Tickets, and what every tracker can do with them."""

import re
from datetime import datetime
from typing import Protocol

from demur.core.build import Ticket
from demur.core.record import Record
from demur.views.markdown import fenced


class NewTicket(Record, frozen=True):
    """A ticket to create. The title and the details are untrusted; the marker is one word to find it by."""

    title: str
    details: str
    marker: str

    @property
    def footer(self) -> str:
        return f"Left open by a review. Keep this word, by which demur knows the ticket: {self.marker}"

    @property
    def markdown(self) -> str:
        return f"{fenced(self.details)}\n\n{self.footer}"


class Tracker(Protocol):
    lag: int
    """Seconds after which a ticket that was sent and cannot be found is taken never to have arrived."""

    @property
    def destination(self) -> str | None:
        """Where it would create a ticket, if it can."""

    def serves(self, reference: re.Match[str]) -> bool:
        """Whether the reference, which a provider's pattern found, is to this tracker."""

    def read(self, reference: re.Match[str]) -> Ticket: ...

    def create(self, draft: NewTicket) -> str:
        """Returns the new ticket's address."""

    def find(self, marker: str, since: datetime) -> str | None:
        """The address of the ticket that holds the marker."""


def first_line(text: str) -> str:
    """The text's title: its first line, without front matter or a heading's marks."""
    body = re.sub(r"(?s)\A---\n.*?\n---\n", "", text)
    return next(filter(None, (line.strip() for line in re.sub(r"(?m)^#+ ", "", body).splitlines())), "")
