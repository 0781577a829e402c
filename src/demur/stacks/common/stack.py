"""The questions that a stack answers. Each has a default, so a stack states only what applies to it."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal

from msgspec import field

from demur.core.record import Record
from demur.core.rules.paths import folders_above
from demur.core.runs import TestCase
from demur.stacks.common.environment import Environment, Place, Precompiled, Recipe, Toolchain
from demur.stacks.common.locator import Locator
from demur.stacks.common.project import Project
from demur.stacks.common.runner import Plan, TestRunner

Commands = Iterator[tuple[Literal["tests", "types", "lint"], str]]


class Files(Record, frozen=True):
    """What a path is. But for `manifests` and `runner_keys`, each is a list with white space between its entries."""

    source: str = ""
    """Extensions."""
    manifests: tuple[str, ...] = ()
    """The names of the files that make a folder a project."""
    requirements: str = ""
    """Patterns for the paths of other files that list dependencies."""
    locks: str = ""
    """Patterns for names, as is the next."""
    config: str = ""
    tests: str = ""
    """Patterns for paths, as are the next two."""
    runner_settings: str = ""
    """What decides how the runner starts or which tests it runs, or is loaded into it unasked."""
    stale_output: str = ""
    """Compiled files that a run must not get even if they are committed."""
    litter: str = ""
    """Patterns for the whole names of the files and folders that tools leave behind."""
    runner_keys: dict[str, str] = field(default_factory=dict)
    """For a manifest that is part source and part runner settings, the dotted keys of the second part."""
    runner_statements: dict[str, str] = field(default_factory=dict)
    """For a build file that is mostly source, one pattern for the statements that declare its tests."""
    listed: str = ""
    """The extensions of the files that a build file names one by one, in order to compile or link them."""
    test_modules: str = "(?!)"
    """One pattern for the paths of test files that the runner can be told to run alone."""
    shared_state: str = ""
    """One pattern for a line by which a test file can affect others. Empty if the runner isolates each file."""
    test_imports: str = ""
    """One pattern for the import of a test framework."""
    inline_tests: str = ""
    """The text that opens the tests within a source file."""


class Signs(Record, frozen=True):
    """Patterns for what the stack's tools print, matched line by line."""

    missing: str = ""
    """A package is not installed. The one group that matches is its name."""
    not_downloaded: str = ""
    """The tool itself found that a dependency is not in the environment, and may not fetch it."""
    cut_short: str = ""
    """The runner stopped before its last test."""
    in_set_up: str = ""
    """A test failed before its own body began."""
    no_program: str = ""
    """The command never started, since the program that it names is not installed."""
    remedies: dict[str, str] = field(default_factory=dict)
    """For a pattern in a failure, what mends it."""


class Stack:
    name: str
    programs: str = ""
    """A pattern for the names of its programs. A command with one of them needs the stack's environment."""
    suites: tuple[str, ...] = ()
    """Words that, like "test", mark a check as a suite when they are in its name or start its command."""
    files: Files = Files()
    toolchain: Toolchain = Toolchain()
    signs: Signs = Signs()
    runners: tuple[TestRunner, ...] = ()
    own_name: str | None = None
    """A pattern for the name in a manifest by which other projects depend on this one."""
    builds_inner: bool = False
    """A project's command covers those within it that it `includes`."""

    def commands(self, project: Project) -> Commands:
        """What the project's own files say checks it."""
        return iter(())

    def plan(self, command: str, locator: Locator, only: Collection[TestCase]) -> Plan | None:
        """How to get results from a command that starts one of the runners indirectly, as a package's script does."""
        return None

    def steps(self, command: str, locator: Locator) -> list[str] | None:
        """The commands that this one stands for, if it runs several and stops at the first that fails."""
        return None

    def imports(self, path: str, locator: Locator) -> set[str] | None:
        """The files of the tree that a source file loads, and perhaps more. None if nobody can tell."""
        return None

    def hints(self, locator: Locator, only: Collection[TestCase]) -> dict[str, str]:
        """Variables for a command that no stack understands, in case one of the runners is behind it."""
        return {}

    def programs_behind(self, folder: Path) -> Iterator[Path]:
        """The programs that those in a folder start, where no link says so."""
        return iter(())

    def needs(self, project: Project) -> list[str]:
        """The folders of the projects that it can use though its manifest does not name them."""
        return []

    def includes(self, outer: Project, inner: Project) -> bool:
        return self.builds_inner

    def builder(self, project: Project) -> Project:
        """The outermost project that includes this one, or else itself."""
        for folder in folders_above(project.folder)[1:]:
            outer = Project(project.sources, folder)
            if any(map(outer.has, self.files.manifests)) and self.includes(outer, project):
                project = outer
        return project

    def workspace(self, project: Project) -> Project:
        """The project that installs this one's dependencies. The next three are asked about that."""
        return project

    def environment(self, project: Project, places: Sequence[Place]) -> Environment:
        """The first of the places' environments that has what the project's manifest and lock file ask for."""
        return Environment()

    def environment_as_found(self, project: Project, places: Sequence[Place], command: str) -> Environment | None:
        """For a command that brings its own toolchain, so that nothing is to be checked or made."""
        return None

    def recipe(self, project: Project) -> Recipe | None:
        """How to make an environment where none fits."""
        return None

    def precompiled(self, project: Project, command: str, can_mount: bool) -> Precompiled | None:
        """How to compile the dependencies once, for all runs of a command."""
        return None
