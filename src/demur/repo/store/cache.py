"""Results of finished jobs, under the hash of their inputs."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from demur.core.record import digest
from demur.repo.files import write_atomically
from demur.repo.masking import masked
from demur.repo.store.pruning import tidy

T = TypeVar("T")

_VERSION = 1
_LARGE_BYTES = 1_000_000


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
