"""Tell from their access times which files and folders a run has read."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from demur.sandbox.sandbox import Sandbox


class AccessWatch:
    """Where the file system keeps no access times, or a container may hide them, everything counts as read."""

    def __init__(self, sandbox: Sandbox, paths: Iterable[str]) -> None:
        """The paths are from the snapshot's root. Nothing may read them between this and the run."""
        self._folder = sandbox.snapshot
        self.can_tell = sandbox.kind != "wrapper" and _keeps_access_times(sandbox.folder / "out")
        self._stamps = {path: _reset(self._folder / path) for path in paths}

    def read(self) -> list[str]:
        """Those that were read, listed, written, linked, moved or removed."""
        return [
            path for path, stamp in self._stamps.items() if not self.can_tell or stamp != _stamp(self._folder / path)
        ]


def _keeps_access_times(folder: Path) -> bool:
    (canary := folder / "canary").write_bytes(b".")
    before = [_reset(canary), _reset(folder)]
    for file in folder.iterdir():
        file.read_bytes()
    has_changed = before[0] != _stamp(canary) and before[1] != _stamp(folder)
    canary.unlink()
    return has_changed


def _reset(path: Path) -> tuple[int, ...]:
    """Under `relatime`, a read is recorded only if the last one was long ago."""
    with suppress(FileNotFoundError):
        os.utime(path, ns=(0, path.lstat().st_mtime_ns), follow_symlinks=False)
    return _stamp(path)


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.lstat()
    except OSError:
        return ()
    # Making a file in a folder changes the folder, and shows no knowledge of what else it holds.
    return (status.st_atime_ns, status.st_ino, 0 if os.path.isdir(path) else status.st_ctime_ns)  # noqa: PTH112
