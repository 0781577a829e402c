"""An agent's Stop hook. Until the tree is seen to have changed, it loads nothing else of demur."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

from demur.repo import drivers, unconfined

Reply = dict[str, str]

# Git's words for no folder, no repository, no working tree and no commit.
_NOTHING_TO_CHECK = (b"cannot change to", b"not a git repository", b"must be run in a work tree", b"argument 'HEAD'")


def stop(config: str | None = None) -> int:
    """Always 0: a broken hook must not hold an agent back. The merge gate is what fails closed."""
    try:
        reply = _answer(json.loads(sys.stdin.buffer.read().strip() or "{}"), config and str(Path(config).resolve()))
    except KeyboardInterrupt:
        return 0
    except Exception as error:
        from demur.repo.masking import masked

        reply = {"systemMessage": f"demur's hook broke, so this work is unchecked: {masked(repr(error)):.300}"}
    if reply:
        print(json.dumps(reply))
    return 0


def _answer(event: dict[str, object], config: str | None) -> Reply:
    place = _git(str(event.get("cwd") or "."), "rev-parse", "--show-toplevel", "--absolute-git-dir", "HEAD")
    if place.returncode:
        if any(words in place.stderr for words in _NOTHING_TO_CHECK):
            return {}
        raise OSError(os.fsdecode(place.stderr).strip())
    root, git_dir, head = os.fsdecode(place.stdout).splitlines()
    folder = Path(os.environ.get("DEMUR_STATE_DIR") or Path(git_dir, "demur"), "hook")
    seen, looks = folder / "seen", _fingerprint(root, head, config)
    if seen.is_file() and seen.read_bytes() == looks:
        return {}
    from demur.integrations.hook_reply import reply_to

    reply, was_checked = reply_to(event, root, config, folder / "told.json")
    if was_checked:
        seen.write_bytes(looks)
    return reply


def _fingerprint(root: str, head: str, config: str | None) -> bytes:
    """Changes whenever the working tree does. Git names the files that differ, and their inodes say when they did."""
    found = drivers.drivers_in(os.fsdecode(_git(root, *drivers.QUERY).stdout), Path(root), Path(root, ".git"))
    flags = ("--porcelain", "-z", "--branch", "--no-ahead-behind", "--no-renames", "-uall", "--ignore-submodules=dirty")
    status = _git(root, *drivers.switched_off(found), "status", *flags)
    status.check_returncode()
    paths = [os.fsdecode(entry[3:]) for entry in status.stdout.split(b"\0")[1:-1]]
    stamps = [_stamp(Path(root, path)) for path in (*paths, *filter(None, [config]))]
    return hashlib.sha256(ascii((root, head, status.stdout, stamps)).encode()).digest()


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        stat = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return ()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _git(folder: str, *args: str) -> "subprocess.CompletedProcess[bytes]":
    unconfined.distrust(Path(folder))
    given = unconfined.environment()
    env = {key: value for key, value in given.items() if key not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")}
    git = ["git", "-C", folder, "--no-optional-locks", "-c", "core.fsmonitor=false"]
    return subprocess.run([*git, *args], env=env | {"LC_ALL": "C"}, capture_output=True)
