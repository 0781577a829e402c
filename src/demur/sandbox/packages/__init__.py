"""How a run gets its packages.

1. `setup` runs the policy's `tests.setup`, if there is one, and keeps what it wrote.
2. `environments` chooses one for each project: that of the setup or the user if it fits, or else one made for it.
3. `installer` makes those in a sandbox, and keeps them in the build cache.
4. `Packages.give` puts them in the run's sandbox, where `folders` sees to it that the run cannot change them.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from demur.core.rules.paths import is_within
from demur.sandbox.build_cache import CachedBuild
from demur.sandbox.packages.folders import link_stores, place
from demur.sandbox.packages.setup import Setup
from demur.sandbox.run_cache import Watched
from demur.sandbox.sandbox import Sandbox
from demur.sandbox.toolchains import Toolchains, all_stores, installations
from demur.stacks.common.environment import Environment, Folder
from demur.stacks.common.project import Project
from demur.stacks.common.stack import Stack

_USER_PROGRAMS = ".local/bin"


class Chosen(NamedTuple):
    """The environment of one project."""

    stack: Stack
    project: Project
    environment: Environment
    built: CachedBuild | None = None
    """What demur made for it; None if it was found."""
    is_needed: bool = True
    """False for that of another project in the tree, which a run gets if it is there."""
    misses: int = 0
    """How many of the project's environments had been found to lack a dependency when this one was chosen."""


class Packages(NamedTuple):
    cwd: str
    setup: Setup | None
    chosen: list[Chosen]
    """The nearest to `cwd` come first."""

    @property
    def identity(self) -> str:
        """The same for runs that get the same packages."""
        return repr(([(each.environment, each.built) for each in self.chosen], self.setup and self.setup.built))

    @property
    def folders(self) -> list[Folder]:
        return [folder for each in self.chosen for folder in each.environment.folders]

    @property
    def watched(self) -> list[Watched]:
        """The user's own folders of packages, which may be edited at any time."""
        found = [each.environment for each in self.chosen if not each.built]
        placed = [Watched(folder.source, folder.caches) for each in found for folder in each.folders]
        return placed + [Watched(folder, each.unwatched) for each in found for folder in each.watched]

    def caveats(self, output: str) -> tuple[str, ...]:
        needed = [each for each in self.chosen if each.is_needed]
        said = (how for each in needed if (sign := each.stack.signs.caveat) for how in re.findall(sign, output, re.M))
        return (*(caveat for each in needed for caveat in each.environment.caveats), *said)

    @property
    def homes(self) -> list[Path]:
        made = (*(each.built for each in self.chosen), self.setup and self.setup.built)
        return [built.folder / "home" for built in made if built]

    def give(self, sandbox: Sandbox, tools: Toolchains) -> None:
        for folder in self.folders:
            place(folder, sandbox)
        link_stores(sandbox, (*all_stores(), _USER_PROGRAMS), tools, self.homes)
        for each in reversed(self.chosen):
            if sandbox.kind != "wrapper":
                sandbox.tools += installations(each.environment.tools)
            if each.is_needed or is_within(self.cwd, each.project.folder):
                sandbox.apply(each.environment.env)
        sandbox.programs += self._programs(sandbox)

    def _programs(self, sandbox: Sandbox) -> Iterator[Path]:
        """The folders that are to lead PATH, the nearest first."""
        for folder in sorted(self.folders, key=lambda folder: -folder.place.count("/")):
            holder = "." if folder.place.startswith("~/") else posixpath.dirname(folder.place) or "."
            if folder.programs and is_within(self.cwd, holder):
                yield sandbox.seen(folder.place) / folder.programs
        if self.setup:
            yield sandbox.seen(f"~/{_USER_PROGRAMS}")

    def generating(self, sandbox: Sandbox) -> Iterator[str]:
        """The lines that make generated files afresh, and end the run if they cannot."""
        for each in self.chosen:
            if each.is_needed and (command := each.environment.generate):
                yield f"(cd {shlex.quote(str(sandbox.seen(each.project.folder)))} || exit\n{command}\n) || exit\n"
