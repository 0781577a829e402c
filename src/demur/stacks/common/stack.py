"""The interface of a stack. Everything has a default, so a stack states only what applies to it.

A small stack needs a `name`, its `files`, `commands` and one of `runners`. If its tests have dependencies, it also
needs `programs`, `environment` and `recipe`. demur asks in this order:

1. `files`: what is each path, and which folders are projects?
2. `commands`: what checks a project?
3. `workspace`, `environment` and, if no environment fits, `recipe`: where are its dependencies?
4. `runners`, else `plan`: how does a command give a result for each test?
5. `signs`: what does a failure mean?
"""

import glob
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import field

from demur.core.record import Record
from demur.core.rules.paths import stays_inside
from demur.stacks.common.declared import Declared, Package
from demur.stacks.common.environment import Environment, Place, Precompiled, Recipe, Toolchain
from demur.stacks.common.junit import JunitCase
from demur.stacks.common.locator import Locator
from demur.stacks.common.project import Project
from demur.stacks.common.runner import RunPlan, Selection, TestRunner

Commands = Iterator[tuple[Literal["tests", "types", "lint"], str]]
"""Shell commands to run in a project's folder, each with its role."""


class LeftOut(NamedTuple):
    """Tests that the usual command does not run."""

    files: list[str]
    command: str = ""
    """What runs them, if the project's own words say so."""
    name: str = ""
    """What to call them, if their files are not known."""


class Files(Record, frozen=True):
    """What a stack's paths are. Each string is a list, with white space between its entries."""

    source: str = ""
    """The extensions of source files."""
    dotted: str = ""
    """Those of them whose files a report names by a dotted path, such as `tests.test_shop`."""
    manifests: tuple[str, ...] = ()
    """The names of the files that make a folder a project."""
    requirements: str = ""
    """Patterns for the paths of other files that list dependencies."""
    locks: str = ""
    """Patterns for the names of lock files."""
    config: str = ""
    """Patterns for the names of settings files."""
    tests: str = ""
    """Patterns for the paths of tests and their data."""
    runner_settings: str = ""
    """Patterns for the paths of files that decide how the runner starts or what it runs, or that it loads unasked."""
    stale_output: str = ""
    """Patterns for the paths of compiled files that a run must not get even if they are committed."""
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
    generated: str = ""
    """The extensions of files that tools write under the name of their source, as `api.pb.go` for `api.proto`."""
    builds: dict[str, str] = field(default_factory=dict)
    """For an output's extension, or "native" for machine code, the extensions of the files that it is built from."""
    interpreters: dict[str, str] = field(default_factory=dict)
    """For the extension of a script, the program that runs it."""
    preparations: dict[str, dict[str, str]] = field(default_factory=dict)
    """Under "generate" and "migrate", the command for that purpose that a project implies by having a file."""


class Signs(Record, frozen=True):
    """Patterns that are searched for in what the stack's tools print. `^` and `$` match at each line."""

    missing: str = ""
    """A package is not installed. The one group that matches is its name."""
    not_downloaded: str = ""
    """The tool itself found that a dependency is not in the environment, and may not fetch it."""
    caveat: str = ""
    """Only the run can tell that its packages differ from a contributor's. The one group says how."""
    cut_short: str = ""
    """The runner stopped before its last test."""
    printed: str = ""
    """A line of the runner's output only passes on what a test printed."""
    in_set_up: str = ""
    """A test failed before its own body began."""
    no_program: str = ""
    """The command never started, since the program that it names is not installed."""
    old_toolchain: str = ""
    """The sentences, in a run's output, which say that the project asks for a newer toolchain than the run had."""
    remedies: dict[str, str] = field(default_factory=dict)
    """For a pattern in a failure, what mends it."""
    not_started: str = ""
    """A skip in a JUnit report stands for a test that could not start."""
    frames: str = ""
    """Stack frames and other noise in a failure's message."""
    heading: str = ""
    """The first line of a failure's message is only a heading."""
    statement: str = ""
    """The runner marks this line as what went wrong. The one group that matches is the line without its mark."""
    exception: str = ""
    """The start of a line that tells of an exception, if it is not a name that ends in Error or Exception."""
    exception_by_frames: str = ""
    """Only a message's frames tell this exception from an assertion that was written by hand."""
    assertion: str = ""
    """An assertion failed, if the words "assert" and "expect" do not show that."""
    around_reason: str = ""
    """What the runner puts around the reason for a skip."""


class Driver(Record, frozen=True):
    """The program that makes the behaviour diff in the sandbox. `experiments/behaviour/driving.py` has its records.

    It starts in the head's snapshot. `$DEMUR_BEHAVIOUR` is a folder outside that, with its own files, `job.json`, and
    the base's version of each changed file under `old/`. It writes `result.json` there.
    """

    folder: Path
    """Its files."""
    command: str
    comment: str = "//"
    """What starts a comment in the calls that it reports."""

    def beside(self, test_command: str) -> str:
        """The command, for a project whose tests are run in this way."""
        return self.command


class Stack:
    """One ecosystem. A subclass sets the attributes and overrides the methods that it needs."""

    name: str
    programs: str = ""
    """A pattern for the names of its programs. A command with one of them needs the stack's environment."""
    suites: tuple[str, ...] = ()
    """Words that, like "test", mark a check as a suite when they are in its name or start its command."""
    linters: str = ""
    """A pattern for the start of a command that lints or checks types, and edits nothing."""
    variants: str = ""
    """A pattern for the options and variables with which its runner tests other code, or runs other tests."""
    own_options: str = ""
    """A pattern for the place in a test that adds an option to the runner. The one group that matches is its name."""
    further_runners: str = ""
    """A pattern for the start of a command that runs tests of a kind that its usual runners do not find."""
    launchers: Mapping[str, str] = {}
    """For a pattern that starts a command and only chooses its environment, what stands in its place."""
    files: Files = Files()
    toolchain: Toolchain = Toolchain()
    signs: Signs = Signs()
    runners: tuple[TestRunner, ...] = ()
    driver: Driver | None = None
    own_name: str | None = None
    """A pattern for the name in a manifest by which other projects depend on this one."""
    builds_inner: bool = False
    """A project's command covers those within it that it `includes`."""

    def commands(self, project: Project) -> Commands:
        """The commands that check a project. It is also asked about the tree's root, manifest or not."""
        return iter(())

    def left_out(self, project: Project, commands: str) -> Iterable[LeftOut]:
        """The project's tests that none of these commands runs, such as its integration tests."""
        return ()

    def tasks_for_tests(self, project: Project) -> Iterable[list[str]]:
        """The command lines of each task for tests that the project gives to one of this stack's tools."""
        return ()

    def without_packages(self, project: Project, linters: str) -> str:
        """A command of its `linters`, told to pass over the installed packages that a run finds in the project."""
        return linters

    def scripts(self, project: Project) -> Iterable[tuple[str, str]]:
        """The name of each of the project's own scripts, with the command that runs it."""
        return ()

    def plan(self, command: str, locator: Locator, only: Selection) -> RunPlan | None:
        """How to get results from a command that starts one of the runners indirectly, as a package's script does."""
        return None

    def steps(self, command: str, locator: Locator) -> list[str] | None:
        """The commands that this one stands for, if it runs several and stops at the first that fails."""
        return None

    def imports(self, path: str, locator: Locator) -> set[str] | None:
        """The files of the tree that a source file loads, and perhaps more. None if that cannot be told."""
        return None

    def hints(self, locator: Locator, only: Selection) -> dict[str, str]:
        """Variables for a command that no stack understands, in case one of the runners is behind it."""
        return {}

    def amend_junit(self, cases: Iterable[JunitCase], locator: Locator) -> Iterable[JunitCase]:
        """Correct the cases that one of its runners writes in a way of its own. It is given those of every report."""
        return cases

    def programs_behind(self, folder: Path) -> Iterator[Path]:
        """The programs that those in a folder start, where no link says so."""
        return iter(())

    def needs(self, project: Project) -> list[str]:
        """The folders of the projects that it can use though its manifest does not name them."""
        return []

    def includes(self, outer: Project, inner: Project) -> bool:
        """Whether the outer project's command builds and tests the inner one too."""
        return self.builds_inner

    def builder(self, project: Project) -> Project:
        """The outermost project that includes this one, or else itself."""
        for outer in project.above()[1:]:
            if outer.has(*self.files.manifests) and self.includes(outer, project):
                project = outer
        return project

    def workspace(self, project: Project) -> Project:
        """The project that installs this one's dependencies. The methods below are asked about that project."""
        return project

    def enters(self, project: Project, command: str) -> Iterable[str]:
        """The folders of other projects in which a command of this one runs something."""
        return ()

    def environment(self, project: Project, places: Sequence[Place]) -> Environment:
        """The first of the places' environments that has what the project's manifest and lock file ask for.

        If none has, it says what the likeliest one `lacks`. For a folder that is not its project, it is empty.
        """
        return Environment()

    def environment_as_found(self, project: Project, places: Sequence[Place], command: str) -> Environment | None:
        """The environment for a command that brings its own toolchain, so that none is checked or made."""
        return None

    def declared(self, project: Project, command: str) -> Declared | None:
        """Its dependencies, where a run can load others that happen to be installed. `command` runs its tests."""
        return None

    def locked(self, name: str, text: str) -> Iterable[Package]:
        """The packages in a lock file of this name, if it is one of this stack's."""
        return ()

    def installed(self, folder: Path, locked: Iterable[Package]) -> Iterator[tuple[Package, Path]]:
        """The packages in a folder of an environment, or in one of the `package_stores`, each with its source."""
        for package in locked:
            pattern = self.place_of(Package(glob.escape(package.name), glob.escape(package.version)))
            if stays_inside(pattern):
                yield from ((package, source) for source in folder.glob(pattern))

    def place_of(self, package: Package) -> str:
        """A glob for the source of a locked package in such a folder."""
        return ""

    def package_of(self, module: str) -> str | None:
        """The part of an imported name that a package must provide. None for the platform's and the tree's own."""
        return None

    def recipe(self, project: Project) -> Recipe | None:
        """How to make an environment where none fits."""
        return None

    def older_recipe(self, project: Project, day: date, base: Project) -> Recipe | None:
        """The same with only what had been released by that day, but for what it asks otherwise than its `base`.

        None if that would make no difference, or cannot be done.
        """
        return None

    def precompiled(self, project: Project, command: str, can_mount: bool) -> Precompiled | None:
        """How to compile the dependencies once, for all runs of a command."""
        return None
