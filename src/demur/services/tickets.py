"""Turn a request into the text that a build starts from."""

import os
from pathlib import Path

from demur.change.git import Repository, decode
from demur.records import Record


class Ticket(Record, frozen=True):
    id: str | None
    """Safe in a branch name and in a path. None for plain text."""
    title: str
    text: str
    """Markdown, and untrusted: the request's own words, the ticket, then any enrichment."""


def ticket_for(repository: Repository, base: str, request: str, cwd: Path) -> Ticket:
    text = decode((cwd / request).read_bytes()) if os.path.isfile(cwd / request) else request  # noqa: PTH113
    return Ticket(None, text.strip().partition("\n")[0].lstrip("# "), text)
