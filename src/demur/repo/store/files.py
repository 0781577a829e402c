"""Writes that a crash cannot leave half done."""

import fcntl
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from demur.repo.private import make_private_folder, private_opener
from demur.repo.writing import writing


def write_atomically(path: Path, content: bytes) -> None:
    with writing(path.parent):
        make_private_folder(path.parent)
        descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        Path(partial).replace(path)
    except (OSError, KeyboardInterrupt):
        Path(partial).unlink(missing_ok=True)  # on a full disk it holds the last of the room
        raise


@contextmanager
def locked(path: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """The system lets go of the lock when its holder dies, so there is never a stale one."""
    with writing(path.parent):
        make_private_folder(path.parent)
        descriptor = private_opener(str(path), os.O_WRONLY | os.O_CREAT)
    with os.fdopen(descriptor, "a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_locked(path: Path) -> bool:
    with open(path, "a", opener=private_opener) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
