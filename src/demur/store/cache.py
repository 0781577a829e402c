"""Results of finished jobs, under the hash of their inputs."""

from pathlib import Path
from typing import TypeVar

import msgspec

from demur.records import digest
from demur.store.files import write_atomically

T = TypeVar("T")

_VERSION = 1


class Cache:
    def __init__(self, state: Path) -> None:
        self._folder = state / "jobs" / f"v{_VERSION}"

    def get(self, key: str, kind: type[T]) -> T | None:
        """An entry that is damaged or was edited counts as missing, so its job runs again."""
        try:
            seal, _, body = (self._folder / f"{key}.jsonl").read_bytes().partition(b"\n")
            return msgspec.json.decode(body, type=kind) if seal == _seal(key, body) else None
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def put(self, key: str, result: object) -> None:
        body = msgspec.json.encode(result)
        write_atomically(self._folder / f"{key}.jsonl", _seal(key, body) + b"\n" + body)


def _seal(key: str, body: bytes) -> bytes:
    return msgspec.json.encode(digest(key, body))
