"""Put folders of installed packages where a run expects them, so that it can use them and cannot change them."""

import hashlib
import os
import re
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath

from demur.sandbox.sandboxes import Cell, can_overlay
from demur.stacks.common.environment import Folder

_MAX_SCRIPT_BYTES = 200_000
_FEW_MOUNTS = 30


def place(folder: Folder, cell: Cell) -> None:
    """Unless the tree has something of its own there."""
    if not cell.is_vacant(target := cell.outside(folder.place)):
        return
    if folder.use == "copy":
        shutil.copytree(folder.source, target, symlinks=True)
    elif folder.origin or not cell.can_mount:
        cell.readable.append(folder.source)
        _mirror(folder, folder.source, target, _moves(folder, cell))
    elif folder.use == "extend":
        _mount_extensible(folder, cell)
    else:
        target.mkdir(parents=True)
        cell.mounts.append((folder.source, cell.seen(folder.place)))


def fingerprint(folder: Path, ignored: Collection[str] = ()) -> str:
    """Changes when any file under the folder does."""
    found, waiting = hashlib.sha256(), [str(folder)]
    while waiting:
        try:
            entries = sorted(os.scandir(waiting.pop()), key=lambda entry: entry.name)
        except (FileNotFoundError, PermissionError):
            continue
        for entry in entries:
            if entry.name in ignored:
                continue
            if entry.is_dir(follow_symlinks=False):
                waiting.append(entry.path)
            else:
                status = entry.stat(follow_symlinks=False)
                found.update(b"%b %d %d\0" % (os.fsencode(entry.path), status.st_size, status.st_ctime_ns))
    return found.hexdigest()


def _mount_extensible(folder: Folder, cell: Cell) -> None:
    """Without an overlay, the folder itself is the run's own and each entry is a mount."""
    (own := cell.outside(folder.place)).mkdir(parents=True)
    entries, target = list(folder.source.iterdir()), cell.seen(folder.place)
    if len(entries) > _FEW_MOUNTS and can_overlay(folder.source):
        cell.overlays.append((folder.source, target))
        caches = (at for at in entries if at.name in folder.caches and at.is_dir() and not at.is_symlink())
        cell.blanks += [target / at.name for at in caches]
        return
    for entry in entries:
        if entry.is_symlink():
            (own / entry.name).symlink_to(entry.readlink())
        elif entry.name not in folder.caches:
            cell.mounts.append((entry, target / entry.name))


def _moves(folder: Folder, cell: Cell) -> dict[Path, Path]:
    """Each path that the folder's scripts and links may name, and what the run calls it."""
    moves = {folder.origin or cell.root: cell.inside("tree"), folder.source: cell.seen(folder.place)}
    if folder.source.match(folder.place):  # where a relative link to the project's own code leads
        moves[folder.source.parents[folder.place.count("/")]] = cell.inside("tree")
    return moves


def _mirror(folder: Folder, source: Path, target: Path, moves: Mapping[Path, Path]) -> None:
    """Stand in for a folder with links to its entries, pointing whatever named a moved folder at its new place."""
    target.mkdir(parents=True)
    for entry in source.iterdir():
        if entry.name in folder.caches:
            continue
        copy, name = target / entry.name, PurePosixPath(entry.relative_to(folder.source))
        if entry.is_symlink():
            leads = Path(os.path.normpath(source / entry.readlink()))
            copy.symlink_to(os.fsdecode(repointed(bytes(leads), moves)))
        elif entry.is_dir() and any(("/" / name).match(f"/{pattern}") for pattern in folder.opened):
            _mirror(folder, entry, copy, moves)
        elif any(map(name.match, folder.rewritten)) and (text := small_text(entry)):
            copy.write_bytes(repointed(text, moves))
            shutil.copymode(entry, copy)
        else:
            copy.symlink_to(entry)


def small_text(path: Path) -> bytes | None:
    content = path.read_bytes() if path.is_file() and path.stat().st_size < _MAX_SCRIPT_BYTES else b"\0"
    return None if b"\0" in content else content


def repointed(text: bytes, moves: Mapping[Path, Path]) -> bytes:
    """Whole paths only: /srv/shop is no part of /srv/shop-lib, nor of /home/srv/shop."""
    olds = b"|".join(re.escape(bytes(old)) for old in sorted(moves, reverse=True))
    text = re.sub(rb"(%s)(/\.\.)+(?=/)" % olds, lambda climb: os.path.normpath(climb[0]), text)
    return re.sub(rb"(?<![\w./-])(%s)(?![\w.-])" % olds, lambda old: bytes(moves[Path(os.fsdecode(old[0]))]), text)
