"""Whether a test fails on the head as it did on the base: at the same assertion, with the same values."""

import re
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from demur.core.grouping import grouped
from demur.core.runs import SuiteRun, TestCase
from demur.experiments.checks.suite import failures
from demur.experiments.results.conditions import definitions_of
from demur.repo.pin import Change
from demur.stacks.common.locator import Locator, function_of
from demur.stacks.common.messages import INCIDENTAL, lines_in, said

_VALUE = r"""'[^']*'|"[^"]*"|-?\b\w*\d[\w.]*"""


class FailureMatcher:
    """Finds each failure of the head among those of the base, though its file has moved or its id varies."""

    def __init__(self, change: Change, cwd: str, head: SuiteRun) -> None:
        self._old_paths = {file.path: file.old_path for file in change.files}
        self._base, self._head = (Locator(change.repository, tree, cwd) for tree in (change.base, change.head))
        self._still_there = {old.id for old in self.former(head.tests or ()).values()}

    def former(self, tests: Iterable[TestCase]) -> dict[str, TestCase]:
        """Each of them as the base would report it, under its id on the head."""
        former = {}
        for test in tests:
            path = self._old_paths.get(test.path or "", test.path)
            if path and test.path:
                former[test.id] = replace(test, id=test.id.replace(test.path, path, 1), path=path)
            elif not test.path or not test.id.startswith(test.path):  # an id that outlives a move to a new file
                former[test.id] = test
        return former

    def failed_in(self, base: SuiteRun, tests: Iterable[TestCase]) -> dict[str, TestCase]:
        """How each failed there. An id that is new on each run is paired with one of its function that is gone."""
        failed, ran = failures(base), {test.id for test in base.tests or ()}
        gone = grouped((_family(test), test) for test in failed.values() if test.id not in self._still_there)
        found = {}
        for name, old in self.former(tests).items():
            if old.id in failed:
                found[name] = failed[old.id]
            elif old.id not in ran and gone[_family(old)]:
                found[name] = gone[_family(old)].pop(0)
        return found

    def fail_alike(self, old: TestCase, new: TestCase) -> bool:
        return old.status == new.status and _signature(new, self._head) <= _signature(old, self._base)

    def differ_by_chance(self, old: TestCase, again: TestCase, new: TestCase) -> bool:
        """Whether two runs of the base differ in their values too, and the head in nothing else."""
        if old.status != new.status or _signature(old, self._base) == _signature(again, self._base):
            return False
        return _signature(new, self._head, _VALUE) <= _signature(old, self._base, _VALUE)


def _family(test: TestCase) -> str:
    return re.sub(r"\b[0-9a-f-]{8,}\b|\d+", "", function_of(test))


def _signature(test: TestCase, tree: Locator, ignored: str = "(?!)") -> Counter[object]:
    """What it said, and the statements of its file at which it did, each with how many like it come first."""
    name = test.path.rpartition("/")[2] if test.path else "\0"
    lines = (re.sub(INCIDENTAL, "", line).replace(name, "") for line in said(test.message))
    signature: Counter[object] = Counter(re.sub(ignored, "", line) for line in lines)
    source = [line.strip() for line in tree.text(test.path or "").splitlines()]
    starts = definitions_of(test, source)
    for number in set(lines_in(test.message, test.path or "")) if source else ():
        if 0 < number <= len(source):
            start = max((start for start in starts if start < number), default=number - 1)
            signature["".join(source[number - 1].split()), source[start:number].count(source[number - 1])] = 1
    return signature
