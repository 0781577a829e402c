"""Start a reviewer's program so that it loads no code or settings from the change under review."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from demur.repo import unconfined

INERT = ".inert"
# What version managers, package runners and runtimes read from the folder in which they start.
LAUNCH_FILES = (
    r"\.(?:tool-versions|nvmrc|(?:node|python|ruby)-version|npmrc|yarnrc(?:\.yml)?|pnpmfile\.cjs|pnp\.cjs|venv|envrc)"
    r"|\.?(?:mise|rtx)(?:\.[\w.]+)?|\.config|\.prototools|node_modules|package\.json|pnpm-workspace\.yaml"
    r"|bunfig\.toml|uv\.toml"
)
_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_PLAIN_FLAG = re.compile(r"-[BbEIOPqSsu]+")
# Python may be a version manager's shim, so it enters the snapshot only once the real interpreter is known.
_ENTER = "import os, sys; os.chdir(sys.argv[1]); os.execv(sys.executable, [sys.executable, *sys.argv[2:]])"


def own_script(command: Sequence[str]) -> Path | None:
    """The script, if this is Python and a file outside the checkout. Such a program imports from its own folder."""
    script = Path(next((word for word in command[1:] if not _PLAIN_FLAG.fullmatch(word)), ""))
    is_python = _PYTHON.fullmatch(Path(command[0]).name) and not unconfined.in_checkout(command[0])
    return script if is_python and script.is_absolute() and not unconfined.in_checkout(script) else None


def entering(snapshot: Path, command: Sequence[str]) -> list[str]:
    """A Python command, changed so that it moves into the snapshot after the interpreter has started."""
    return [command[0], "-I", "-S", "-c", _ENTER, str(snapshot), *command[1:]]


def in_copy(word: str, copy: Path) -> str:
    """A word of a command, with any path into the checkout leading to the copy instead."""

    def moved(path: re.Match[str]) -> str:
        place = unconfined.in_checkout(path[0])
        return str(copy / place) if place else path[0]

    whole = r"^/.*" if os.path.lexists(word) else r"""(?<![\w./~-])/[^\s'":;]+"""
    return re.sub(whole, moved, word)


def hide_launch_files(snapshot: Path) -> None:
    """Rename the `LAUNCH_FILES`, for an agent CLI that has to start in the snapshot."""
    for path in list(snapshot.iterdir()):
        if re.fullmatch(LAUNCH_FILES, path.name, re.IGNORECASE):
            path.rename(path.with_name(path.name + INERT))
