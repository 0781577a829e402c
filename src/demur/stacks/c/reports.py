"""Results from CTest, GoogleTest and Meson."""

import re
from collections import defaultdict
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from demur.core.runs import TestCase
from demur.stacks import kind_of
from demur.stacks.common import tap
from demur.stacks.common.locator import Locator, id_of
from demur.stacks.common.runner import Status

_CTEST = r" *\d+/\d+ +Test +#(\d+): (.+?) \.+ *(Passed|.*\*\*\*.*?) +[\d.]+ sec"
# Without --verbose, as behind a Makefile, a failing test's output follows its result.
_ON_FAILURE = (
    r"(?m)^ *\d+/\d+ +Test +#(\d+): .*\*\*\*.*\n"
    r"((?:(?! *(?:Start +\d+: |\d+/\d+ +Test +#|\d+% tests passed|test \d+$|\d+: Test command)).*\n)*)"
)
_CTEST_STATUS: dict[str, Status] = {"Passed": "passed", r"Disabled|\*Skipped": "skipped", r"\*Not Run": "unloadable"}
_MESON_STATUS: dict[str, Status] = {"OK": "passed", "EXPECTEDFAIL": "passed", "SKIP": "skipped", "IGNORED": "skipped"}
_GOOGLETEST_STATUS: dict[str, Status] = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
_GOOGLETEST_MACRO = r"\b(?:TYPED_)?TEST(?:_[FP])?\s*\(\s*(\w+)\s*,\s*(\w+)"


class _MesonTest(msgspec.Struct):
    name: str
    result: str
    stdout: str | None = None
    stderr: str | None = None


def ctest(text: str, locator: Locator) -> list[TestCase]:
    """Read what CTest prints, since its JUnit report needs CMake 3.21 and cuts each program's output short."""
    printed: dict[str, list[str]] = defaultdict(list)
    cases = []
    following = dict(re.findall(_ON_FAILURE, text))
    for line in text.splitlines():
        if output := re.match(r"(\d+): (?!Test command: |Working Directory: |Test timeout computed )(.*)", line):
            printed[output[1]].append(output[2])
        elif result := re.fullmatch(_CTEST, line):
            number, name, outcome = result.groups()
            status: Status = next((each for sign, each in _CTEST_STATUS.items() if re.search(sign, outcome)), "failed")
            said = "\n".join(printed.pop(number, [])).strip()
            # A program that passes shows no tests without --verbose, so one that fails must not either.
            brief = following.get(number, "").strip() or outcome.replace("***", " ").strip()
            whole = TestCase(name, name, status, None, "" if status == "passed" else brief)
            cases += _program(name, status, said, locator) if said else [whole]
    return cases


def meson(text: str, locator: Locator) -> list[TestCase]:
    cases = []
    for test in msgspec.json.Decoder(_MesonTest).decode_lines(text):
        said = f"{test.stdout or ''}\n{test.stderr or ''}".strip()
        cases += _program(test.name, _MESON_STATUS.get(test.result, "failed"), said or test.result, locator)
    return cases


def googletest(text: str, locator: Locator) -> list[TestCase]:
    """A test that started and never ended took its program down, with every test after it."""
    cases = []
    parts = re.split(r"\[ RUN      \] (\S+)\s?", text)
    for title, rest in zip(parts[1::2], parts[2::2], strict=True):
        end = re.search(rf"\[ +(OK|FAILED|SKIPPED) +\] {re.escape(title)}(?![\w/])", rest)
        status = _GOOGLETEST_STATUS[end[1]] if end else "unloadable"
        suite, _, test = title.partition(".")
        name = test.partition("/")[0]
        path = next(filter(None, (_homes(locator).get((part, name)) for part in suite.split("/"))), None)
        message = "" if status == "passed" else rest[: end.start()] if end else rest
        cases.append(TestCase(id_of(suite, test), name, status, path, message))
    return cases


def plain_tap(text: str, locator: Locator) -> list[TestCase]:
    """Read TAP only if the text has a plan, since other programs start lines with "ok" too."""
    cases = tap.read(text, locator) if re.search(r"(?m)^1\.\.\d+\s*(#.*)?$", text) else []
    return [case for case in cases if case.message != tap.MISNUMBERED]  # a script that counts by hand often is


def _program(name: str, status: Status, said: str, locator: Locator) -> list[TestCase]:
    """The tests within one program where it lists them and they explain its result; else the program as one test."""
    whole = TestCase(name, name, status, None, "" if status == "passed" else said)
    inner = googletest(said, locator) or plain_tap(said, locator)
    has_failed = any(case.status not in ("passed", "skipped") for case in inner)
    if not inner or (has_failed and status != "failed"):
        return [whole]
    # A test that the build discovered is a run of its own, and already has its name.
    is_discovered = len(inner) == 1 and f".{inner[0].name}" in name
    cases = inner if is_discovered else [replace(case, id=id_of(name, case.id)) for case in inner]
    return [*cases, whole] if status == "failed" and not has_failed else cases


@lru_cache(1)
def _homes(locator: Locator) -> dict[tuple[str, str], str]:
    paths = (path for path in locator.with_extension("cc", "cpp", "cxx", "cu", "mm") if kind_of(path) == "test")
    return {names: path for path in paths for names in re.findall(_GOOGLETEST_MACRO, locator.text(path))}
