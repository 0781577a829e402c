"""Agents' Stop hook, and git's pre-commit hook.

This module answers the Stop event. That comes after every turn of an agent, so the rest of demur is loaded only once
the working tree is seen to have changed.
"""

import json
import os
import sys
from pathlib import Path

from demur.repo.fingerprint import fingerprint, locate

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
    if not (checkout := locate(str(event.get("cwd") or "."))):
        return {}
    root, git_dir, head = checkout
    folder = Path(os.environ.get("DEMUR_STATE_DIR") or Path(git_dir, "demur"), "hook")
    seen, current = folder / "seen", fingerprint(root, head, config)
    if seen.is_file() and seen.read_bytes() == current:
        return {}
    from demur.integrations.hooks.reply import reply_to

    reply, was_checked = reply_to(event, root, config, folder / "told.json")
    if was_checked:
        seen.write_bytes(current)
    return reply
