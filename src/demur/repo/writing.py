"""What holds for every write: a user's file is not lost, and a closed folder is the user's to open."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from demur.core.errors import UsageError

REFUSALS = (errno.EACCES, errno.EPERM, errno.EROFS)
_NO_FOLDER = (errno.ENOENT, errno.ENOTDIR, errno.EEXIST, errno.EISDIR)


@contextmanager
def writing(path: Path, setting: str = "") -> Iterator[None]:
    """`setting` names what would move the path elsewhere."""
    try:
        yield
    except OSError as error:
        if error.errno not in (*REFUSALS, *_NO_FOLDER):
            raise
        elsewhere = f", or point {setting} at a folder that is" if setting else ""
        raise UsageError(f"Cannot write to {path}: {error.strerror}.", f"Make it writable{elsewhere}.") from None


def require_writable(folder: Path, setting: str = "") -> None:
    """Before any work is done or paid for. The folder has to exist."""
    if not (folder.is_dir() and os.access(folder, os.R_OK | os.W_OK | os.X_OK)):
        with writing(folder, setting):
            code = errno.EACCES if folder.is_dir() else errno.ENOTDIR if folder.exists() else errno.ENOENT
            raise OSError(code, os.strerror(code))


def edit_in_place(path: Path, content: bytes) -> None:
    """Change a user's file, or the one that it links to. It keeps its mode, and a full disk cannot empty it."""
    path = path.resolve()
    path.open("ab").close()  # replacing it would go round a read-only mode
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(content)
        shutil.copymode(path, draft)
        draft.replace(path)
