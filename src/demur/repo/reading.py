"""Read a file that demur did not write, whatever its size and whatever kind of file it is."""

import os
import select
import stat
import time
from pathlib import Path

from demur.core.errors import UsageError

MAX_READ_BYTES = 32_000_000
_WRITER_SECONDS, _PIPE_SECONDS = 2, 60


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
