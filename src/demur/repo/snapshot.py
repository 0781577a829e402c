"""Take files over from an earlier snapshot in place of writing them again, unless its run may have changed them.

Only single files move. Every folder is new, so nothing that the run added, renamed or set on one comes along.
"""

import mmap
import os
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from demur.core.grouping import grouped


class Stamp(NamedTuple):
    size: int
    inode: int
    changed: int
    """The change time, which no program can set back."""


def stamp_of(path: str | Path, folder: int | None = None) -> Stamp | None:
    """None unless it is a regular file."""
    try:
        status = os.lstat(path, dir_fd=folder)
    except OSError:
        return None
    return Stamp(status.st_size, status.st_ino, status.st_ctime_ns) if stat.S_ISREG(status.st_mode) else None


class Snapshot:
    """A folder, and the files that demur wrote there. A file's *content* is any text that decides its bytes."""

    def __init__(self, folder: Path, earlier: "Snapshot | None" = None) -> None:
        self.folder, self.earlier = folder, earlier
        self.index = b""
        """Git's index, as it was once the files were written."""
        self.contents: dict[str, str] = {}
        self.stamps: dict[str, Stamp | None] = {}
        self.sealed = 0
        """When other code was let in, by the clock of the file system. Zero if no file may be taken from here."""

    def take(self, wanted: Mapping[str, str]) -> set[str]:
        """Move in the files that the earlier snapshot still has with this content, and give their paths."""
        if not (earlier := self.earlier):
            return set()
        same = (path for path, content in wanted.items() if earlier.contents.get(path) == content)
        taken = set[str]()
        for folder, paths in grouped((path.rpartition("/")[0], path) for path in same).items():
            with suppress(OSError):  # what is not taken is written again
                taken.update(self._move(earlier, folder, paths))
        self.note({path: wanted[path] for path in taken})
        return taken

    def _move(self, earlier: "Snapshot", folder: str, paths: list[str]) -> Iterator[str]:
        # By descriptor, so that the file which is moved lies in the folder in which it was checked.
        source = os.open(earlier.folder / folder, os.O_DIRECTORY)
        try:
            (self.folder / folder).mkdir(parents=True, exist_ok=True)
            for path in paths:
                name, stamp = path.rpartition("/")[2], earlier.stamps[path]
                if stamp and stamp.changed < earlier.sealed and stamp == stamp_of(name, source):
                    os.rename(name, f"{self.folder}/{path}", src_dir_fd=source)
                    yield path
        finally:
            os.close(source)

    def note(self, written: Mapping[str, str]) -> None:
        """demur has just written these files."""
        self.contents |= written
        self.stamps |= {path: stamp_of(f"{self.folder}/{path}") for path in written}

    def seal(self) -> None:
        """Other code runs next. A later snapshot gets only the files whose stamps would show any write from now on.

        That leaves out those written within this tick of the clock, and all on a file system such as tmpfs, which does
        not notice a write through a mapping that was read first.
        """
        self.earlier = None
        with suppress(OSError), tempfile.TemporaryFile(dir=self.folder.parent, buffering=0) as probe:
            probe.write(b".")
            os.utime(probe.fileno(), (0, 0))
            with mmap.mmap(probe.fileno(), 1) as mapped:
                mapped[0] += 1
            self.sealed = os.fstat(probe.fileno()).st_mtime_ns
