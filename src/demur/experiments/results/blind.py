"""Blind tests: those that saw nothing of the code, and so can neither blame nor excuse a change."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from demur.core.policy import Check
from demur.core.runs import SuiteRun, TestCase
from demur.experiments.checks.causes import headline
from demur.experiments.results.withheld import Outside, Withheld
from demur.sandbox.bench import Bench
from demur.stacks.common.locator import function_of
from demur.stacks.common.messages import precedes_assertions


class Blind(NamedTuple):
    test: TestCase
    withheld: Withheld | None
    """What the sandbox kept from it, where that is known."""

    @property
    def cause(self) -> str:
        """Such as `is skipped without the variable DATABASE_URL`."""
        verb = {"skipped": "is skipped", "unloadable": "cannot load"}.get(self.test.status, "fails")
        if self.withheld:
            return f"{verb} without {self.withheld}"
        return f"{verb.replace('fails', 'fails before its assertions')}: {headline(self.test.message)}"


def blind_tests(bench: Bench, check: Check, suite: SuiteRun) -> list[Blind]:
    """Those that cannot load, fail before their assertions, or fail or skip for what the sandbox withholds."""
    outside = Outside(bench, check.cwd)
    found = (Blind(test, outside.withheld_from(test)) for test in suite.tests or () if test.status != "passed")
    return [blind for blind in found if blind.withheld or never_asserted(blind.test)]


def never_asserted(test: TestCase) -> bool:
    return test.status in ("unloadable", "error") or (test.status == "failed" and precedes_assertions(test.message))


def is_listed(test: TestCase, entries: Iterable[str]) -> bool:
    """By its id, its function, its group or its file, or a glob for one. A bracket is itself, as in an id."""
    names = {test.id, function_of(test), test.path or test.id}
    names |= {test.id[: separator.start()] for separator in re.finditer("::|/", test.id)}
    return any(fnmatchcase(name, entry.rstrip("/").replace("[", "[[]")) for entry in entries for name in names)
