"""The project's own commands that generate files or migrate a database, which its tests may expect to have been run."""

import re
import shlex
from collections.abc import Iterator
from typing import Literal

from demur.stacks import all_stacks
from demur.stacks.common.project import Project

Purpose = Literal["generate", "migrate"]

# Whole names, so that no script that resets, rolls back or deploys is taken.
_NAMES: dict[Purpose, str] = {
    "generate": r"(?:(?:prisma|graphql|api)[-_:])?(?:gen|generate|codegen|protos?)"
    r"(?:[-_:](?:types|code|client|protos?))?",
    "migrate": r"(?:(?:db|test|prisma)[-_:])?(?:migrate|migrations?[-_:]run)(?:[-_:](?:test|up|latest))?",
}


def preparing_commands(project: Project, purpose: Purpose) -> Iterator[str]:
    """Commands for the project's folder. Its own scripts come before the commands that its tools imply."""
    pattern, stacks = _NAMES[purpose], all_stacks()
    yield from (command for stack in stacks for name, command in stack.scripts(project) if re.fullmatch(pattern, name))
    interpreters = {extension: program for stack in stacks for extension, program in stack.files.interpreters.items()}
    for path in project.having(rf"^(?:(?:scripts?|bin|tools)/)?{pattern}\.(?:{'|'.join(interpreters)})$"):
        yield f"{interpreters[path.rpartition('.')[2]]} {shlex.quote(path)}"
    for stack in stacks:
        implied = stack.files.preparations.get(purpose, {})
        yield from (command for file, command in implied.items() if project.has(file))
