"""JUnit XML, as pytest, Node, Vitest, Surefire and others write it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from demur.core.runs import TestCase
from demur.stacks import kind_of
from demur.stacks.common.locator import Locator, id_of

if TYPE_CHECKING:  # every command loads the stacks, and few read a report
    from xml.etree.ElementTree import Element

_TITLE = r"""(?:\b(?:test|it|describe|suite)(?:\.\w+)*)\(\s*(['"`])(?P<name>(?:\\.|(?!\1)[^\\\n])*)\1"""
_DOCTYPE = re.compile(r"(?s)(?:\s|<\?.*?\?>|<!--.*?-->)*+<!DOCTYPE")
_COLOUR = r"(?:\x1b|&#(?:27|x1[bB]);|#x1B)\[[\d;]*[A-Za-z]"
# XML allows these neither as they are nor as references.
_ILLEGAL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"
_ILLEGAL_REFERENCE = r"(?i)&#(?:0*(?:\d(?<!9)|1[124-9]|2\d|3[01])|x0*(?:[0-8bcef]|1[\da-f]|d[89a-f]\w\w|fff[ef]));"
_FAULTS = ("failure", "error")
_RETRIES = ("flakyFailure", "flakyError")
_NOT_RUN = {"notrun", "not-run", "not_run", "disabled", "skip", "skipped", "suppressed", "ignored", "pending"}
_FAILED = {"fail", "failed", "failure", "error", "errored", "timeout"}
# CTest writes these as skips, and counts them as failures.
_UNSTARTED = ("Unable to find executable", "Required Files Missing", "Fixture dependency failed")


def read(text: str, locator: Locator) -> list[TestCase]:
    from xml.etree import ElementTree

    text = re.sub(_ILLEGAL_REFERENCE, "", re.sub(f"{_COLOUR}|{_ILLEGAL}", "", text)).lstrip("\ufeff \t\r\n")
    if _DOCTYPE.match(text):
        raise ValueError("it has a DOCTYPE, whose entities could make it a hundred times its size")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ValueError(f"it is not XML: {error}") from None
    cases: list[TestCase] = []
    titles: Counter[tuple[str, ...]] = Counter()
    suites: dict[str, set[str]] = defaultdict(set)
    homes = []
    for element, groups in _walk(root, ()):
        if element.tag != "testcase":
            case = _suite_fault(element, locator)
        elif element.get("classname") == "test" and not locator.named("test.py"):
            case = _node_case(element, groups, locator, titles)
        else:
            case = _case(element, groups or (root.get("name", ""),), locator)
        if case is None:
            continue
        # pytest writes a test twice when its teardown fails as well.
        if cases and cases[-1].id == case.id and case.message.startswith("failed on teardown"):
            continue
        cases.append(case)
        homes.append(id_of(*groups))
        suites[case.id].add(homes[-1])
    # One test may run in several suites, as in several browsers.
    return [
        replace(case, id=f"{case.id}[{home}]") if len(suites[case.id]) > 1 else case
        for case, home in zip(cases, homes, strict=True)
    ]


def _walk(parent: Element, groups: tuple[str, ...]) -> Iterator[tuple[Element, tuple[str, ...]]]:
    """Each case, and each suite after what it holds."""
    for child in parent:
        if child.tag == "testcase":
            yield child, groups
        elif child.tag in ("testsuite", "testsuites"):
            yield from _walk(child, (*groups, child.get("name", "")))
    yield parent, groups


def _suite_fault(suite: Element, locator: Locator) -> TestCase | None:
    """An error outside any case: one that the suite holds, or that it counts and does not show."""
    faults = [child for child in suite if child.tag in _FAULTS]
    is_shown = any(each.tag in (*_FAULTS, *_RETRIES) or _marks(each) & _FAILED for each in suite.iter())
    is_shown = is_shown or any(_is_unstarted(skip) for skip in suite.iter("skipped"))
    is_counted_within = any(each.tag == "testsuite" and _counts_faults(each) for each in suite)
    if not faults and (is_shown or is_counted_within or not _counts_faults(suite)):
        return None
    name = suite.get("name") or "the suite"
    path = locator.file(suite.get("file") or name) or locator.module(name)[0]
    message = _words(faults[0]) if faults else suite.findtext("system-err") or "it counts an error that no test shows"
    return TestCase(path or name, name, "unloadable", path, message)


def _result(element: Element, name: str, path: str | None, *id_parts: str | None) -> TestCase:
    case = TestCase(id_of(*id_parts), name, "passed", path)
    faults = [child for child in element if child.tag in _FAULTS]
    skips = element.findall("skipped")
    if skips and _is_unstarted(skips[0]):
        return replace(case, status="error", message=_words(skips[0]))
    # A todo may fail. Any other skip beside a failure is one subtest's, and excuses nothing.
    if skips and (not faults or skips[0].get("type") == "todo"):
        return replace(case, status="skipped", message=_words(skips[0], element))
    if faults:
        return replace(case, status="failed", message=_words(faults[0], element))
    if _marks(element) & _FAILED:
        return replace(case, status="failed", message=element.findtext("system-out", ""))
    if _marks(element) & _NOT_RUN:
        return replace(case, status="skipped")
    tries = [child for child in element if child.tag in _RETRIES]
    return replace(case, retried=True, message=_words(tries[0])) if tries else case


def _counts_faults(suite: Element) -> bool:
    return any(re.fullmatch(r"[1-9]\d*", suite.get(key, "")) for key in ("errors", "failures"))


def _marks(element: Element) -> set[str]:
    return {element.get(key, "").lower() for key in ("status", "result")}


def _is_unstarted(skip: Element) -> bool:
    return skip.get("message", "").startswith(_UNSTARTED)


def _words(result: Element, case: Element | None = None) -> str:
    """What a failure or a skip says. CTest, whose cases have a status, leaves that to the test's own output."""
    printed = case.findtext("system-out", "") if case is not None and case.get("status") else ""
    text = (result.text or "").strip() or printed.strip()
    return "\n".join(filter(None, (result.get("message"), text)))


def _unloadable(case: TestCase) -> TestCase:
    return replace(case, status="unloadable") if case.status == "failed" else case


def _case(element: Element, groups: tuple[str, ...], locator: Locator) -> TestCase:
    title, owner = element.get("name", ""), element.get("classname", "")
    if not owner and element.find("*[@message='collection failure']") is not None:
        path = locator.module(title)[0] or locator.file(title)
        return _unloadable(_result(element, title, path, path or title))
    if path := locator.file(owner):
        if title == owner:
            return _unloadable(_result(element, title, path, path))
        parts = title.split(" > ")
        return _result(element, parts[-1], path, path, *parts)
    if not owner and (path := locator.module(title)[0]):
        return _result(element, title, path, path)
    path, classes = locator.module(owner)
    if path is None:
        path = locator.file(element.get("file", ""))
        return _result(element, title.partition("[")[0] or owner, path, path, *([owner] if owner else groups), title)
    if not title:
        case = _result(element, owner, path, path, *classes)
        return replace(case, status="error") if case.status == "failed" else case
    return _result(element, re.split(r"[\[(]", title)[0] or title, path, path, *classes, title)


def _node_case(
    element: Element, groups: tuple[str, ...], locator: Locator, seen: Counter[tuple[str, ...]]
) -> TestCase | None:
    """Node 20 names no file, but runs files in order: the nth test of a title is in the nth file that has it."""
    title = element.get("name", "")
    if not groups and (path := locator.file(title)):
        case = _unloadable(_result(element, path, path, path))
        return None if case.status == "passed" else case  # a file with no test in it is not a test that passed
    names = (*groups, title)
    homes = [titles_in(locator)[name] for name in names if name in titles_in(locator)]
    files = [path for path in (homes[-1] if homes else ()) if all(path in home for home in homes)]
    path = locator.file(element.get("file", "")) or (files[min(seen[names], len(files) - 1)] if files else None)
    seen[names] += 1
    return _result(element, title, path, path, *names)


@lru_cache(1)
def titles_in(locator: Locator) -> dict[str, list[str]]:
    """The JavaScript test files in which each title stands, once for each time that it does."""
    found = defaultdict(list)
    for path in locator.with_extension("js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts"):
        for title in locator.declares(path, _TITLE).elements() if kind_of(path) == "test" else ():
            found[title].append(path)
    return dict(found)
