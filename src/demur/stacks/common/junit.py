"""Read JUnit XML. What one runner writes in a way of its own is corrected by its stack's `amend_junit`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from demur.core.runs import TestCase
from demur.stacks import all_stacks, sign
from demur.stacks.common.locator import Locator, id_of

if TYPE_CHECKING:  # every command loads the stacks, and few read a report
    from xml.etree.ElementTree import Element

_DOCTYPE = re.compile(r"(?s)(?:\s|<\?.*?\?>|<!--.*?-->)*+<!DOCTYPE")
_COLOUR = r"(?:\x1b|&#(?:27|x1[bB]);|#x1B)\[[\d;]*[A-Za-z]"
# XML allows these neither as they are nor as references.
_ILLEGAL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"
_ILLEGAL_REFERENCE = r"(?i)&#(?:0*(?:\d(?<!9)|1[124-9]|2\d|3[01])|x0*(?:[0-8bcef]|1[\da-f]|d[89a-f]\w\w|fff[ef]));"
_VERBATIM = r"(?s)<!\[CDATA\[.*?(?:]]>|\Z)|<!--.*?(?:-->|\Z)|<\?.*?(?:\?>|\Z)"
_FAULTS = ("failure", "error")
_RETRIES = ("flakyFailure", "flakyError")
_NOT_RUN = {"notrun", "not-run", "not_run", "disabled", "skip", "skipped", "suppressed", "ignored", "pending"}
_FAILED = {"fail", "failed", "failure", "error", "errored", "timeout"}


class JunitCase(NamedTuple):
    element: Element
    suites: tuple[str, ...]
    """The names of the suites around it, the outermost first."""
    case: TestCase


def is_report(text: str) -> bool:
    """Whether the text is JUnit XML, as against a log."""
    return bool(re.match(r"[\ufeff\s]*(<\?xml|<testsuite)", text))


def read(text: str, locator: Locator) -> list[TestCase]:
    root = _parse(text)
    found: Iterable[JunitCase] = _walk(root, (), root.get("name", ""), locator)
    for stack in all_stacks():
        found = stack.amend_junit(found, locator)
    pairs = [(each.case, id_of(*each.suites)) for each in found]
    # One test may run in several suites, as in several browsers.
    suites = Counter(name for name, _ in {(case.id, suite) for case, suite in pairs})
    return [replace(case, id=f"{case.id}[{suite}]") if suites[case.id] > 1 else case for case, suite in pairs]


def markup_of(text: str) -> str:
    """What a parser would build from, without the text that tests printed. Empty for a log."""
    text = _legal(text)
    return re.sub(_VERBATIM, "<", text) if text.startswith("<") else ""


def _legal(text: str) -> str:
    return re.sub(_ILLEGAL_REFERENCE, "", re.sub(f"{_COLOUR}|{_ILLEGAL}", "", text)).lstrip("\ufeff \t\r\n")


def _parse(text: str) -> Element:
    from xml.etree import ElementTree

    if _DOCTYPE.match(text := _legal(text)):
        raise ValueError("it has a DOCTYPE, whose entities could make it a hundred times its size")
    try:
        return ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise ValueError(f"it is not XML: {error}") from None


def _walk(parent: Element, suites: tuple[str, ...], root_name: str, locator: Locator) -> Iterator[JunitCase]:
    """Each case, and after a suite's cases its own error, if it has one."""
    for child in parent:
        if child.tag == "testcase":
            yield JunitCase(child, suites, _case(child, suites or (root_name,), locator))
        elif child.tag in ("testsuite", "testsuites"):
            yield from _walk(child, (*suites, child.get("name", "")), root_name, locator)
    if fault := _suite_fault(parent, locator):
        yield JunitCase(parent, suites, fault)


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


def result(element: Element, name: str, path: str | None, *id_parts: str | None) -> TestCase:
    """The status and message of a <testcase>, under the given name, file and id."""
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


def file_result(element: Element, name: str, path: str | None) -> TestCase:
    """The result of a case that stands for a whole file, and so fails only if that cannot be loaded."""
    case = result(element, name, path, path or name)
    return replace(case, status="unloadable") if case.status == "failed" else case


def _counts_faults(suite: Element) -> bool:
    return any(re.fullmatch(r"[1-9]\d*", suite.get(key, "")) for key in ("errors", "failures"))


def _marks(element: Element) -> set[str]:
    return {element.get(key, "").lower() for key in ("status", "result")}


def _is_unstarted(skip: Element) -> bool:
    return bool(sign("not_started").match(skip.get("message", "")))


def _words(outcome: Element, case: Element | None = None) -> str:
    """What a failure or a skip says. A case with a `status` attribute may leave that to its own output."""
    printed = case.findtext("system-out", "") if case is not None and case.get("status") else ""
    text = (outcome.text or "").strip() or printed.strip()
    return "\n".join(filter(None, (outcome.get("message"), text)))


def _case(element: Element, groups: tuple[str, ...], locator: Locator) -> TestCase:
    """A case's `classname` may be a file, a dotted module with its classes, or any other group."""
    title, owner = element.get("name", ""), element.get("classname", "")
    if path := locator.file(owner):
        if title == owner:
            return file_result(element, title, path)
        parts = title.split(" > ")
        return result(element, parts[-1], path, path, *parts)
    if not owner and (path := locator.module(title)[0]):
        return result(element, title, path, path)
    path, classes = locator.module(owner)
    if path is None:
        path = locator.file(element.get("file", ""))
        return result(element, title.partition("[")[0] or owner, path, path, *([owner] if owner else groups), title)
    if not title:
        case = result(element, owner, path, path, *classes)
        return replace(case, status="error") if case.status == "failed" else case
    return result(element, re.split(r"[\[(]", title)[0] or title, path, path, *classes, title)
