"""Remember the results of runs for as long as the installed packages that they used stay as they are.

Looking at every installed file is slow, so it is put off until there is a stored result to reuse. A result is stored
with the time at which its run began, and is reused only if no file has changed since.
"""

import os
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from demur.core.record import Record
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
    began: list[tuple[int, int]]
    """For each watched folder, its inode and a time that no later change to it can precede."""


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
            began = [(_inode(each.folder), self._now(each)) for each in watched]
            done, key = run()
            done = self._runs[keys[-1]] = masked(done)
        if done.is_settled and keep(done):
            self._stored.put(key, _StoredRun(done, began))
        return done

    def _is_as_then(self, watched: Watched, then: tuple[int, int]) -> bool:
        return _inode(watched.folder) == then[0] and self._last_change(watched) < then[1]

    def _now(self, watched: Watched) -> int:
        """By the clock of the folder's own file system, which may be coarse, or another machine's."""
        with suppress(OSError), tempfile.TemporaryFile(dir=self._state) as new:
            if (status := os.fstat(new.fileno())).st_dev == watched.folder.stat().st_dev:
                return status.st_ctime_ns
        return self._last_change(watched) + 1


def _inode(folder: Path) -> int:
    """It tells that another folder was moved into place, which changes no file within it."""
    return folder.stat().st_ino if os.access(folder, os.F_OK) else 0


def _last_change(watched: Watched) -> int:
    """The latest change time under the folder. Unlike a modification time, no program can set it back."""
    latest, folders = 0, [str(watched.folder)]
    for folder in folders:
        with suppress(FileNotFoundError, PermissionError), os.scandir(folder) as entries:
            latest = max(latest, os.stat(folder).st_ctime_ns)  # noqa: PTH116
            for entry in entries:
                if entry.name in watched.ignored:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    latest = max(latest, entry.stat(follow_symlinks=False).st_ctime_ns)
    return latest
