"""Folders and files that only their owner can read."""

import os
from contextlib import suppress
from pathlib import Path


def make_private_folder(folder: Path) -> None:
    """Each folder that is missing on the way is private too. One that is there keeps its mode."""
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)


def close_to_others(path: Path) -> None:
    """For what an earlier release left open. A path that is missing, or another user's, stays as it is."""
    with suppress(OSError):
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def private_opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
