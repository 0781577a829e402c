"""The `cfg` conditions on features in a crate's source, and whether tests lie behind each."""

import posixpath
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from demur.stacks.common.project import Project

TEST = re.compile(r"#\[(\w+::)*\w*test\b|//[/!] ```")
_ATTRIBUTE = r"(?m)^([ \t]*)#(!?)\[cfg\(([^\]]{0,500}?feature[^\]]{0,500})\)\]"
_FEATURE = r'feature *= *"([^"]+)"'
_MODULE = r"(?:\s|#\[[^\]]*\]|//.*\n)*+(?:pub\S* )?mod (\w+);"


class Condition(NamedTuple):
    text: str
    tests: tuple[str, ...]
    """The files with tests that are compiled only where it holds."""

    def may_hold(self, features: Collection[str]) -> bool:
        """What is no feature, such as a platform, counts as unknown."""
        values = {"0": 0, "2": 2}  # false and true, with unknown between them
        text = re.sub(_FEATURE, lambda named: "2" if named[1] in features else "0", self.text)
        while call := re.search(r"(\w*)\s*\(([^()]*)\)", text):
            terms = [values.get(term.strip(), 1) for term in call[2].split(",") if term.strip()] or [1]
            value = {"any": max(terms), "not": 2 - terms[0]}.get(call[1], min(terms))
            text = text.replace(call[0], str(value))
        return text.strip() != "0"


def features_in(text: str) -> set[str]:
    return set(re.findall(_FEATURE, text))


def conditions_in(project: Project, path: str) -> Iterator[Condition]:
    text = project.text(path).removeprefix("\ufeff")
    for found in re.finditer(_ATTRIBUTE, text):
        indent, is_inner, condition = found.groups()
        module = re.compile(_MODULE).match(text, found.end())
        item = text if is_inner else _item(text, found.start(), found.end(), indent)
        files = _files_of(module[1], project, path) if module else []
        tests = [file for file in files if TEST.search(project.text(file))]
        yield Condition(condition, (*tests, path) if TEST.search(item) else tuple(tests))


def _files_of(module: str, project: Project, parent: str) -> list[str]:
    is_beside = re.search(r"(^|/)(lib|main|mod|tests/[^/]+)\.rs$", parent)
    stem = posixpath.join(posixpath.dirname(parent) if is_beside else parent.removesuffix(".rs"), module)
    return project.having(rf"^{re.escape(stem)}(/.*)?\.rs$")


def _item(text: str, start: int, end: int, indent: str) -> str:
    """What an attribute belongs to, with its other attributes and its documentation. It goes by indentation."""
    lines = text[max(0, start - 5000) : start].splitlines()
    while lines and re.match(r"\s*(///|#\[.*\]$)", lines[-1]):
        start -= len(lines.pop()) + 1
    last = re.compile(rf"(?m)(^{indent}(?![\s/#])|(?<=\]) ).*[;}},]$").search(text, end)
    return text[start : last.end() if last else len(text)]
