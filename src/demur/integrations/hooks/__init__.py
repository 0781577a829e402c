"""Agents' Stop hook, and git's pre-commit hook.

This module answers the Stop event. That comes after every turn of an agent, so the rest of demur is loaded only once
the working tree is seen to have changed.
"""

import json
import os
import sys
from pathlib import Path

from demur.repo.fingerprint import fingerprint, foreign_checkout, locate

Reply = dict[str, str]


def stop(config: str | None = None) -> int:
    """The exit code is always 0, so that a broken hook never holds an agent back. The merge gate fails closed."""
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
    cwd = str(event.get("cwd") or ".")
    if not (checkout := locate(cwd)):
        return {}
    root, git_dir, head = checkout
    folder = memory_folder(Path(git_dir))
    seen, current = folder / "seen", fingerprint(root, head, config)
    is_foreign = foreign_checkout(Path(cwd), Path(root))
    if not is_foreign and seen.is_file() and seen.read_bytes() == current:
        return {}
    from demur.integrations.hooks.reply import reply_to

    reply, is_settled = reply_to(event, cwd if is_foreign else root, config, folder)
    seen.write_bytes(current if is_settled else b"")
    return reply


def memory_folder(git_dir: Path) -> Path:
    """Where the hook keeps what it has seen and said in one worktree."""
    return Path(os.environ.get("DEMUR_STATE_DIR") or git_dir / "demur", "hook")
