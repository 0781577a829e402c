"""Keep the programs that git's configuration names from loading a file of the change.

Git starts filters, merge drivers and login helpers at the top of the working tree, where `./clean.sh` or
`python -m strip` is the change's own. These settings start them in another folder.
"""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from demur.core.errors import UsageError
from demur.repo import unconfined

_PROGRAMS = (
    r"^(filter\..*\.(clean|smudge|process)|merge\..*\.driver|credential\.(.*\.)?helper|remote\..*\.(upload|receive)pack"
    r"|core\.(sshcommand|askpass|gitproxy|alternaterefscommand))$"
)
_RUNNERS = ("make", "just", "npm", "npx", "pnpm", "yarn", "uv", "poetry", "bundle")
QUERY = ("config", "-z", "--show-origin", "--get-regexp", _PROGRAMS)


class Driver(NamedTuple):
    key: str
    command: str
    file: str | None
    """The file of the working tree that the setting comes from, through `include.path`."""


def drivers_in(answer: str, root: Path, git_dir: Path) -> list[Driver]:
    """From git's answer to QUERY."""
    fields, drivers = answer.split("\0"), []
    for origin, setting in zip(fields[::2], fields[1::2], strict=False):
        key, _, command = setting.partition("\n")
        file = Path(os.path.realpath(root / origin.removeprefix("file:")))
        is_tracked = origin.startswith("file:") and file.is_relative_to(root) and not file.is_relative_to(git_dir)
        is_tracked &= bool(unconfined.in_checkout(file))
        drivers.append(Driver(key, command, str(file.relative_to(root)) if is_tracked else None))
    return drivers


def switched_off(drivers: list[Driver]) -> Iterator[str]:
    """Options of git under which no filter runs."""
    for key, _, _ in drivers:
        if key.startswith("filter."):
            yield from (*_setting(key, ""), *_setting(f"{key.rpartition('.')[0]}.required", "false"))


def names_the_tree(driver: Driver, root: Path) -> bool:
    """Whether it seems to need a script, a module or a manifest of the project."""
    words = re.findall(r"[\w./-]+", driver.command)
    names = (name for word in words for name in (word, word.partition(".")[0], f"{word}.py") if name.strip("./"))
    found = any(os.path.lexists(root / name) and (root / name).is_relative_to(root) for name in names)
    return bool(words) and words[0] != "git-lfs" and (found or words[0] in _RUNNERS)


def moved(drivers: list[Driver], root: Path, git_dir: Path, folder: Path) -> Iterator[str]:
    """Options of git under which each driver finds the project's files in `folder`."""
    entering = f"export GIT_DIR={shlex.quote(str(git_dir))} GIT_WORK_TREE=.; cd {shlex.quote(str(folder))} || exit"
    yield from ("-c", "credential.helper=")  # helpers add up, and this empties their list
    for key, given, _ in drivers:
        command = re.sub(rf"{re.escape(str(root))}(?![\w.-]|/\.git\b)", lambda _: str(folder), given)
        if key.startswith("filter.") and _is_installed_in_checkout(given, folder):
            yield from switched_off([Driver(key, given, None)])
            continue
        if key.startswith("filter.") and command:
            command = f"{entering}; {command}"
        yield from _setting(key, command)


def _is_installed_in_checkout(command: str, copy: Path) -> bool:
    """As nbstripout is in a project's venv. The change can add files there, and the copy lacks the program."""
    import shutil

    name = next(filter(None, re.findall(r""""([^"]+)|'([^']+)|(\S+)|$""", command)[0]), "")
    place = unconfined.in_checkout(shutil.which(name) or "")
    if not place or place.parts[0] == ".git" or (copy / place).exists():
        return False
    return name.startswith("/") or not unconfined.which(name)


def _setting(key: str, value: str) -> tuple[str, str]:
    if "=" in key:  # `-c` would cut the name there, and leave the real setting in force
        raise UsageError(f"demur cannot control where git's {key} starts.", "Give it a name without `=`.")
    return "-c", f"{key}={value}"
