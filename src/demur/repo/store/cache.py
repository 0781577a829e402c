"""Results of finished jobs, under the hash of their inputs, and the pruning that bounds the state folder."""

import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from demur.core.record import digest
from demur.repo.files import write_atomically
from demur.repo.masking import masked
from demur.repo.scratch import remove

T = TypeVar("T")

_VERSION = 1
_LARGE_BYTES = 1_000_000
MAX_CACHE_BYTES = 500_000_000
MAX_QUESTIONS = 20

_HOUR = 3600
_DAY = 24 * _HOUR
_BLOCK_BYTES = 4096
_PARTIAL = (".partial-*", "*/.partial-*", "jobs/*/.partial-*", "cases/*/.partial-*", "cases/*/records/.partial-*")
_QUESTION = re.compile(r".+-[0-9a-f]{16}")


class Cache:
    def __init__(self, state: Path) -> None:
        self._state = state
        self._folder = state / "jobs" / f"v{_VERSION}"

    def get(self, key: str, kind: type[T]) -> T | None:
        """An entry that is damaged or was edited counts as missing, so its job runs again."""
        entry = self._folder / f"{key}.jsonl"
        with suppress(OSError):
            os.utime(entry)  # the one that was used longest ago is the first to go
        try:
            seal, _, body = entry.read_bytes().partition(b"\n")
            return msgspec.json.decode(body, type=kind) if seal == _seal(key, body) else None
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def put(self, key: str, result: object) -> None:
        body = msgspec.json.encode(masked(result))
        write_atomically(self._folder / f"{key}.jsonl", _seal(key, body) + b"\n" + body)
        if len(body) > _LARGE_BYTES:
            tidy(self._state, now=True)


def _seal(key: str, body: bytes) -> bytes:
    return msgspec.json.encode(digest(key, body))


def tidy(state: Path, now: bool = False) -> None:
    """At most once an hour, so that most commands pay for one `stat`. What fails is tried again the next time."""
    mark = state / "tidied"
    if not now and 0 <= _age(mark) < _HOUR:
        return
    with suppress(OSError):
        mark.touch(0o600)
        room = MAX_CACHE_BYTES
        for entry in _latest_first(state.glob("jobs/v[0-9]/*.jsonl")):
            if (room := room - max(entry.stat().st_size, _BLOCK_BYTES)) < 0:
                entry.unlink()
        _remove_abandoned(path for pattern in _PARTIAL for path in state.glob(pattern))


def tidy_inbox(inbox: Path) -> None:
    """The folder may be the user's own. A question stays while it is fresh or has an answer that was not yet read."""
    questions = (path.parent for path in inbox.glob("*/request.json") if _QUESTION.fullmatch(path.parent.name))
    for folder in _latest_first(questions)[MAX_QUESTIONS:]:
        if _age(folder) > _DAY and not (folder / "answer.json").exists():
            remove(folder)
    _remove_abandoned(inbox.glob(".partial-*"))


def _remove_abandoned(partials: Iterable[Path]) -> None:
    for path in partials:
        if _age(path) > _HOUR:  # a younger one may still be being written
            remove(path) if path.is_dir() else path.unlink(missing_ok=True)


def _latest_first(paths: Iterable[Path]) -> list[Path]:
    now = time.time()
    return sorted(paths, key=lambda path: _age(path, now))


def _age(path: Path, now: float | None = None) -> float:
    try:
        return (now or time.time()) - path.stat().st_mtime
    except OSError:
        return float("inf")
