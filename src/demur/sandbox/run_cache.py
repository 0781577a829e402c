"""Remember the results of runs for as long as the installed packages that they used stay as they are.

Looking at every installed file is slow, so it is put off until there is a stored result to reuse. A result is stored
with the time at which its run began, and is reused only if no file has changed since.
"""

import os
import stat
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from demur.core.record import Record, digest
from demur.core.runs import Run
from demur.repo.masking import masked
from demur.repo.store.cache import Cache


class Watched(NamedTuple):
    """A folder of installed packages."""

    folder: Path
    ignored: tuple[str, ...]
    """The names of entries that change whenever the packages are used."""


class _StoredRun(Record, frozen=True):
    run: Run
    began: list[tuple[str, int]]
    """For each watched folder, its listing and a time that no later change to it can precede."""


class RunCache:
    """May be called from several threads. The same job never runs twice in one command."""

    def __init__(self, state: Path) -> None:
        self._state, self._stored = state, Cache(state)
        self._locks: dict[str, threading.Lock] = {}
        self._runs: dict[str, Run] = {}
        self._last_change = cache(_last_change)

    def get(
        self,
        keys: Sequence[str],
        run: Callable[[], tuple[Run, str]],
        keep: Callable[[Run], bool],
        watched: Sequence[Watched] = (),
    ) -> Run:
        """The result under any of the keys, or else that of `run`, which also says under which key it belongs."""
        with self._locks.setdefault(keys[0], threading.Lock()):
            if known := self._runs.get(keys[-1]):
                return known
            for key in keys:
                if (stored := self._stored.get(key, _StoredRun)) and all(map(self._is_as_then, watched, stored.began)):
                    return stored.run
            began = [(_listing(each), self._now(each)) for each in watched]
            done, key = run()
            done = self._runs[keys[-1]] = masked(done)
        if done.is_settled and keep(done):
            self._stored.put(key, _StoredRun(done, began))
        return done

    def _is_as_then(self, watched: Watched, then: tuple[str, int]) -> bool:
        return _listing(watched) == then[0] and self._last_change(watched) < then[1]

    def _now(self, watched: Watched) -> int:
        """By the clock of the folder's own file system, which may be coarse, or another machine's."""
        with suppress(OSError), tempfile.TemporaryFile(dir=self._state) as new:
            if (status := os.fstat(new.fileno())).st_dev == watched.folder.stat().st_dev:
                return status.st_ctime_ns
        return self._last_change(watched) + 1


def _listing(watched: Watched) -> str:
    """Changes when a package is removed, or when an older folder takes this one's place."""
    entries = _entries(str(watched.folder), watched.ignored)
    return digest(sorted((os.fsencode(path), status.st_ino, status.st_ctime_ns) for path, status in entries))


def _last_change(watched: Watched) -> int:
    """The latest change time within the folder. Unlike a modification time, no program can set it back."""
    latest, folders = 0, [str(watched.folder)]
    for folder in folders:
        for path, status in _entries(folder, watched.ignored):
            latest = max(latest, status.st_ctime_ns)
            if stat.S_ISDIR(status.st_mode):
                folders.append(path)
    return latest


def _entries(folder: str, ignored: tuple[str, ...]) -> Iterator[tuple[str, os.stat_result]]:
    with suppress(FileNotFoundError, PermissionError), os.scandir(folder) as entries:
        yield from ((entry.path, entry.stat(follow_symlinks=False)) for entry in entries if entry.name not in ignored)
