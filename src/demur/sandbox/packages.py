"""The installed packages that were chosen for one run, and how the run gets them."""

import posixpath
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from demur.core.rules.paths import is_within
from demur.sandbox.build_cache import Built
from demur.sandbox.folders import place
from demur.sandbox.sandboxes import Cell
from demur.sandbox.setups import Setup
from demur.sandbox.toolchains import Toolchains, all_stores, installations
from demur.sandbox.variables import apply, link_stores
from demur.stacks.common.environment import Environment, Folder
from demur.stacks.common.project import Project
from demur.stacks.common.stack import Stack

_USER_PROGRAMS = ".local/bin"


class Chosen(NamedTuple):
    stack: Stack
    project: Project
    environment: Environment
    built: Built | None = None
    """What demur made for it; None if it was found."""
    is_needed: bool = True
    """False for that of another project in the tree, which a run gets if it is there."""


class Packages(NamedTuple):
    cwd: str
    setup: Setup | None
    chosen: list[Chosen]
    """The nearest to `cwd` come first."""

    @property
    def folders(self) -> list[Folder]:
        return [folder for each in self.chosen for folder in each.environment.folders]

    @property
    def homes(self) -> list[Path]:
        made = (*(each.built for each in self.chosen), self.setup and self.setup.built)
        return [built.folder / "home" for built in made if built]

    def give(self, cell: Cell, env: dict[str, str], tools: Toolchains) -> None:
        for folder in self.folders:
            place(folder, cell)
        link_stores(cell, (*all_stores(), _USER_PROGRAMS), tools, self.homes)
        for each in reversed(self.chosen):
            if cell.kind != "wrapper":
                cell.tools += installations(each.environment.tools)
            if each.is_needed or is_within(self.cwd, each.project.folder):
                apply(each.environment.env, cell, env)

    def programs(self, cell: Cell) -> Iterator[Path]:
        """The folders that are to lead PATH, the nearest first."""
        for folder in sorted(self.folders, key=lambda folder: -folder.place.count("/")):
            holder = "." if folder.place.startswith("~/") else posixpath.dirname(folder.place) or "."
            if folder.programs and is_within(self.cwd, holder):
                yield cell.seen(folder.place) / folder.programs
        if self.setup:
            yield cell.seen(f"~/{_USER_PROGRAMS}")

    def generating(self, cell: Cell) -> Iterator[str]:
        """The lines that make generated files afresh, and end the run if they cannot."""
        for each in self.chosen:
            if each.is_needed and (command := each.environment.generate):
                yield f"(cd {shlex.quote(str(cell.seen(each.project.folder)))} || exit\n{command}\n) || exit\n"
