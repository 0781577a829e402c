"""Temporary folders that a later run removes if their own was killed."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from demur.repo.files import lock, require_writable, writing

_SHORT = ".dmr-"
_SHORT_PARENT_BYTES = 12


@contextmanager
def scratch_folder(purpose: str) -> Iterator[Path]:
    yield from _locked_folder(_temporary_folder(), f"demur-{purpose}-", ".scratch")


@contextmanager
def short_folder() -> Iterator[Path]:
    """One in which there is room for sockets, whose paths may be only about 100 bytes long."""
    yield from _locked_folder(_short_parent(), _SHORT, "")


def _locked_folder(parent: Path, prefix: str, suffix: str) -> Iterator[Path]:
    """A lock marks it as in use. A process id would not do, since containers can share a temporary folder."""
    while True:
        with writing(parent, "TMPDIR"):
            folder = Path(tempfile.mkdtemp(prefix=prefix, suffix=suffix, dir=parent)).resolve()
        with _held(folder, to_use=True):
            if folder.exists():  # or a sweep came before the lock
                try:
                    yield folder
                finally:
                    remove(folder)
                return


def sweep() -> None:
    """Remove the scratch folders of runs that were killed."""
    for folder in (*_temporary_folder().glob("demur-*.scratch"), *_short_parent().glob(_SHORT + "?" * 8)):
        with _held(folder, to_use=False) as abandoned:
            if abandoned:
                remove(folder)


def remove(folder: Path) -> None:
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():  # Go, for one, leaves read-only folders
        subprocess.run(["/bin/sh", "-c", '/bin/chmod -R u+rwx "$0"; /bin/rm -rf "$0"', folder], capture_output=True)


def _short_parent() -> Path:
    folder = _temporary_folder()
    return Path("/tmp") if len(bytes(folder)) > _SHORT_PARENT_BYTES and os.access("/tmp", os.W_OK) else folder


def _temporary_folder() -> Path:
    """`tempfile` would pass over one that it cannot write, and might settle for the working tree."""
    folder = Path(next(filter(None, map(os.environ.get, ("TMPDIR", "TEMP", "TMP"))), "/tmp"))
    require_writable(folder, "TMPDIR")
    return folder


@contextmanager
def _held(folder: Path, to_use: bool) -> Iterator[bool]:
    """Whether the folder is this user's, and is now locked: to use it, or else to remove it."""
    descriptor, held = None, False
    try:
        with suppress(OSError):
            descriptor = os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW)
            held = lock(descriptor, shared=to_use, wait=to_use) and os.fstat(descriptor).st_uid == os.getuid()
        yield held
    finally:
        if descriptor is not None:
            os.close(descriptor)
