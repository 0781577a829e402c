"""Turn a request into the text that a build starts from."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from demur.change.git import Repository
from demur.errors import UsageError
from demur.kernel.masking import Mask
from demur.services.providers import Provider, load_providers
from demur.services.tracker import Ticket, first_line

__all__ = ["Ticket", "ticket_for"]

MAX_BYTES = 150_000
"""Of a request, and of a ticket. More is refused, since cutting either could lose a criterion."""
MAX_ENRICHMENTS = 5
MAX_ENRICHMENT_BYTES = 20_000


def ticket_for(repository: Repository, base: str, request: str, cwd: Path) -> Ticket:
    """Its text is the request's own words, the ticket that they name, then any enrichment."""
    providers = load_providers(repository, base).values()
    is_file = os.path.isfile(cwd / request)  # noqa: PTH113 (Path.is_file raises on a request too long for a name)
    words = _bounded(_file(cwd / request) if is_file else request, request if is_file else "The request")
    ticket = Ticket(None, first_line(words), words) if is_file else _tracked(repository, providers, words)
    if not ticket.text:
        raise UsageError("The request is empty.", "Say what to build, or name a ticket or a file that does.")
    text = "\n\n".join([ticket.text, *_enrichments(providers, ticket.text)])
    id = re.sub(r"[^A-Za-z0-9_]+", "-", ticket.id or "")[-80:].strip("-")
    mask = Mask(os.environ)
    return Ticket(id or None, " ".join(mask.text(ticket.title).split())[:200].strip(), mask.text(text))


def _file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(2 * MAX_BYTES)
        return content.decode("utf-8-sig", "strict" if len(content) <= MAX_BYTES else "replace")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Make it readable, or name another file.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text.", "Save the file as UTF-8.") from None


def _bounded(text: str, name: str) -> str:
    content = text.encode(errors="replace")
    if len(content) > MAX_BYTES:
        raise UsageError(f"{name} is over {MAX_BYTES:,} bytes.", "Keep what is wanted and its criteria.")
    return re.sub(r"\r\n?", "\n", content.decode()).strip()


def _tracked(repository: Repository, providers: Iterable[Provider], words: str) -> Ticket:
    """The first reference in the request that a tracker serves."""
    found = [(at, each) for each in providers if each.sidecar.kind == "tracker" for at in each.references(words)]
    trackers = {}
    for reference, provider in sorted(found, key=lambda pair: pair[0].start("id")):
        if provider.sidecar.client == "text":
            words = words[: reference.start()] + words[reference.end() :]
            break
        if provider.name not in trackers:
            trackers[provider.name] = provider.tracker(repository)
        if not trackers[provider.name].serves(reference):
            continue
        try:
            ticket = trackers[provider.name].read(reference)
        except UsageError as error:
            otherwise = f"If {reference['id']} is no ticket, start the request with `text:`."
            raise UsageError(error.cause, f"{error.remedy} {otherwise}") from None
        heading = f"# {' '.join(ticket.title.split())}\n\n" if provider.sidecar.client else ""
        return Ticket(ticket.id, ticket.title, f"{words}\n\n{_bounded(heading + ticket.text, str(ticket.id))}")
    if any(reference[0] == words for reference, _ in found):
        remedy = "Set its tracker up (docs/tickets.md), or say in words what to build."
        raise UsageError(f"{words} looks like a ticket, but no tracker here has it.", remedy)
    return Ticket(None, first_line(words), words)


def _enrichments(providers: Iterable[Provider], text: str) -> Iterator[str]:
    """Quoted under a heading of their own, so that a list in one never passes for the ticket's criteria."""
    enrichers = (provider for provider in providers if provider.sidecar.kind == "enrichment")
    wanted = list({(each.name, found["id"]): each for each in enrichers for found in each.references(text)}.items())
    for (name, id), provider in wanted[:MAX_ENRICHMENTS]:
        printed = provider.run(provider.sidecar.command, "{id}", id)
        quoted = "\n".join(f"> {line}" for line in printed.splitlines()).encode()
        cut = "\n\nThe rest is left out, for its length." if len(quoted) > MAX_ENRICHMENT_BYTES else ""
        shown = quoted[:MAX_ENRICHMENT_BYTES].decode(errors="ignore")
        yield f"# Context from {name}: {' '.join(id.split())[:200]}\n\n{shown}{cut}"
    if len(wanted) > MAX_ENRICHMENTS:
        yield f"Further references that were not fetched: {len(wanted) - MAX_ENRICHMENTS}."
