"""A test runner: how to recognise it in a command, ask it for a report, and select tests."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable
from typing import Literal

from msgspec import field

from demur.core.record import Record
from demur.core.runs import JUNIT, TestCase
from demur.stacks.common import junit
from demur.stacks.common.locator import Locator

Status = Literal["passed", "failed", "error", "skipped", "unloadable"]
Selection = Collection[TestCase]
"""The tests to run. Empty stands for all of them."""
Reader = Callable[[str, Locator], list[TestCase]]
"""Turns a report into results. It raises ValueError for one that it cannot read."""

WORD = r"""(?:'[^']*'|"[^"]*"|[^\s;&|<>()'"\#])+"""
ARGUMENTS = rf"(?:[ \t]+(?!--(?:\s|$)|\d*[<>]){WORD})*"
"""Ends a runner's `program` where demur's arguments must follow the command's own."""
FOLDER = r"""(?:[^\s;&|(='"]*/)?"""
PROCESSORS = '"$(getconf _NPROCESSORS_ONLN)"'
_MAX_SELECTION = 8000  # characters; past this, running everything costs little more and meets no limit of the system


class RunPlan(Record, frozen=True):
    """What to run, and how to read its results."""

    command: str
    read: Reader | None
    env: dict[str, str] = field(default_factory=dict)
    collect: tuple[str, ...] = ()
    """Globs of the reports that it writes in the snapshot."""
    is_optional: bool = False
    """A run that gives no results is judged by its exit code."""


class TestRunner(Record, frozen=True):
    """A program that runs tests. Subclass it and override `plan` only if arguments alone cannot get a report."""

    name: str
    program: str
    """A pattern for the start of its command. Further arguments go where the match ends."""
    read: Reader
    select: Callable[[Selection, Locator], list[str]] = lambda tests, locator: []
    """Arguments that run at least these tests and do no harm when one is gone; none to run everything."""
    launchers: str = ""
    """A pattern for a word that may stand before the program, such as `npx`."""
    always: tuple[str, ...] = ()
    """Arguments that keep it going after a failure. Without any, `Signs.cut_short` must tell that it stopped."""
    report: Callable[[str], Iterable[str]] = lambda command: ()
    """For a command, the arguments that make it write results to {junit}, or print them."""
    prints: bool = False
    """What it prints is its report."""
    collect: tuple[str, ...] = ()
    """Globs of the reports that it writes in the snapshot."""
    env: dict[str, str] = field(default_factory=dict)

    def find(self, command: str) -> list[int]:
        """For each time that a shell command plainly starts this runner, the place for further arguments."""
        if self.program[:3].isalpha() and self.program[:2] not in command:  # which spares compiling the pattern
            return []
        launcher = "|".join(filter(None, (rf"\w+=(?:{WORD})?|env|exec|time|-{WORD}", self.launchers)))
        start = rf"(?:^|[;&|(\n])[ \t]*(?:(?:{launcher}) +)*{FOLDER}"
        return [match.end() for match in re.finditer(start + self.program, command)]

    def selection(self, only: Selection, locator: Locator) -> list[str]:
        arguments = self.select(only, locator) if only else []
        return arguments if sum(map(len, arguments)) <= _MAX_SELECTION else []

    def plan(self, command: str, end: int, locator: Locator, only: Selection) -> RunPlan:
        """The command with arguments added at `end`. One that names {junit} itself is read as JUnit."""
        before, after = command[:end], command[end:]
        arguments = [word for word in self.always if word not in command.split()]
        arguments += () if JUNIT in command else self.report(command)
        arguments += () if "--" in after.split() else self.selection(only, locator)
        planned = f"{before} {joined(arguments)}{after}".strip()
        if JUNIT in command:
            return RunPlan(planned, junit.read)
        return RunPlan(printing_to_report(planned) if self.prints else planned, self.read, self.env, self.collect)


def printing_to_report(command: str) -> str:
    """The same command, with all that it prints as its report."""
    return f"({command}\n) >{JUNIT} 2>&1; code=$?; tail -n 60 {JUNIT}; exit $code"


def joined(arguments: Iterable[str]) -> str:
    """The arguments, quoted for the shell but for the report's placeholder."""
    return " ".join(word if word.endswith(JUNIT) else shlex.quote(word) for word in arguments)


def files_of(tests: Selection) -> list[str]:
    """The tests' files. Empty unless every test's is known."""
    paths = {test.path or "" for test in tests}
    return [] if "" in paths else sorted(paths)


def names_of(tests: Selection, pattern: str) -> list[str]:
    """The tests' names. Empty unless every one is a single test whose name fits the pattern."""
    plain = all(re.fullmatch(pattern, test.name) and "::" in test.id for test in tests)
    return sorted({test.name for test in tests}) if plain else []
