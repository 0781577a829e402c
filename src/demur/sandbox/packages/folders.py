"""Put folders of installed packages where a run expects them, so that it can use them and cannot change them."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from demur.sandbox.isolation.bubblewrap import can_overlay
from demur.sandbox.sandbox import Sandbox
from demur.sandbox.toolchains import Toolchains
from demur.stacks.common.environment import Folder

_MAX_SCRIPT_BYTES = 200_000
_FEW_MOUNTS = 30


def place(folder: Folder, sandbox: Sandbox) -> None:
    """Put the folder at its place, unless the tree has something of its own there."""
    if not sandbox.is_vacant(target := sandbox.outside(folder.place)):
        return
    if folder.use == "copy":
        shutil.copytree(folder.source, target, symlinks=True)
    elif folder.origin or not sandbox.can_mount:
        sandbox.readable.append(folder.source)
        _mirror(folder, folder.source, target, _moves(folder, sandbox))
    elif folder.use == "extend":
        _mount_extensible(folder, sandbox)
    else:
        target.mkdir(parents=True)
        sandbox.mounts.append((folder.source, sandbox.seen(folder.place)))


def link_stores(sandbox: Sandbox, places: Iterable[str], tools: Toolchains, made: Iterable[Path] = ()) -> None:
    """Put downloaded packages where their tools look in the run's home: from a home that demur made, or the user's."""
    for name in places:
        # Code has run in such a home, and a link that it left must not choose what is mounted.
        own = (home / name for home in made if (home / name).is_dir() and (home / name).resolve() == home / name)
        if store := next(own, tools.stores.get(name)):
            sandbox.link(f"~/{name}", store)


def _mount_extensible(folder: Folder, sandbox: Sandbox) -> None:
    """Without an overlay, the folder itself is the run's own and each entry is a mount."""
    (own := sandbox.outside(folder.place)).mkdir(parents=True)
    entries, target = list(folder.source.iterdir()), sandbox.seen(folder.place)
    if len(entries) > _FEW_MOUNTS and can_overlay(folder.source):
        sandbox.overlays.append((folder.source, target))
        caches = (at for at in entries if at.name in folder.caches and at.is_dir() and not at.is_symlink())
        sandbox.blanks += [target / at.name for at in caches]
        return
    for entry in entries:
        if entry.is_symlink():
            (own / entry.name).symlink_to(entry.readlink())
        elif entry.name not in folder.caches:
            sandbox.mounts.append((entry, target / entry.name))


def _moves(folder: Folder, sandbox: Sandbox) -> dict[Path, Path]:
    """Each path that the folder's scripts and links may name, and what the run calls it."""
    moves = {folder.origin or sandbox.root: sandbox.inside("tree"), folder.source: sandbox.seen(folder.place)}
    if folder.source.match(folder.place):  # where a relative link to the project's own code leads
        moves[folder.source.parents[folder.place.count("/")]] = sandbox.inside("tree")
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
    """The text with moved paths replaced. Whole paths only: /srv/shop is no part of /srv/shop-lib."""
    olds = b"|".join(re.escape(bytes(old)) for old in sorted(moves, reverse=True))
    text = re.sub(rb"(%s)(/\.\.)+(?=/)" % olds, lambda climb: os.path.normpath(climb[0]), text)
    return re.sub(rb"(?<![\w./-])(%s)(?![\w.-])" % olds, lambda old: bytes(moves[Path(os.fsdecode(old[0]))]), text)
