"""Blind tests: those that never got to try the code, so that their result says nothing about a change."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from demur.core.rules.paths import extension_of
from demur.core.runs import SuiteRun, TestCase
from demur.experiments.checks.causes import headline
from demur.experiments.compare import Tests
from demur.experiments.results.withheld import Host, Withheld
from demur.repo.pin import Change
from demur.stacks import kind_of, stack_of
from demur.stacks.common.locator import Locator, function_of
from demur.stacks.common.messages import precedes_assertions
from demur.stacks.common.stack import Stack


class Blind(NamedTuple):
    test: TestCase
    withheld: Withheld | None
    """What the sandbox kept from it, where that is known."""

    def __str__(self) -> str:
        return f"{self.test.id} {self.cause}"

    @property
    def cause(self) -> str:
        """Such as `is skipped without the variable DATABASE_URL`."""
        verb = {"skipped": "is skipped", "unloadable": "cannot load"}.get(self.test.status, "fails")
        if self.withheld:
            return f"{verb} without {self.withheld}"
        return f"{verb.replace('fails', 'fails before its assertions')}: {headline(self.test.message)}"


def blind_tests(change: Change, tests: Tests, suite: SuiteRun) -> list[Blind]:
    """Those that cannot load, fail before their assertions, or fail or skip for what the sandbox withholds."""
    host = Host(change, tests.runner.policy, tests.check.cwd)
    troubled = (test for test in suite.tests or () if test.status != "passed")
    found = (Blind(test, next(host.all_withheld_from(test), None)) for test in troubled)
    return [blind for blind in found if blind.withheld or never_asserted(blind.test)]


def never_asserted(test: TestCase) -> bool:
    return test.status in ("unloadable", "error") or (test.status == "failed" and precedes_assertions(test.message))


def is_listed(test: TestCase, entries: Iterable[str]) -> bool:
    """By its id, its function, its group or its file, or a glob for one. A bracket is itself, as in an id."""
    names = {test.id, function_of(test), test.path or test.id}
    names |= {test.id[: separator.start()] for separator in re.finditer("::|/", test.id)}
    return any(fnmatchcase(name, entry.rstrip("/").replace("[", "[[]")) for entry in entries for name in names)


class Reach:
    """Whether a test could run what a change edits, going by its imports. Where they do not tell, it could."""

    def __init__(self, change: Change, cwd: str) -> None:
        self._changed = {path for file in change.files for path in (file.path, file.old_path) if path}
        self._trees = [Locator(change.repository, tree, cwd) for tree in (change.head, change.base)]
        self._imports = cache(lambda stack, path, tree: stack.imports(path, tree))
        self._loaded_by = cache(self._find_loaded)

    def meets_change(self, path: str | None, is_indirect: bool = False) -> bool:
        """`is_indirect` says that the test uses a fixture or a service, which may run source that it never imports."""
        if path is None or not (stack := stack_of(path)) or (loaded := self._loaded_by(path, stack)) is None:
            return True
        if is_indirect and all(kind_of(file) == "test" for file in loaded):
            return True
        source = stack.files.source.split()
        texts = [self._trees[0].text(file) for file in loaded]

        def is_used(file: str) -> bool:
            if kind_of(file) == "prose":
                return any(posixpath.basename(file) in text or f'.{extension_of(file)}"' in text for text in texts)
            return file in loaded or extension_of(file) not in source

        return any(map(is_used, self._changed))

    def _find_loaded(self, path: str, stack: Stack) -> set[str] | None:
        """On either side, since the change may remove a file that is still imported."""
        sides = [self._closure(path, stack, tree) for tree in self._trees if path in tree.paths]
        return None if not sides or None in sides else set().union(*filter(None, sides))

    def _closure(self, path: str, stack: Stack, tree: Locator) -> set[str] | None:
        loaded, waiting = {path}, [path]
        while waiting:
            if (found := self._imports(stack, waiting.pop(), tree)) is None:
                return None
            waiting += found - loaded
            loaded |= found
        return loaded
