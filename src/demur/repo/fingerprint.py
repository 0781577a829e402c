"""Tell cheaply whether a working tree has changed. The Stop hook has no time to load `Repository` for that."""

import hashlib
import os
import subprocess
from pathlib import Path

from demur.repo import drivers
from demur.repo.git_process import start_git

FOREIGN_MARKS = (".jj", ".hg", ".sl")
# Git's words for no folder, no repository, no working tree and no commit.
_NOTHING_TO_CHECK = (b"cannot change to", b"not a git repository", b"must be run in a work tree", b"argument 'HEAD'")


def locate(folder: str) -> list[str] | None:
    """The root, the git folder and the head commit of the checkout around a folder. None if it lacks any of them."""
    place = _git(folder, "rev-parse", "--show-toplevel", "--absolute-git-dir", "HEAD")
    if place.returncode and not any(words in place.stderr for words in _NOTHING_TO_CHECK):
        raise OSError(os.fsdecode(place.stderr).strip())
    return None if place.returncode else os.fsdecode(place.stdout).splitlines()


def foreign_checkout(folder: Path, root: Path) -> Path | None:
    """The mark of another version control system's checkout, if one lies inside git's and holds this folder."""
    folder = folder.resolve()
    inner = (each for each in (folder, *folder.parents) if root in each.parents)
    return next((mark for each in inner for name in FOREIGN_MARKS if (mark := each / name).is_dir()), None)


def fingerprint(root: str, head: str, config: str | None) -> bytes:
    """Changes with the working tree or `config`. Git names the files that differ, and their inodes say when."""
    branch, *entries = status(root)
    stamps = [_stamp(Path(root, path)) for path in (*(entry[3:] for entry in entries), *filter(None, [config]))]
    return hashlib.sha256(ascii((root, head, branch, entries, stamps)).encode()).digest()


def status(root: str) -> list[str]:
    """The entries of `git status`, of which the first names the branch. No filter of the checkout's is run."""
    found = drivers.drivers_in(os.fsdecode(_git(root, *drivers.QUERY).stdout), Path(root), Path(root, ".git"))
    flags = ("--porcelain", "-z", "--branch", "--no-ahead-behind", "--no-renames", "-uall", "--ignore-submodules=dirty")
    done = _git(root, *drivers.switched_off(found), "status", *flags)
    done.check_returncode()
    return os.fsdecode(done.stdout).split("\0")[:-1]


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        stat = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return ()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _git(folder: str, *args: str) -> "subprocess.CompletedProcess[bytes]":
    with start_git(Path(folder), *args) as process:
        output, complaint = process.communicate()
    return subprocess.CompletedProcess(args, process.returncode, output, complaint)
