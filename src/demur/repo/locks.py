"""Locks between processes. The system lets go of one when its holder dies, so there is never a stale one."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from demur.repo.files import make_private_folder, private_opener, writing


def lock(descriptor: int, shared: bool = False, wait: bool = False) -> bool:
    """Lock an open file or folder until it is closed. False if someone else has it."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(path: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    with writing(path.parent):
        make_private_folder(path.parent)
        descriptor = private_opener(str(path), os.O_WRONLY | os.O_CREAT)
    with os.fdopen(descriptor, "a"):
        if not lock(descriptor):
            on_wait()
            lock(descriptor, wait=True)
        yield


def is_locked(path: Path) -> bool:
    with open(path, "a", opener=private_opener) as file:
        return not lock(file.fileno(), shared=True)
