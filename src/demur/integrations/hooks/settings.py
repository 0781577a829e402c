"""Add the Stop hook to an agent's settings for this repository, and take it out again."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from demur.core.errors import UsageError
from demur.core.pin import Tree
from demur.integrations.hooks.turn import end_turn
from demur.repo.config.user import is_trusted, trust
from demur.repo.files import edit_in_place, read_file
from demur.repo.git import Repository
from demur.repo.pin import resolve

SETTINGS = {"claude": ".claude/settings.json", "codex": ".codex/hooks.json"}
HOOK = {"type": "command", "command": "demur hook stop", "timeout": 1800}
# With a path or a launcher in front, or flags behind. Joined to another command, it is the person's own.
_OURS = re.compile(r"""([^;&|\n]*[ /])?demur['"]? hook stop( --config[ =][^\s;&|]+)?""")


def install(repository: Repository, agent: str) -> bool:
    """Returns whether the settings had to change."""
    settings, groups = _read(repository.root / SETTINGS[agent])
    if any(_is_ours(hook) for group in groups for hook in group.get("hooks", [])):
        return False
    settings.setdefault("hooks", {})["Stop"] = [*groups, {"hooks": [HOOK]}]
    _write(repository, SETTINGS[agent], settings)
    end_turn(repository)  # so that the first turn has a start
    return True


def uninstall(repository: Repository, agent: str) -> bool:
    """Returns whether the settings had to change."""
    settings, groups = _read(repository.root / SETTINGS[agent])
    holders = [group for group in groups if any(map(_is_ours, group.get("hooks", [])))]
    if not holders:
        return False
    for group in holders:
        group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
        if not group["hooks"]:
            groups.remove(group)
    if not groups:
        del settings["hooks"]["Stop"]
    if not settings["hooks"]:
        del settings["hooks"]
    _write(repository, SETTINGS[agent], settings)
    return True


def _is_ours(hook: dict[str, Any]) -> bool:
    return bool(_OURS.fullmatch(str(hook.get("command"))))


def _read(path: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The settings, and their groups of Stop hooks."""
    remedy = "Mend the file, which was left as it is, and run this again."
    try:
        content = read_file(path, remedy=remedy).strip() if path.exists() else b""
        settings = json.loads(content or b"{}")
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read as JSON: {error}.", remedy) from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    groups: Any = hooks.get("Stop", []) if isinstance(hooks, dict) else None
    if not _are_objects(groups) or not all(_are_objects(group.get("hooks", [])) for group in groups):
        raise UsageError(f'{path} does not have the form {{"hooks": {{"Stop": [{{"hooks": [...]}}]}}}}.', remedy)
    return settings, groups


def _are_objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _write(repository: Repository, name: str, settings: dict[str, Any]) -> None:
    """Write the settings with the indent and line ends that the file had."""
    path = repository.root / name
    old = read_file(path) if path.exists() else b""
    indent = re.search(rb"\n([ \t]+)\S", old)
    text = json.dumps(settings, indent=indent[1].decode() if indent else 2, ensure_ascii=False) + "\n"
    new = text.replace("\n", "\r\n" if b"\r\n" in old else "\n").encode()
    try:
        path.parent.mkdir(exist_ok=True)
        if settings or path.is_symlink():
            edit_in_place(path, new)
        else:
            path.unlink()
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.", "Make it writable, and run this again.") from None
    if _is_vouched_for(repository, name, old):
        trust(repository.common_dir, new.replace(b"\r\n", b"\n"))  # as git may store it
        trust(repository.common_dir, new)


def _is_vouched_for(repository: Repository, name: str, content: bytes) -> bool:
    """Installing must not pass off someone else's edit to the same file as trusted."""
    if not content.strip() or is_trusted(repository.common_dir, content):
        return True
    with suppress(UsageError):  # there may be no base yet
        committed = repository.read(Tree(resolve(repository, None, None)[0]), name) or b""
        return committed.splitlines() == content.splitlines()
    return False
