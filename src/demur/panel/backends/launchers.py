"""Start a reviewer's program so that it loads no code or settings from the change under review."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from demur.repo import unconfined

INERT = ".inert"
# What version managers, package runners and runtimes read from the folder in which they start.
LAUNCH_FILES = (
    r"\.(?:tool-versions|nvmrc|(?:node|python|ruby)-version|npmrc|yarnrc(?:\.yml)?|pnpmfile\.cjs|pnp\.cjs|venv|envrc)"
    r"|\.?(?:mise|rtx)(?:\.[\w.]+)?|\.config|\.prototools|node_modules|package\.json|pnpm-workspace\.yaml"
    r"|bunfig\.toml|uv\.toml"
)
_SHELL = r"(?:ba|da|k|z)?sh"
# Commands that take their code or settings from the working folder.
_FROM_THE_FOLDER = re.compile(
    rf"""(?mx)
    (?: ^ | [;&|(`!] | \b(?:exec|env|if|then|else|do|time|timeout\ \S+)\s | \s-c\s ) [ \t]* (?:\w+=\S*\s+)*  # its start
    (?: (?:\S*/)? (?: g?make|just|task|rake|tox|nox|np[mx]|pnp[mx]|yarn|bunx?|deno|uvx?|poetry|pipenv|pdm|hatch|bundle
            |composer|go|cargo|mvn|gradle|dotnet|mise|nix|pre-commit|pytest|pylint|mypy|eslint|prettier ) ['"]?(?!\S)
        | (?:\S*/)? (?:python|pypy)[\d.]* ['"]? (?:\ -\w+)* \ -m
        | (?:\S*/)? (?:(?:python|pypy)[\d.]*|node|tsx|ruby|perl|php|{_SHELL}|source|\.) ['"]?
            (?:\ -(?![ce]\b)[\w-]+)* \ ['"]?[\w.]  # an interpreter and a relative path
        | [\w.-]+/  # a program by its relative path
    )"""
)
_ABSOLUTE = r"""(?<![\w./~-])/[^\s'":;]+"""
_MOST_CHARACTERS = 100_000


def loads_from_its_folder(command: Sequence[str]) -> bool:
    """Whether the command, or a shell script that it names, starts a file of the project or a tool that would."""
    line, program = " ".join(command), unconfined.which(command[0]) or command[0]
    scripts = [text for text in [_start_of(program)] if re.match(rf"#!.*\b{_SHELL}\b", text)]
    if re.fullmatch(_SHELL, Path(program).name):
        scripts += map(_start_of, command[1:2])
    code = re.sub(r"(?m)^\s*#.*", "", "\n".join([line, *scripts]))
    paths = (*command, *re.findall(_ABSOLUTE, line))
    return bool(_FROM_THE_FOLDER.search(code)) or any(map(unconfined.in_checkout, paths))


def _start_of(path: str) -> str:
    if not (path.startswith("/") and os.access(path, os.R_OK) and Path(path).is_file()):
        return ""
    with Path(path).open(errors="replace") as file:
        return file.read(_MOST_CHARACTERS)


def in_copy(word: str, copy: Path) -> str:
    """A word of a command, with any path into the checkout leading to the copy instead."""

    def moved(path: re.Match[str]) -> str:
        place = unconfined.in_checkout(path[0])
        return str(copy / place) if place else path[0]

    return re.sub(r"^/.*" if os.path.lexists(word) else _ABSOLUTE, moved, word)


def hide_launch_files(snapshot: Path, spared: Collection[str] = ()) -> set[str]:
    """Rename the `LAUNCH_FILES`, for a program that starts in the snapshot, and give their old names."""
    names = {path.name for path in snapshot.iterdir() if re.fullmatch(LAUNCH_FILES, path.name, re.IGNORECASE)}
    for name in (hidden := names.difference(spared)):
        (snapshot / name).rename(snapshot / f"{name}{INERT}")
    return hidden
