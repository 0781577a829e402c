"""The reports of every runner that a command started, as the hook joins them."""

import copy
import posixpath
import re

from msgspec.structs import replace

from demur.core.runs import TestCase
from demur.stacks.common import junit, tap
from demur.stacks.common.locator import Locator, id_of
from demur.stacks.common.runner import Reader
from demur.stacks.node import jest
from demur.stacks.node.manifest import MANIFEST

_AVA_SEPARATOR = " \u203a "


def read(text: str, locator: Locator) -> list[TestCase]:
    cases = []
    for part in text.split("\n\x1e")[1:]:
        head, _, report = part.partition("\n")
        name, _, folder = head.partition(" ")
        if name not in _READERS or not report.strip():
            raise ValueError("a runner ended without a report")
        manifest = locator.file(f"{folder}/{MANIFEST}")
        cases += _READERS[name](report, _moved(locator, posixpath.dirname(manifest) or ".") if manifest else locator)
    return cases


def _moved(locator: Locator, cwd: str) -> Locator:
    moved = copy.copy(locator)
    moved.cwd = cwd
    return moved


def _tap(text: str, locator: Locator) -> list[TestCase]:
    """Only tape and its kin, which have no subtests, name their tests in comments."""
    cases = tap.read(text, locator, headings="# Subtest" not in text)
    if not cases and "1..0" not in text:
        raise ValueError("it holds no TAP")
    return [_with_file(case, case.id, locator) for case in cases]


def _ava(text: str, locator: Locator) -> list[TestCase]:
    """AVA puts a part of the file's path before a title, and which part depends on the other files."""
    cases = []
    for case in tap.read(text, locator):
        title = case.name.rpartition(_AVA_SEPARATOR)[2]
        if case.status == "failed" and (crashed := re.match(r"(\S+) exited (?:with|due to) ", title)):
            path = locator.file(crashed[1])
            cases.append(TestCase(path or title, path or title, "unloadable", path, f"{title}\n{case.message}"))
        else:
            is_hook = case.status == "failed" and re.match(r"before(Each)? hook\b", title)
            cases.append(
                _with_file(replace(case, name=title, status="error" if is_hook else case.status), title, locator)
            )
    return cases


def _with_file(case: TestCase, title: str, locator: Locator) -> TestCase:
    """TAP seldom names a file, but a title mostly stands in only one."""
    if case.path:
        return case
    files = set(junit.titles_in(locator).get(case.name, ()))
    if len(files) == 1:
        return replace(case, id=id_of(*files, title), path=files.pop())
    return case if locator.cwd == "." else replace(case, id=id_of(locator.cwd, case.id))


_READERS: dict[str, Reader] = {"jest": jest.read, "junit": junit.read, "tap": _tap, "ava": _ava}
