"""Node's test runners. Wherever one stands in a command, the files in hook/ find it as it starts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

from demur.stacks import kind_of
from demur.stacks.common import junit
from demur.stacks.common.junit import JunitCase
from demur.stacks.common.locator import Locator
from demur.stacks.common.runner import WORD, RunPlan, Selection, TestRunner

_LAUNCHERS = "cross-env|c8|nyc|npx|bunx|yarn|pnpm|exec|node"
_TITLE = r"""(?:\b(?:test|it|describe|suite)(?:\.\w+)*)\(\s*(['"`])(?P<name>(?:\\.|(?!\1)[^\\\n])*)\1"""
_PROGRAMS = {
    "node": rf"(?:node|tsx)(?: +(?:--import|--require|--loader|-r) +(?!-){WORD}| +-{WORD})*? +--test",
    "jest": r"(?:jest(?:\.js)?|(?:react-scripts|craco|react-app-rewired) +test)",
    "vitest": r"vitest(?:\.mjs)?",
    "mocha": r"(?:_?mocha|bin/mocha\.js)",
    "ava": "ava",
    "jasmine": "jasmine",
    "uvu": r"uvu(?:/bin\.js)?",
    "tap": "(?:tape?|borp)",
    "bun": "bun +test",
}


class _Hooked(TestRunner, frozen=True):
    """A runner that is started through hook/, which also chooses how its report is read."""

    def plan(self, command: str, end: int, locator: Locator, only: Selection) -> RunPlan:
        from demur.stacks.node.hooked import plan

        return plan(command, locator, only)


RUNNERS = tuple(
    _Hooked(name, rf"{program}(?![^\s;&|)])", junit.read, launchers=_LAUNCHERS) for name, program in _PROGRAMS.items()
)


def runners_named(text: str) -> list[str]:
    """Once for each time that these commands seem to start a runner, behind whatever wrapper."""
    return [runner.name for runner in RUNNERS for _ in re.finditer(rf"""(?<![^\s;&|(/'"]){runner.program}""", text)]


def with_files(cases: Iterable[JunitCase], locator: Locator) -> Iterator[JunitCase]:
    """Node 20's JUnit names no file, but files run in order: the nth test of a title is in the nth file that has it."""
    seen: Counter[tuple[str, ...]] = Counter()
    for element, suites, case in cases:
        title = element.get("name", "")
        if element.get("classname") != "test" or locator.module("test")[0]:
            yield JunitCase(element, suites, case)
        elif not suites and (path := locator.file(title)):
            if (whole := junit.file_result(element, path, path)).status != "passed":  # else it only has no test in it
                yield JunitCase(element, suites, whole)
        else:
            names = (*suites, title)
            homes = [titles_in(locator)[name] for name in names if name in titles_in(locator)]
            files = [path for path in (homes[-1] if homes else ()) if all(path in home for home in homes)]
            path = locator.file(element.get("file", "")) or (files[min(seen[names], len(files) - 1)] if files else None)
            seen[names] += 1
            yield JunitCase(element, suites, junit.result(element, title, path, path, *names))


@lru_cache(1)
def titles_in(locator: Locator) -> dict[str, list[str]]:
    """The JavaScript test files in which each title stands, once for each time that it does."""
    found = defaultdict(list)
    for path in locator.with_extension("js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts"):
        for title in locator.declares(path, _TITLE).elements() if kind_of(path) == "test" else ():
            found[title].append(path)
    return dict(found)
