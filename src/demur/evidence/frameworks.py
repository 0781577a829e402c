"""The test runners that demur knows: how to tell one, ask it for a report, and select tests."""

import posixpath
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from demur.evidence.identity import Locator
from demur.evidence.reports import gotest, jest, junit, libtest
from demur.records.runs import JUNIT, TestCase

Reader = Callable[[str, Locator], list[TestCase]]
Tests = Collection[TestCase]

_WORD = r"""(?:'[^']*'|"[^"]*"|[^\s;&|<>()'"\#])+"""
_ARGUMENTS = rf"(?:[ \t]+(?!--(?:\s|$)|\d*[<>]){_WORD})*"
_FOLDER = r"""(?:[^\s;&|(='"]*/)?"""
_PYTHON = rf"""(?:{_FOLDER}|['"][^'"]*/)python[\d.]*['"]?"""
_LAUNCHER = rf"""(?:\w+=(?:{_WORD})?|env|cross-env|exec|time|c8|nyc|npx|bunx|yarn|pnpm|node|{_PYTHON}
    |(?:uv|poetry|pdm|hatch|pipenv|{_FOLDER}coverage)[ ]run|-{_WORD})"""
_START = rf"(?:^|[;&|(\n])[ \t]*(?x:{_LAUNCHER}[ ]+)*{_FOLDER}"


@dataclass(frozen=True)
class Framework:
    name: str
    program: str
    """A pattern for the start of its command. Further arguments go where the match ends."""
    read: Reader
    select: Callable[[Tests, Locator], list[str]]
    """Arguments that run at least these tests and do no harm when one is gone; none to run everything."""
    always: tuple[str, ...] = ()
    """Arguments that keep it going after a failure."""
    report: Callable[[], tuple[str, ...]] = tuple
    """Arguments that make it write results to {junit}, or print them."""
    prints: bool = False
    collect: tuple[str, ...] = ()

    def find(self, command: str) -> list[re.Match[str]]:
        return list(re.finditer(_START + self.program, command))


def _files(tests: Tests) -> list[str]:
    paths = {test.path or "" for test in tests}
    return [] if "" in paths else sorted(paths)


def _names(tests: Tests, pattern: str) -> list[str]:
    plain = all(re.fullmatch(pattern, test.name) and "::" in test.id for test in tests)
    return sorted({test.name for test in tests}) if plain else []


def _select_pytest(tests: Tests, _: Locator) -> list[str]:
    # Unlike a node id, a keyword that matches nothing is no error, and it narrows the command's own paths.
    words = sorted({test.name if "::" in test.id else posixpath.basename(test.path or "") for test in tests})
    return ["-k", " or ".join(words)] if all(re.fullmatch(r"[\w.-]+", word) for word in words) else []


def _select_node(tests: Tests, locator: Locator) -> list[str]:
    return [f"./{posixpath.relpath(path, locator.cwd)}" for path in _files(tests) if path in locator.paths]


def _select_vitest(tests: Tests, _: Locator) -> list[str]:
    files = [posixpath.basename(path).lstrip("-") for path in _files(tests)]
    return files and ["--passWithNoTests", *files]


def _select_jest(tests: Tests, _: Locator) -> list[str]:
    files = [re.escape(posixpath.basename(path)) for path in _files(tests)]
    return files and ["--passWithNoTests", *files]


def _select_go(tests: Tests, _: Locator) -> list[str]:
    names = _names(tests, r"\w+")
    return names and ["-run", f"^({'|'.join(names)})$"]


def _select_cargo(tests: Tests, _: Locator) -> list[str]:
    names = [] if any(test.name == "doctest" for test in tests) else _names(tests, r"[\w:]+")
    return names and ["--", *names]


def _select_maven(tests: Tests, _: Locator) -> list[str]:
    classes = [f"{posixpath.splitext(posixpath.basename(path))[0]}*" for path in _files(tests)]
    return classes and [f"-Dtest={','.join(classes)}", "-Dsurefire.failIfNoSpecifiedTests=false"]


def _node_reporter() -> tuple[str, ...]:
    source = quote((Path(__file__).parent / "reports" / "node_reporter.mjs").read_text(), safe="")
    return f"--test-reporter=data:text/javascript,{source}", f"--test-reporter-destination={JUNIT}"


PYTEST = Framework(
    "pytest",
    rf"py\.?test(?!\S){_ARGUMENTS}",
    junit.read,
    _select_pytest,
    always=("--continue-on-collection-errors", "--maxfail=0"),
    report=lambda: (f"--junitxml={JUNIT}",),
)
NODE = Framework(
    "node",
    rf"(?:node|tsx)(?: +(?:--import|--require|--loader|-r) +(?!-){_WORD}| +-{_WORD})*? +--test(?!\S)",
    jest.read,
    _select_node,
    report=_node_reporter,
)
FRAMEWORKS = (
    PYTEST,
    NODE,
    Framework(
        "vitest",
        rf"vitest(?!\S){_ARGUMENTS}",
        jest.read,
        _select_vitest,
        report=lambda: ("--reporter=default", "--reporter=json", f"--outputFile.json={JUNIT}"),
    ),
    Framework(
        "jest",
        rf"jest(?:\.js)?(?!\S){_ARGUMENTS}",
        jest.read,
        _select_jest,
        report=lambda: ("--json", f"--outputFile={JUNIT}"),
    ),
    Framework("go", r"go test(?!\S)", gotest.read, _select_go, report=lambda: ("-json",), prints=True),
    Framework(
        "cargo",
        rf"cargo(?: \+\S+)? test(?!\S)(?!.* (?:-q|--quiet)\b){_ARGUMENTS}",  # when quiet, it names no test
        libtest.read,
        _select_cargo,
        always=("--no-fail-fast",),
        prints=True,
    ),
    Framework(
        "maven",
        rf"mvnw?(?=.* (?:test|verify|package|install)\b)(?!.* -D(?:skipTests|maven.test.skip)){_ARGUMENTS}",
        junit.read,
        _select_maven,
        always=("-Dmaven.test.failure.ignore=true",),
        collect=("**/target/surefire-reports/TEST-*.xml", "**/target/failsafe-reports/TEST-*.xml"),
    ),
)


def framework_in(command: str) -> tuple[Framework, int] | None:
    """The one runner that a shell command plainly starts, and the place for further arguments."""
    found = [(framework, match.end()) for framework in FRAMEWORKS for match in framework.find(command)]
    return found[0] if len(found) == 1 else None
