"""Write a tree into a folder, with each file as git stores it."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from demur.core.pin import EXECUTABLE, SUBMODULE, SYMLINK, Tree
from demur.core.rules.paths import stays_inside
from demur.repo.git import Repository

_BUFFER_BYTES = 1 << 16


def materialise(repository: Repository, tree: Tree, folder: Path) -> None:
    """Raises OSError when the tree cannot be written as it is."""
    entries, modes = repository.entries(tree.hash), checked_modes(repository, tree)
    if len(modes) > len(entries) // 2:  # and not a few files picked from it
        repository.prefetch(tree.hash)
    # Folders come first and links last, so that nothing is ever written through a link.
    for name in {"", *(path if mode == SUBMODULE else path.rpartition("/")[0] for path, mode in modes.items())}:
        (folder / name).mkdir(parents=True, exist_ok=True)
    paths = sorted((path for path in modes if modes[path] != SUBMODULE), key=lambda path: modes[path] == SYMLINK)
    edited = {edit.path: edit.content or b"" for edit in tree.edits}
    with repository.batch(entries[path].blob for path in paths if path not in edited) as blobs:
        for path in paths:
            _write(f"{folder}/{path}", modes[path], [edited[path]] if path in edited else _next_blob(blobs, path))


def checked_modes(repository: Repository, tree: Tree) -> dict[str, str]:
    modes = repository.modes(tree)
    if outside := next((path for path in modes if not stays_inside(path)), None):
        raise OSError(f"{outside} would leave the snapshot")
    return modes


def _next_blob(blobs: IO[bytes], path: str) -> Iterator[bytes]:
    header = blobs.readline().split()
    if header[1:2] != [b"blob"]:
        raise OSError(f"git does not have the content of {path}")
    left = int(header[2])
    while left:
        if not (chunk := blobs.read(min(left, _BUFFER_BYTES))):
            raise OSError(f"git broke off in the content of {path}")
        left -= len(chunk)
        yield chunk
    blobs.readline()


def _write(target: str, mode: str, content: Iterable[bytes]) -> None:
    if mode == SYMLINK:
        Path(target).symlink_to(os.fsdecode(b"".join(content)))
        return
    descriptor = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o777 if mode == EXECUTABLE else 0o666)
    with os.fdopen(descriptor, "wb", _BUFFER_BYTES) as file:
        file.writelines(content)
