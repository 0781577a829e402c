"""Which pull request a CI event is about."""

import os
from pathlib import Path

import msgspec

from demur.core.errors import UsageError
from demur.core.record import Record
from demur.integrations.ci.rulings import is_command
from demur.repo.files import read_given


class _Part(Record, frozen=True):
    number: int | None = None
    iid: int | None = None
    body: str | None = None
    note: str | None = None
    pull_request: object = None


class _Event(Record, frozen=True):
    """GitHub's event or GitLab's webhook. Only the number is believed: the rest is asked of the service."""

    pull_request: _Part = _Part()
    issue: _Part = _Part()
    comment: _Part = _Part()
    object_kind: str = ""
    object_attributes: _Part = _Part()
    merge_request: _Part = _Part()


def number_in_event() -> int | None:
    """None when the event asks for nothing, as demur's own comments do."""
    if not (path := os.environ.get("GITHUB_EVENT_PATH") or os.environ.get("TRIGGER_PAYLOAD")):
        raise UsageError("No CI event names a pull request.", "Add `--pr N`.")
    try:
        event = msgspec.json.decode(read_given(Path(path), "the event's variable"), type=_Event)
    except msgspec.DecodeError as error:
        raise UsageError(f"The event in {path} cannot be read: {error}.", "Add `--pr N`.") from None
    if is_command(event.comment.body or event.object_attributes.note or ""):
        return event.issue.number if event.issue.pull_request else event.merge_request.iid
    return event.object_attributes.iid if event.object_kind == "merge_request" else event.pull_request.number
