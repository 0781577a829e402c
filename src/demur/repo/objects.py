"""Read git's objects by name, through `git cat-file --batch`."""

import subprocess
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from demur.repo.git_process import start_git

_AT_ONCE = 200  # so many hashes fit any pipe, so asking never waits for the answers to be read
_PIECE_BYTES = 1 << 16


class GitObject(NamedTuple):
    hash: str | None = None
    kind: str = "missing"
    content: bytes = b""


class ObjectReader:
    """One process answers every question. May be called from several threads."""

    def __init__(self, root: Path) -> None:
        self._process = start_git(root, "cat-file", "--batch", stderr=subprocess.DEVNULL)
        self._reading = threading.Lock()
        self._loaded: dict[str | None, GitObject] = {}

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def get(self, name: str) -> GitObject:
        return self._loaded.get(name) or self._ask([name])[0]

    def load(self, blobs: Sequence[str]) -> None:
        """Keep these in place of the last. On a busy machine, a round trip for each takes longer than the scans."""
        groups = (blobs[start : start + _AT_ONCE] for start in range(0, len(blobs), _AT_ONCE))
        self._loaded = {found.hash: found for group in groups for found in self._ask(group)}

    def _ask(self, names: Sequence[str]) -> list[GitObject]:
        questions, answers = self._process.stdin, self._process.stdout
        assert questions and answers
        with self._reading:
            questions.write("".join(f"{name}\n" for name in names).encode())
            questions.flush()
            return [_next_object(answers) for _ in names]


def _next_object(answers: IO[bytes]) -> GitObject:
    if not (header := answers.readline().split()):
        raise ChildProcessError("`git cat-file` ended early")
    if not header[-1].isdigit():
        return GitObject()
    content = answers.read(int(header[-1]))
    if not answers.read(1):
        raise ChildProcessError("`git cat-file` ended early")
    return GitObject(header[0].decode(), header[1].decode(), content)


@contextmanager
def blob_stream(root: Path, blobs: Iterable[str]) -> Iterator[IO[bytes]]:
    """Many blobs of any size, with no round trip for each. `next_blob` reads them in turn."""
    with start_git(root, "cat-file", "--batch", "--buffer") as process:
        assert process.stdin and process.stdout
        pipe, process.stdin = process.stdin, None

        def ask() -> None:
            with suppress(BrokenPipeError), pipe:
                pipe.write("".join(f"{blob}\n" for blob in blobs).encode())

        threading.Thread(target=ask, daemon=True).start()
        yield process.stdout


def next_blob(stream: IO[bytes], path: str) -> Iterator[bytes]:
    """In pieces. Raises OSError, which names the `path`."""
    header = stream.readline().split()
    if header[1:2] != [b"blob"]:
        raise OSError(f"git does not have the content of {path}")
    left = int(header[2])
    while left:
        if not (piece := stream.read(min(left, _PIECE_BYTES))):
            raise OSError(f"git broke off in the content of {path}")
        left -= len(piece)
        yield piece
    stream.readline()
