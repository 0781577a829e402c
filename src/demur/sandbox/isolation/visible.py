"""Which of the host's files a run may read."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

from demur.sandbox.toolchains import SYSTEM

LINUX_SYSTEM = (*SYSTEM, Path("/etc/resolv.conf"), Path("/sys/devices/system/cpu"))

_LOGIN = re.compile(rb"://[^/\s]*@|_auth|password|token|secret|key=", re.IGNORECASE)
_CODE = (".jar", ".so", ".dylib")  # which programs load from their own folder, though it is not executable


def outermost(paths: Iterable[Path]) -> list[Path]:
    """Those that exist, under their own and their real names, less any that lies within another."""
    present = {str(path) for path in paths if os.access(path, os.F_OK)}
    kept: list[str] = []
    for name in sorted(f"{name.rstrip('/')}/" for name in present | set(map(os.path.realpath, present))):
        if not kept or not name.startswith(kept[-1]):
            kept.append(name)
    return list(map(Path, kept))


def private_files(tools: Collection[Path], granted: Collection[Path]) -> list[Path]:
    """What stays hidden in folders that are otherwise readable: /etc, and the folders of programs among `tools`."""
    on_path = {os.path.realpath(entry) for entry in os.get_exec_path()}
    folders = [at for at in tools if (at.name in ("bin", "shims") or os.path.realpath(at) in on_path) and at.is_dir()]
    needed = {*tools, *granted}
    around = {parent for path in needed for parent in path.parents}
    found = [*_private_settings(), *(path for at in folders for path in _beside_programs(at, needed, around))]
    shown = tuple(f"{path}/" for path in outermost(granted))
    return [path for path in outermost(found) if not f"{path}/".startswith(shown)]


def without(paths: Iterable[Path], hidden: Collection[Path]) -> tuple[list[Path], list[Path]]:
    """For a sandbox that can only allow: all that is in the paths but not hidden, and the folders that were split."""
    around = {parent for path in hidden for parent in path.parents}
    waiting, whole, split = [path for path in outermost(paths) if path.resolve() == path], [], []
    for path in waiting:
        if path in around:
            split.append(path)
            waiting += (entry for entry in path.iterdir() if not entry.is_symlink())
        elif path not in hidden:
            whole.append(path)
    return whole, split


def _beside_programs(folder: Path, needed: set[Path], around: set[Path]) -> Iterator[Path]:
    for path in _other_than_programs(folder, folder.stat().st_ctime_ns):
        if path in around and path not in needed:
            yield from _beside_programs(path, needed, around)
        elif path not in needed:
            yield path


@cache
def _other_than_programs(folder: Path, changed: int) -> list[Path]:
    """The folder is listed again once its change time differs."""
    with os.scandir(folder) as entries:
        return [Path(entry) for entry in entries if not _is_program(entry)]


def _is_program(entry: os.DirEntry[str]) -> bool:
    """A link gives nothing of itself: what it leads to is readable or not in its own right."""
    if entry.is_symlink():
        return True
    is_runnable = entry.name.endswith(_CODE) or os.access(entry, os.X_OK)
    return entry.is_file() and is_runnable and not entry.name.startswith(".env")


@cache
def _private_settings() -> list[Path]:
    """In /etc: logins in shared files, and the private files that are open to root."""
    shared = [Path("/etc", name) for name in ("pip.conf", "npmrc", "environment", "gitconfig")]
    private = [path for path in shared if os.access(path, os.R_OK) and _LOGIN.search(path.read_bytes())]
    if os.geteuid() == 0:
        private += _closed_to_others("/etc", depth=3)
    return private


def _closed_to_others(folder: str, depth: int) -> Iterator[Path]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                continue
            if not entry.stat().st_mode & stat.S_IROTH:
                yield Path(entry)
            elif entry.is_dir() and depth > 1:
                yield from _closed_to_others(entry.path, depth - 1)
