"""Read files safely, and write and lock files so that none is lost, half written or open to others."""

import errno
import fcntl
import os
import select
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from demur.core.errors import UsageError

MAX_READ_BYTES = 32_000_000
_WRITER_SECONDS, _PIPE_SECONDS = 2, 60
REFUSALS = (errno.EACCES, errno.EPERM, errno.EROFS)
_NO_FOLDER = (errno.ENOENT, errno.ENOTDIR, errno.EEXIST, errno.EISDIR)


def decode(data: bytes) -> str:
    """A tracked file or git's output as text. It may hold anything, so a byte that is not UTF-8 becomes an escape."""
    return data.decode("utf-8-sig", "backslashreplace")


def text_of(content: bytes, name: str | Path) -> str:
    """A file that a user wrote for demur, which must be UTF-8, with or without a byte-order mark."""
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{name} is not UTF-8 text (line {line}).", "Save it as UTF-8.") from None


def files_above(paths: Iterable[str], name: str) -> set[str]:
    """Where a file of this name would apply to one of the paths, as .gitignore does."""
    return {path[:end] + name for path in paths for end, char in enumerate(f"/{path}") if char == "/"}


def read_given(path: Path, flag: str) -> bytes:
    """The file that a flag names."""
    return read_file(path, remedy=f"Give {flag} the path of the file that was meant.")


def read_file(path: Path, limit: int = MAX_READ_BYTES, remedy: str = "Mend or remove it.") -> bytes:
    """A pipe is read too, so that `<(command)` works. Raises UsageError."""
    try:
        status = path.stat()
        if stat.S_ISFIFO(status.st_mode):
            content = _from_pipe(path, limit)
        elif stat.S_ISCHR(status.st_mode) and path.samefile(os.devnull):
            content = b""
        elif not stat.S_ISREG(status.st_mode):
            raise UsageError(f"Cannot read {path}: it is {'a directory' if path.is_dir() else 'not a file'}.", remedy)
        else:
            content = path.read_bytes() if status.st_size <= limit else None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}.", remedy) from None
    if content is None:
        raise UsageError(f"{path} is over {limit:,} bytes.", remedy)
    return content


def _from_pipe(path: Path, limit: int) -> bytes | None:
    """None when it gives more than the limit."""
    content, deadline = bytearray(), time.monotonic() + _PIPE_SECONDS
    # Without O_NONBLOCK, opening it would wait for a writer for ever.
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
        while len(content) <= limit:
            is_ready = select.select([pipe], [], [], _WRITER_SECONDS)[0]
            if (piece := pipe.read(1 << 16)) == b"":
                if is_ready:
                    return bytes(content)
                raise TimeoutError("it is a pipe that nothing writes to")
            if time.monotonic() > deadline:
                raise TimeoutError(f"it is a pipe that did not end within {_PIPE_SECONDS} s")
            content += piece or b""
    return None


@contextmanager
def writing(path: Path, setting: str = "") -> Iterator[None]:
    """Turn a refusal to write the path into a UsageError. `setting` names what would move the path elsewhere."""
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


def make_private_folder(folder: Path) -> None:
    """Each folder that is missing on the way is private too. One that is there keeps its mode."""
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)


def close_to_others(path: Path) -> None:
    """A path that is missing, or another user's, stays as it is."""
    with suppress(OSError):
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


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
