"""Turn a request into the text that a build starts from."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from demur.contracts.formats.markdown import unix_lines
from demur.core.build import Ticket
from demur.core.errors import UsageError
from demur.integrations.tickets.providers import Provider, load_providers
from demur.integrations.tickets.tracker import Tracker, first_line
from demur.repo.files import read_file, text_of
from demur.repo.git import Repository
from demur.repo.masking import masked

MAX_BYTES = 150_000
"""Of a request, and of a ticket. More is refused, since cutting either could lose a criterion."""
MAX_ENRICHMENTS = 5
MAX_ENRICHMENT_BYTES = 20_000


def ticket_for(repository: Repository, base: str, request: str, cwd: Path) -> Ticket:
    """Its text is the request's own words, the ticket that they name, then any enrichment."""
    providers = load_providers(repository, base).values()
    if os.path.isfile(cwd / request):  # noqa: PTH113 (Path.is_file raises on a request too long for a name)
        content = read_file(cwd / request, MAX_BYTES, "Name a readable file with what is wanted and its criteria.")
        ticket = _plain(_bounded(text_of(content, cwd / request), request))
    else:
        ticket = _tracked(repository, providers, _bounded(request, "The request"))
    if not ticket.text:
        raise UsageError("The request is empty.", "Say what to build, or name a ticket or a file that does.")
    text = "\n\n".join([ticket.text, *_enrichments(providers, ticket.text)])
    id = re.sub(r"[^A-Za-z0-9_]+", "-", ticket.id or "")[-80:].strip("-")
    return Ticket(id or None, " ".join(masked(ticket.title).split())[:200].strip(), masked(text))


def _bounded(text: str, name: str) -> str:
    content = text.encode(errors="replace")
    if len(content) > MAX_BYTES:
        raise UsageError(f"{name} is over {MAX_BYTES:,} bytes.", "Keep what is wanted and its criteria.")
    return unix_lines(content.decode()).strip()


def _plain(words: str) -> Ticket:
    return Ticket(None, first_line(words), words)


def _tracked(repository: Repository, providers: Iterable[Provider], words: str) -> Ticket:
    """The first reference in the request that a tracker serves."""
    found = sorted(_references(providers, "tracker", words), key=lambda pair: pair[1].start("id"))
    trackers: dict[str, Tracker] = {}  # each is made once, since making one asks git for the remotes
    for provider, reference in found:
        if provider.settings.client == "text":
            return _plain(words[: reference.start()] + words[reference.end() :])
        if provider.name not in trackers:
            trackers[provider.name] = provider.tracker(repository)
        if trackers[provider.name].serves(reference):
            ticket = _read(trackers[provider.name], reference)
            heading = f"# {' '.join(ticket.title.split())}\n\n" if provider.settings.client else ""
            return Ticket(ticket.id, ticket.title, f"{words}\n\n{_bounded(heading + ticket.text, str(ticket.id))}")
    if any(reference[0] == words for _, reference in found):
        remedy = "Set its tracker up (docs/build.md), or say in words what to build."
        raise UsageError(f"{words} looks like a ticket, but no tracker here has it.", remedy)
    return _plain(words)


def _references(providers: Iterable[Provider], kind: str, text: str) -> list[tuple[Provider, re.Match[str]]]:
    return [(each, found) for each in providers if each.settings.kind == kind for found in each.references(text)]


def _read(tracker: Tracker, reference: re.Match[str]) -> Ticket:
    try:
        return tracker.read(reference)
    except UsageError as error:
        otherwise = f"If {reference['id']} is no ticket, start the request with `text:`."
        raise UsageError(error.cause, f"{error.remedy} {otherwise}") from None


def _enrichments(providers: Iterable[Provider], text: str) -> Iterator[str]:
    """Quoted under a heading of their own, so that a list in one never passes for the ticket's criteria."""
    wanted = {(each.name, found["id"]): each for each, found in _references(providers, "enrichment", text)}
    for (name, id), provider in islice(wanted.items(), MAX_ENRICHMENTS):
        printed = provider.run(provider.settings.command, "{id}", id)
        quoted = "\n".join(f"> {line}" for line in printed.splitlines()).encode()
        cut = "\n\nThe rest is left out, for its length." if len(quoted) > MAX_ENRICHMENT_BYTES else ""
        shown = quoted[:MAX_ENRICHMENT_BYTES].decode(errors="ignore")
        yield f"# Context from {name}: {' '.join(id.split())[:200]}\n\n{shown}{cut}"
    if len(wanted) > MAX_ENRICHMENTS:
        yield f"Further references that were not fetched: {len(wanted) - MAX_ENRICHMENTS}."
