"""Create a ticket for an open criterion, once: the attempt is recorded first, and an unfinished one is looked for."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

import msgspec

from demur.core.contract import CriterionResult
from demur.core.errors import UsageError
from demur.core.record import Record, digest
from demur.integrations.http import NotDone
from demur.integrations.tickets.providers import Provider
from demur.integrations.tickets.tracker import NewTicket
from demur.repo.files import write_atomically
from demur.repo.git import Repository
from demur.repo.store.case import Case, DamagedRecords

_FILE = "follow-ups.json"
_SCHEMA = 1
_CLOCK_SKEW = timedelta(hours=1)


class FollowUp(Record, frozen=True):
    criterion: str
    provider: str
    at: datetime
    url: str | None = None
    """None from just before the ticket is sent until the tracker's answer is in."""


class _Ledger(Record, frozen=True):
    schema: int
    follow_ups: msgspec.Raw


def marker_of(case: Case, gap: CriterionResult) -> str:
    """What a gap's ticket is found by: letters and digits, which every tracker's search takes as one word."""
    return f"demur{digest(case.name, gap.id, gap.text)[:20]}"


def recorded(case: Case) -> dict[str, FollowUp]:
    """The case's follow-ups, by marker."""
    path = case.folder / _FILE
    if not path.exists():
        return {}
    try:
        ledger = msgspec.json.decode(path.read_bytes(), type=_Ledger)
        if ledger.schema > _SCHEMA:
            raise UsageError(f"{path} was written by a newer demur.", "Upgrade demur.")
        return msgspec.json.decode(ledger.follow_ups, type=dict[str, FollowUp])
    except msgspec.DecodeError:
        raise DamagedRecords(case.folder, f"{_FILE} cannot be read") from None


def choose(repository: Repository | None, providers: Mapping[str, Provider], name: str | None) -> tuple[str, str]:
    """The provider that gets the tickets, and where it puts them."""
    able = {each: place for each, provider in providers.items() if (place := provider.tracker(repository).destination)}
    if not able:
        remedy = "Add a remote on GitHub or GitLab, or set JIRA_URL and JIRA_PROJECT; docs/build.md has the rest."
        raise UsageError("No tracker is set up to take tickets.", remedy)
    remedy = f"Choose with --provider: {', '.join(sorted(able))}."
    if not name and len(able) > 1:
        raise UsageError("Several trackers can take the tickets.", remedy)
    chosen = name.lower() if name else next(iter(able))
    if chosen not in able:
        raise UsageError(f"No provider called {chosen} can create a ticket here.", remedy)
    return chosen, able[chosen]


def create_once(
    repository: Repository | None, case: Case, providers: Mapping[str, Provider], name: str, id: str, draft: NewTicket
) -> str:
    """Returns the ticket's address. The caller holds the case's lock."""
    earlier = recorded(case).get(draft.marker)
    if earlier and (url := earlier.url or _recovered(repository, providers, draft.marker, earlier)):
        _record(case, draft.marker, msgspec.structs.replace(earlier, url=url))
        return url
    tracker, attempt = providers[name].tracker(repository), FollowUp(id, name, datetime.now(UTC))
    _record(case, draft.marker, attempt)
    try:
        url = tracker.create(draft)
    except NotDone:
        _record(case, draft.marker, None)
        raise
    _record(case, draft.marker, msgspec.structs.replace(attempt, url=url))
    return url


def _recovered(
    repository: Repository | None, providers: Mapping[str, Provider], marker: str, attempt: FollowUp
) -> str | None:
    """Look for a ticket that was sent and never confirmed. None when it is safe to send it again."""
    sent = f"A ticket for {attempt.criterion} was sent to {attempt.provider}, and no answer was recorded"
    tracker = providers[attempt.provider].tracker(repository) if attempt.provider in providers else None
    if not tracker or not tracker.destination:
        raise UsageError(f"{sent}.", f"Set {attempt.provider} up again, so that demur can look for it.")
    url = tracker.find(marker, attempt.at - _CLOCK_SKEW)
    wait = tracker.lag - (datetime.now(UTC) - attempt.at).total_seconds()
    if not url and wait > 0:
        remedy = f"Run this again in {wait + 1:.0f} s. If the ticket is still not there, it is created then."
        raise UsageError(f"{sent}. It cannot be found, but may yet appear.", remedy)
    return url


def _record(case: Case, marker: str, follow_up: FollowUp | None) -> None:
    follow_ups = {key: value for key, value in (recorded(case) | {marker: follow_up}).items() if value}
    write_atomically(case.folder / _FILE, msgspec.json.encode({"schema": _SCHEMA, "follow_ups": follow_ups}))
