"""Commands that demur runs on a snapshot, and what came of them."""

from typing import Literal

from msgspec import field

from demur.core.objection import Objection
from demur.core.pin import Tree
from demur.core.policy import Check
from demur.core.record import Record

JUNIT = "{junit}"
LINES = ".lines"
"""A command may write its covered lines to `{junit}.NAME.lines`. They are the report `NAME.lines`."""
Hits = dict[str, dict[int, bool]]
"""For each file, the lines that are known to hold code, and whether each ran."""
Calls = dict[str, dict[int, tuple[str, ...]]]
"""For each file and the first line of each function, the names of the tests or test classes that called it.

Line 0 stands for the whole file, and in the file "" for all code.
"""
ANY_TEST = "*"
STEP_FAILED = "Stopped after a [[prepare]] step."
"""What a run prints last when such a step fails."""


class RunJob(Record, frozen=True):
    tree: Tree
    command: str
    """A shell command. Each {junit} in it becomes the path of a report file outside the snapshot."""
    timeout: float
    cwd: str = "."
    env: dict[str, str] = field(default_factory=dict)
    """Further variables; {junit} is replaced in their values too."""
    collect: tuple[str, ...] = ()
    """Globs, relative to cwd, of reports that the command writes inside the snapshot."""
    untrusted: bool = False
    """The command or an edit was written by a reviewer."""
    attempt: int = 1
    files: dict[str, str] = field(default_factory=dict)
    """Further files, by their path in the run's home folder."""

    @property
    def trusted_tree(self) -> Tree:
        """Without a reviewer's edits, which must never reach a step that has the network."""
        return Tree(self.tree.hash) if self.untrusted else self.tree


class Run(Record, frozen=True):
    exit_code: int | None
    """None when the command was stopped or never started."""
    output: str = ""
    seconds: float = 0
    timed_out: bool = False
    problem: str | None = None
    """Why the run says nothing about the code: it could not start, was refused, or broke a limit."""
    reports: dict[str, str] = field(default_factory=dict)
    """The text of the {junit} file under that name, and of collected files under their paths."""
    remedy: str = ""
    """What mends the problem, where that is known."""
    edited: tuple[str, ...] = ()
    """The tracked files that it removed, or left with other content."""
    absent_submodules: tuple[str, ...] = ()
    """The submodules that were empty, since the clone has not checked them out."""
    unread: tuple[str, ...] = ()
    """Of the files that the change edits, those that it is known not to have read."""
    caveats: tuple[str, ...] = ()
    """How its packages differ from those that a contributor would install."""
    may_tell_of_failure: bool = False
    """It exited with 0, but printed a line such as `FAIL`, or too much to look through."""

    @property
    def ending(self) -> str:
        if self.problem:
            return f"not run: {self.problem}"
        return "timed out" if self.timed_out else f"exit {self.exit_code}"

    @property
    def is_settled(self) -> bool:
        """Whether running it again would tell nothing new. A shell gives 137 for a program that was killed."""
        return not (self.problem or self.timed_out or self.exit_code in (-9, 137))


class TestCase(Record, frozen=True):
    id: str
    """Unique in its suite and the same on every tree, such as `tests/test_shop.py::TestTotal::test_empty[1]`."""
    name: str
    """The name as the test's source spells it, with no class, group or parameters: `test_empty`."""
    status: Literal["passed", "failed", "error", "skipped", "unloadable"]
    """`error` is a failure of set-up; `unloadable` stands for a file or package that cannot be collected."""
    path: str | None = None
    """From the repository's root, where the runner lets it be known."""
    message: str = ""
    retried: bool = False
    """It passed only when its runner tried it again. The message is then that of a try that failed."""


def whole_file(path: str) -> TestCase:
    """What stands for all the tests of a file in a selection."""
    return TestCase(path, path, "passed", path)


class SuiteRun(Record, frozen=True):
    """One check, run on one tree."""

    check: str
    command: str
    run: Run
    tests: tuple[TestCase, ...] | None
    """None when only the exit code is known."""
    lines: Hits = field(default_factory=dict)
    """What ran of the watched statements. On the head, those are the changed ones."""
    unmeasured: dict[str, str] = field(default_factory=dict)
    """For each watched file that `lines` lacks, why."""
    calls: Calls | None = None
    """None unless they were to be recorded."""


class FileLines(Record, frozen=True):
    """Which of a file's changed lines ran in the head's suites. A line that executes nothing is in neither list."""

    path: str
    ran: tuple[int, ...] = ()
    missed: tuple[int, ...] = ()
    unmeasured: str = ""
    """Why neither is known."""


class CheckSummary(Record, frozen=True):
    name: str
    command: str
    exit_code: int | None
    by_exit_code: bool = False
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    already_failing: int = 0
    seconds: float = 0
    narrowed: bool = False
    """Under `--quick`, only the tests that reach the edit ran."""


class Evidence(Record, frozen=True):
    """What the checks showed on the head."""

    objections: tuple[Objection, ...] = ()
    checks: tuple[Check, ...] = ()
    head: tuple[SuiteRun, ...] = ()
    """One for each check, in the same order."""
    summaries: tuple[CheckSummary, ...] = ()
    lines: tuple[FileLines, ...] = ()
    has_tests: bool = False
    """Whether any test suite concerns this change."""
    overruled: frozenset[str] = frozenset()
    """The keys of the objections that a person has allowed. What they would have made needless is needed again."""

    @property
    def effects(self) -> set[str]:
        return {raised.effect for raised in self.objections if raised.key not in self.overruled}

    @property
    def has_failed(self) -> bool:
        """Whether a check fails because of the change, or could not run."""
        return not self.effects.isdisjoint(("fail", "incomplete"))
