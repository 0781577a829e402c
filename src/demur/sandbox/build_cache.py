"""Folders that are slow to make, kept in the user's cache under the hash of what decides them."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from demur.core.record import Record
from demur.core.runs import Run
from demur.repo.files import locked, write_atomically
from demur.repo.scratch import remove, scratch_folder

MAX_BYTES = 10_000_000_000

_VERSION = 1
_IN_USE_SECONDS = 3600  # what was used this lately may be mounted in a run, and is not evicted
_KEY = "[0-9a-f]" * 24


class CachedBuild(Record, frozen=True):
    folder: Path
    """Holds `tree` and `home`."""
    origin: Path
    """Where the commands that made it saw `tree`."""


class _Entry(Record, frozen=True):
    origin: str
    size: int


class BuildCache:
    def __init__(self, mounted_at: Path | None) -> None:
        """`mounted_at` is where the sandbox shows a snapshot, if it can mount one."""
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._folder, self._mounted_at = (home / f"demur/v{_VERSION}").resolve(), mounted_at
        self._failures: dict[str, Run] = {}

    def find(self, key: str) -> CachedBuild | None:
        folder = self._folder / key[:24]
        if not (entry := _entry(folder)):
            return None
        with suppress(OSError):  # an agent's own sandbox may show the cache read-only
            folder.with_suffix(".json").touch()
        return CachedBuild(folder, Path(entry.origin))

    def get(self, key: str, build: Callable[[Path], Run]) -> CachedBuild | Run:
        """What was built, now or earlier; otherwise the run that failed to."""
        folder = self._folder / key[:24]
        with locked(folder.with_suffix(".lock")):
            if known := self.find(key) or self._failures.get(key):
                return known
            # Not in place: tools look for settings in every folder above their own, and would find the user's.
            with scratch_folder("build") as scratch:
                if (run := build(scratch / "run")).exit_code != 0:
                    return self._failures.setdefault(key, run)
                _keep(scratch / "run", folder)
            origin = self._mounted_at or scratch / "run/tree"
            write_atomically(folder.with_suffix(".json"), msgspec.json.encode(_Entry(str(origin), _size(folder))))
        self._evict()
        return CachedBuild(folder, origin)

    def _evict(self) -> None:
        """The least recently used go first."""
        room, now = MAX_BYTES, time.time()
        with suppress(FileNotFoundError):  # another command is evicting too
            used = {path.with_suffix(""): path.stat().st_mtime for path in self._folder.glob(f"{_KEY}.json")}
            for folder in sorted(used, key=used.__getitem__, reverse=True):
                room -= entry.size if (entry := _entry(folder)) else 0
                if room < 0 and now - used[folder] > _IN_USE_SECONDS:
                    with locked(folder.with_suffix(".lock")):
                        folder.with_suffix(".json").unlink()
                        remove(folder)


def _entry(folder: Path) -> _Entry | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(folder.with_suffix(".json").read_bytes(), type=_Entry) if folder.is_dir() else None
    return None


def _keep(built: Path, folder: Path) -> None:
    """Only the tree and home: the run's script holds the values of `sandbox.env`."""
    folder.with_suffix(".json").unlink(missing_ok=True)
    remove(folder)
    folder.mkdir()
    for part in ("tree", "home"):
        if (built / part).is_symlink():
            raise OSError(f"its {part} was replaced by a link")
        if built.stat().st_dev == folder.stat().st_dev:
            (built / part).rename(folder / part)
        else:
            shutil.copytree(built / part, folder / part, symlinks=True)


def _size(folder: Path) -> int:
    return sum(os.lstat(f"{parent}/{name}").st_blocks * 512 for parent, _, names in os.walk(folder) for name in names)
