"""What the event that started a CI job asks for."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import msgspec

from demur.core.errors import UsageError
from demur.core.record import Record
from demur.integrations.ci.rulings import is_command
from demur.repo.files import read_given

_QUEUE_BRANCH = re.compile(r"gh-readonly-queue/.+/pr-(\d+)-([0-9a-f]{40,64})\Z")


class Queued(NamedTuple):
    """The commit in which GitHub's merge queue has merged a pull request, and the commit that it was merged with."""

    commit: str
    base: str


class Request(NamedTuple):
    number: int
    queued: Queued | None = None


class _Part(Record, frozen=True):
    """The fields that demur reads of a pull request, an issue or a comment, under both services' names."""

    number: int | None = None
    iid: int | None = None
    body: str | None = None
    note: str | None = None
    pull_request: object = None


class _Run(Record, frozen=True):
    """A run of the workflow `demur-start`. A change can choose its title, but not its event or its commit."""

    event: str
    display_title: str
    head_branch: str | None
    head_sha: str


class _Event(Record, frozen=True):
    """GitHub's event or GitLab's webhook."""

    workflow_run: _Run | None = None
    client_payload: _Part | None = None
    pull_request: _Part = _Part()
    issue: _Part = _Part()
    comment: _Part = _Part()
    object_kind: str = ""
    object_attributes: _Part = _Part()
    merge_request: _Part = _Part()


def requested() -> Request | None:
    """None when the event asks for nothing. All that is said of the pull request but its number is ignored."""
    if not (path := os.environ.get("GITHUB_EVENT_PATH") or os.environ.get("TRIGGER_PAYLOAD")):
        raise UsageError("No CI event names a pull request.", "Add `--pr N`.")
    try:
        event = msgspec.json.decode(read_given(Path(path), "the event's variable"), type=_Event, strict=False)
    except msgspec.DecodeError as error:
        raise UsageError(f"The event in {path} cannot be read: {error}.", "Add `--pr N`.") from None
    if event.workflow_run:
        return _relayed(event.workflow_run)
    return Request(number) if (number := _number_in(event)) else None


def _relayed(run: _Run) -> Request:
    if run.event == "merge_group" and (entry := _QUEUE_BRANCH.match(run.head_branch or "")):
        return Request(int(entry[1]), Queued(run.head_sha, entry[2]))
    if not re.fullmatch(r"[1-9][0-9]{0,9}", run.display_title):
        remedy = "Restore `run-name` in .github/workflows/demur-start.yml."
        raise UsageError("The title of the run that started this one is not a pull request's number.", remedy)
    return Request(int(run.display_title))


def _number_in(event: _Event) -> int | None:
    if event.issue.pull_request:
        # As wide as the workflow's own condition, since this run may have replaced one that was waiting.
        return event.issue.number if "/demur" in (event.comment.body or "").lower() else None
    if event.object_kind == "note":
        return event.merge_request.iid if is_command(event.object_attributes.note or "") else None
    if event.object_kind == "merge_request":
        return event.object_attributes.iid
    return (event.client_payload or event.pull_request).number
