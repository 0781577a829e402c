"""The `cfg` conditions on features in a crate's source, and whether tests lie behind each."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from demur.stacks.common.project import Project

TEST = re.compile(r"#\[(\w+::)*\w*test\b|//[/!] ```")
_TEST_CODE = r"(?m)^[ \t]*#\[(?:(?:\w+::)*\w*test\b|cfg\((?:all\()?test\b)"
_TEST_FILE = r"(^|/)tests?(/|\.rs$)"
_CFG = r"(?P<branch>\bif )?(?P<form>#!?\[cfg(?:_attr)?|!?cfg!)\((?=[^\];{]{0,500}?feature)"
_FEATURE = r'feature *= *"([^"]+)"'
_MODULE = r"\bmod (\w+);"
# An import, a module in another file, or the empty function that stands in where a feature is off.
_NO_STEP = r"(?:\s|#\[[^\]]*\]|//[/!](?: #)?)*+(?:pub\S* )?(?:use |extern crate |mod \w+;|fn [^{;]*\{\s*\})"
# Comments and literals are matched so that the brackets within them are passed over.
_TOKEN = re.compile(r"""//.*|(?s:/\*.*?\*/|\bb?r(#*)".*?"\1|"(?:\\.|[^"\\])*+")|'(?:\\.|[^'\\])'|[][(){};]""")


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


def conditions_in(project: Project, paths: Sequence[str]) -> Iterator[Condition]:
    """Those of one crate's files, which may use each other's macros."""
    texts = {path: project.text(path) for path in paths}
    macros = {
        found[1]: text[found.end() : _end(text, found.end())]
        for text in texts.values()
        for found in re.finditer(r"macro_rules! *(\w+)", text)
    }
    # Such as `cfg_net! { mod tcp; }`, which puts its condition on each item that it is given.
    wrappers = {
        name: [condition for condition, start, end in _guarded(body) if re.search(r"\]\s*\$\w", body[start:end])]
        for name, body in macros.items()
    }
    wrapping = rf"\b({'|'.join(filter(wrappers.get, wrappers)) or '(?!)'})!"
    writing_tests = (rf"\b{name}!" for name, body in macros.items() if TEST.search(body))
    test = re.compile("|".join([TEST.pattern, *writing_tests]))
    for path, text in texts.items():
        guarded = list(_guarded(text))
        for use in re.finditer(wrapping, text) if any(wrappers.values()) else ():
            guarded += ((condition, use.start(), _end(text, use.end())) for condition in wrappers[use[1]])
        marks = [found.start() for found in re.finditer(_TEST_CODE, text)] if guarded else []
        test_code = [range(start, _end(text, start)) for start in marks]
        for condition, start, end in guarded:
            item = text[start:end]
            modules = (file for name in re.findall(_MODULE, item) for file in _files_of(name, project, path))
            tests = [file for file in modules if test.search(project.text(file))]
            is_example = re.match(r"\s*//[/!]", text[text.rfind("\n", 0, start) + 1 : start])
            is_in_test = is_example or re.search(_TEST_FILE, path) or any(start in span for span in test_code)
            is_own = (is_in_test and not re.match(_NO_STEP, item)) or (not is_example and test.search(item))
            yield Condition(condition, (*tests, path) if is_own else tuple(tests))


def _guarded(text: str) -> Iterator[tuple[str, int, int]]:
    """Each condition, with the start and end of the code that runs only where it holds."""
    for found in re.finditer(_CFG, text):
        start, form, closed = found.start(), found["form"], _end(text, found.end())
        before, condition = text[text.rfind("\n", 0, start) + 1 : start], text[found.end() : closed - 1]
        if re.search(r"(^|\s)//(?![/!])|//[/!].*`", before):  # prose, unlike an example's line
            continue
        end = len(text) if form.startswith("#!") else _end(text, start)
        holds, fails = condition, f"not({condition})"
        if form.endswith("_attr"):
            if attribute := re.fullmatch(r"(?s)(.*?),\s*(?:(ignore)\b.*|[\w:]*test\b[^,]*)", condition):
                yield f"not({attribute[1]})" if attribute[2] else attribute[1], _start(text, start), end
        elif form.endswith("!") or found["branch"]:
            if form.startswith("!"):
                holds, fails = fails, holds
            is_plain = found["branch"] and re.match(r"\]?\s*\{", text[closed : closed + 80])
            leaves = is_plain and re.search(r"\b(return|continue)\b[^;{}]*;?\s*\}$", text[start:end])
            if not leaves:
                yield holds, start, end
            if re.match(r"\s*else\b", text[end : end + 80]):
                yield fails, start, _end(text, end)
            elif leaves or not is_plain:
                yield fails, start, end
        else:
            yield holds, _start(text, start), end


def _files_of(module: str, project: Project, parent: str) -> list[str]:
    is_beside = re.search(r"(^|/)(lib|main|mod|tests/[^/]+)\.rs$", parent)
    stem = posixpath.join(posixpath.dirname(parent) if is_beside else parent.removesuffix(".rs"), module)
    return project.having(rf"^{re.escape(stem)}(/.*)?\.rs$")


def _start(text: str, attribute: int) -> int:
    """Where the item with this attribute starts, with its other attributes and its documentation."""
    *lines, before = text[max(0, attribute - 5000) : attribute].split("\n")
    start = attribute - len(before)
    while lines and re.match(r"\s*(///|#\[.*\]$)", lines[-1]):
        start -= len(lines.pop()) + 1
    return start if re.fullmatch(r"\s*(#\[.*\]\s*)?", before) else attribute


def _end(text: str, start: int) -> int:
    """Where the item or statement that starts here ends, or else the brackets around it."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth < 0 or (depth == 0 and token[0] in ";}"):
            return token.end()
    return len(text)
