"""The source that decides whether a test runs, found by indentation and names so that it holds for any language."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import takewhile

from demur.core.grouping import grouped
from demur.core.runs import TestCase
from demur.stacks import is_code, kind_of
from demur.stacks.common.locator import Locator
from demur.stacks.common.messages import reasons

_SKIPS = r"(?i)skip|assume|omit|pend|runIf|abledIf"
_MARK = r"\s*(@|#\[|[)\]],?$)"
_MOST_LINES = 30
_DEEPEST_DEFINITION = 3


class Conditions:
    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        self._lines = cache(lambda path: locator.text(path).splitlines())
        self._definitions = cache(self._read_definitions)
        self._file_marks = cache(self._read_file_marks)
        self._of_skips: dict[tuple[str | None, str, str], str] = {}
        self._places = cache(self._find_places)

    def of_skip(self, test: TestCase) -> str:
        """The statement that gives its reason, else its marks and guards; with the definitions that these use."""
        key = test.path, test.name, test.message  # the rows of one function share it
        if key not in self._of_skips:
            self._of_skips[key] = self._read_skip(test)
        return self._of_skips[key]

    def of_failure(self, test: TestCase) -> str:
        """Its body."""
        lines = self._lines(test.path or "")
        return "\n".join(lines[number] for start in self._starts(test) for number in _block(lines, start))

    def _read_skip(self, test: TestCase) -> str:
        path, starts = test.path or "", self._starts(test)
        reason = next((each for each in reasons(test.message) if self._places(path, each)), "")
        if places := self._places(path, reason) if reason else []:
            own = {(path, number) for start in starts for number in self._around(path, start)}
            places = [place for place in places if place in own] or places
            lines = [(home, each) for home, number in places for each in self._guarded(home, number)]
        else:
            lines = [(path, each) for start in starts for each in self._marks(path, start)]
        return self._with_definitions(lines).replace(reason, "")

    def _starts(self, test: TestCase) -> list[int]:
        return definitions_of(test, self._lines(test.path or ""))

    def _around(self, path: str, start: int) -> list[int]:
        return [*_marked(self._lines(path), start), *_block(self._lines(path), start)]

    def _guarded(self, path: str, number: int) -> list[int]:
        """A line, and the statements that it stands in. For a handler, that includes what was tried."""
        lines = self._lines(path)
        found = [number, *_enclosing(lines, number)]
        for each in found[1:]:
            if lines[each].rstrip().endswith("("):
                found += _block(lines, each)
            elif re.match(r"\W*(except|catch|rescue|else|if)\b", lines[each]):
                found += takewhile(lambda above: lines[above].strip(), range(each - 1, max(each - 5, -1), -1))
        return found

    def _marks(self, path: str, start: int) -> Iterator[int]:
        """What stands on the test and its groups, and each skip in its body, its hooks or the top of its file."""
        lines = self._lines(path)
        groups = list(_enclosing(lines, start))
        for each in (start, *groups):
            yield from _marked(lines, each)
        hooks = (n for n in range(min(groups, default=start), start) if re.match(r"\s*before\w*\(", lines[n]))
        own_hooks = [n for hook in hooks if next(_enclosing(lines, hook), None) in groups for n in _block(lines, hook)]
        for number in (*_block(lines, start), *own_hooks, *self._file_marks(path)):
            if re.search(_SKIPS, lines[number]):
                yield from self._guarded(path, number)

    def _read_file_marks(self, path: str) -> list[int]:
        """What is assigned and never used is there for the runner, and holds for the whole file."""
        lines, words = self._lines(path), Counter(re.findall(r"\w+", self._locator.text(path)))
        unused = (n for n, line in enumerate(lines) if (name := re.match(r"(\w+) *=", line)) and words[name[1]] == 1)
        return [number for start in unused for number in _block(lines, start)]

    def _with_definitions(self, places: list[tuple[str, int]]) -> str:
        found = dict.fromkeys(places)
        for _ in range(_DEEPEST_DEFINITION):
            for path, number in list(found):
                code = re.sub(r"""(["']).*?\1""", "", self._lines(path)[number])
                used = set(re.findall(r"\w+", code)) - set(_defined(code))
                for home in (path, *self._helpers):
                    starts = (start for name in used for start in self._definitions(home).get(name, ()))
                    found |= {(home, each): None for start in starts for each in _block(self._lines(home), start)}
        return "\n".join(self._lines(path)[number] for path, number in found)

    def _read_definitions(self, path: str) -> dict[str, list[int]]:
        return grouped((name, number) for number, line in enumerate(self._lines(path)) for name in _defined(line))

    def _find_places(self, path: str, reason: str) -> list[tuple[str, int]]:
        quoted = re.compile(rf"""["'`]{re.escape(reason[:40])}""")

        def places(*paths: str) -> list[tuple[str, int]]:
            return [(each, n) for each in paths for n, line in enumerate(self._lines(each)) if quoted.search(line)]

        return places(path) or places(*self._helpers)

    @cached_property
    def _helpers(self) -> list[str]:
        """Code among the tests whose name is not a test's."""
        code = (path for path in self._locator.paths if is_code(path) and kind_of(path) == "test")
        pattern = r"(?i)conftest|helper|util|setup|support|common|compat|fixture|mark|base|__init__|main_test"
        return [path for path in code if re.search(pattern, posixpath.basename(path))][:200]


def definitions_of(test: TestCase, lines: list[str]) -> list[int]:
    """The indices of the lines at which a test of this name begins."""
    name = re.escape(test.name)
    pattern = rf"""\b(?:def|func|fn|fun|void) {name}\b|["'`]{name}["'`]"""
    return [number for number, line in enumerate(lines) if test.name in line and re.search(pattern, line)]


def _defined(line: str) -> list[str]:
    pattern = r"^(?:export |async )*(?:(?:def|func|function) (\w+)|(?:const |let |var )?(\w+)(?::[^=]+)? *=(?!=))"
    return ["".join(groups) for groups in re.findall(pattern, line)]


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def _block(lines: list[str], start: int) -> list[int]:
    """A line and those indented under it."""
    rest = range(start + 1, min(len(lines), start + _MOST_LINES))
    return [start, *takewhile(lambda n: not lines[n].strip() or _depth(lines[n]) > _depth(lines[start]), rest)]


def _enclosing(lines: list[str], start: int) -> Iterator[int]:
    depth = _depth(lines[start])
    for number in range(start - 1, -1, -1):
        if not depth:
            return
        if lines[number].strip() and _depth(lines[number]) < depth:
            depth = _depth(lines[number])
            yield number


def _marked(lines: list[str], start: int) -> list[int]:
    """A line and the decorators above it."""
    found, pending = [start], []
    for number in range(start - 1, max(start - _MOST_LINES, -1), -1):
        line = lines[number]
        if not line.strip() or not (_depth(line) > _depth(lines[start]) or re.match(_MARK, line)):
            break
        pending.append(number)
        if line.lstrip().startswith(("@", "#[")):
            found, pending = found + pending, []
    return found
