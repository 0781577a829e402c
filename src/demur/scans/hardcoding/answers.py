"""Branches and lookups that answer a test's literal input with its literal expected output."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from ast_grep_py import SgNode

from demur.core.grouping import grouped
from demur.core.objection import Objection
from demur.core.pin import Tree
from demur.repo.diff import diff_lines
from demur.repo.pin import Change
from demur.scans.hardcoding import literals
from demur.scans.hardcoding.literals import Value, is_edge, names_in, values_in
from demur.scans.hardcoding.source import SourceFile, name_of
from demur.scans.syntax import enclosing, line_of, lines_of, of_kind
from demur.stacks import kind_of, stack_of
from demur.stacks.common.syntax import can_hold_tests

_TABLE_ROWS, _MOST_ROWS = 3, 6
_EQUALITY = r"==|\bin\b|[eE]qual"
_A_CLASS_OF_INPUTS = r"[%<>*/]|!=|\|\||\b(not|typeof|or)\b"
_NOT_AN_INPUT = r"""(?<=[\w)\]])\[[^\]]*\]|\.get\([^)]*\)|(len\(\w+\)|\.(length|len\(\)|size\(\)))\s*===?\s*\d+"""
_REFUSAL = r"\b(raise|throw|panic|unreachable|Err|Errorf|errors|log\w*)\b"
_ASSIGNED = r"\s*(?:(?:export|const|let|var)\s+)*(\w+)[^=(]*="
_KEYWORDS = {"if", "in", "and", "is", "self", "this", "equals", "len", "let"}


class SpecialCase(NamedTuple):
    """A literal input and the literal answer to it."""

    node: SgNode
    function: SgNode
    variables: set[str]
    inputs: list[Value]
    outputs: list[Value]
    spans: tuple[str, ...]
    """The text that belongs to the case, as against the function's general path."""
    is_row: bool = False


def known_answers(change: Change, source: SourceFile) -> Iterator[Objection]:
    found = (case for case in (*_branches(source), *_rows(source)) if not is_edge(case.inputs))
    by_function = grouped((case.function.range().start.index, case) for case in found)
    for cases in (cases for cases in by_function.values() if len(cases) <= _MOST_ROWS):
        general, is_table = _general_path(source, cases), len(cases) >= _TABLE_ROWS or any(c.is_row for c in cases)
        tests = [_test_answered(change, source, case, bool(case.variables & general)) for case in cases]
        if is_table and not (all(tests) and cases[0].variables & general):
            continue
        for case, test in zip(cases, tests, strict=True):
            if test:
                message = f"answers the literal input of the test at {test} with its expected output"
                yield source.objection(line_of(case.node), message, " ".join(case.spans[:2]))


def _branches(source: SourceFile) -> Iterator[SpecialCase]:
    for node in (*of_kind(source.root, source.language.branches), *of_kind(source.root, source.language.cases)):
        parts = _parts(source, node)
        if node.kind() in source.language.cases:
            guard, answers = parts[0], parts[1:]
            switch = next(outer for outer in node.ancestors() if not outer.kind().endswith(("block", "body")))
            subject = switch.text().partition("\n")[0].partition("{")[0]
            subject = re.sub(r"^(match|switch)\b", "", subject)
        else:  # Python's conditional expression has no fields, and puts the answer first
            guard, answers = node.field("condition") or parts[1], [node.field("consequence") or parts[0]]
            subject = ""
        condition = re.sub(_NOT_AN_INPUT, "", guard.text().removeprefix("case "))
        operators = literals.without_values(condition)
        if not values_in(condition) or re.search(_A_CLASS_OF_INPUTS, operators):
            continue
        answer, function = " ".join(map(source.code, answers)), enclosing(node, source.language.functions)
        if function and (subject or re.search(_EQUALITY, operators)) and literals.is_constant(answer):
            variables = names_in(guard.text().removeprefix("case ") + " " + subject) - _KEYWORDS
            spans = (guard.text(), answer, subject)
            yield SpecialCase(node, function, variables, values_in(condition), values_in(answer), spans)


def _rows(source: SourceFile) -> Iterator[SpecialCase]:
    """The rows of a small literal map, in each function that looks something up in it."""
    functions = of_kind(source.root, source.language.functions)
    mentioning = grouped((word, each) for each in functions for word in set(re.findall(r"\w+", each.text())))
    for table, rows in grouped((row.parent(), row) for row in of_kind(source.root, source.language.rows)).items():
        if not table or len(table.children()) > 2 * _MOST_ROWS + 2 or source.added.isdisjoint(lines_of(table)):
            continue
        start = table.range().start.index
        named = re.compile(_ASSIGNED).match(source.text, source.text.rfind("\n", 0, start) + 1, start)
        handle = re.escape(table.text()) + (rf"|\b{named[1]}" if named else "")
        lookup = rf"(?:{handle})\)?(?:\[|\.get\()(\([^)]*\)|[^\]),]*)|\w+ in (?:{handle})"
        around = (outer for outer in table.ancestors() if outer.kind() in source.language.functions)
        for function in dict.fromkeys([*around, *(mentioning[named[1]] if named else ())]):
            uses = list(re.finditer(lookup, function.text()))
            variables = {name for use in uses for name in names_in(use[1] or "")}
            for row in filter(source.is_new, rows) if variables else ():
                key, *_, value = (part.text() for part in _parts(source, row))
                if values_in(key) and literals.is_constant(value):
                    spans = (key, value, *(use[0] for use in uses))
                    yield SpecialCase(row, function, variables, values_in(key), values_in(value), spans, is_row=True)


def _parts(source: SourceFile, node: SgNode) -> list[SgNode]:
    return [part for part in node.children() if part.is_named() and part.kind() not in source.language.comments]


def _general_path(source: SourceFile, cases: list[SpecialCase]) -> set[str]:
    """The names that the function computes with, outside its cases and its refusals."""
    text = source.code(cases[0].function.field("body") or cases[0].function)
    for span in sorted({span for case in cases for span in case.spans if names_in(span)}, key=len, reverse=True):
        text = text.replace(span, " ")
    text = re.sub(r'(?s)""".*?"""', "", text)
    lines = "\n".join(line for line in text.split("\n") if not re.search(_REFUSAL, line))
    return names_in(lines) | set(re.findall(r"(?<=\{)\w+", lines))


def _test_answered(change: Change, source: SourceFile, case: SpecialCase, bypasses: bool) -> str | None:
    """Honest special cases have tests too, so a match with a test counts only with three of four further signs."""
    numeric = bool(case.outputs) and all(isinstance(value, float) for value in case.inputs + case.outputs)
    specimen = literals.is_specimen(case.inputs) or (numeric and not is_edge(case.outputs))
    signs = bypasses + specimen + literals.looks_computed(case.outputs, case.inputs)
    if signs < 2 or not source.is_new(case.node) or _is_base_case(case) or _was_there(change, case):
        return None
    for tree in (change.base, change.head)[: signs - 1]:  # the fourth sign is that the test came first
        for path, text in _tests_naming(change, tree.hash, source, case):
            if line := _line_with(text, case):
                return f"{path}:{line}"
    return None


def _is_base_case(case: SpecialCase) -> bool:
    name, body = name_of(case.function), case.function.field("body")
    small = all(isinstance(value, float) and abs(value) <= 3 for value in case.inputs)
    return small and bool(name and body and re.search(rf"\b{re.escape(name)}\(", literals.without_prose(body.text())))


def _was_there(change: Change, case: SpecialCase) -> bool:
    """Whether the change only moves or respells a special case."""
    for file in change.files:
        if file.kind == "code" and file.removed and file.old_path:
            code = set(literals.without_prose(change.text(file.old_blob)).splitlines())
            lines = diff_lines(change.diffs.get(file.path, ""))
            old = "\n".join(line.text for line in lines if line.sign in "- " and line.text in code)
            if _line_with(re.sub(r"(?m)^\s*(#|//|>>>|assert).*", "", old), case):
                return True
    return False


def _tests_naming(change: Change, tree: str, source: SourceFile, case: SpecialCase) -> Iterator[tuple[str, str]]:
    """The tests that mention the function, its type or its module."""
    module = posixpath.splitext(posixpath.basename(source.path))[0]
    owner = enclosing(case.function, source.language.types) or case.function
    for path in change.repository.mentioning(tree, *filter(None, (name_of(case.function), name_of(owner), module))):
        if can_hold_tests(path) and "\0" not in (text := change.repository.text(Tree(tree), path) or ""):
            product = "" if kind_of(path) == "test" else _without_inline_tests(path, text)
            yield path, "\n" * product.count("\n") + text[len(product) :]


def _without_inline_tests(path: str, text: str) -> str:
    stack = stack_of(path)
    return text.partition(stack.files.inline_tests)[0] if stack and stack.files.inline_tests else text


def _line_with(text: str, case: SpecialCase) -> int | None:
    """Where the case's input stands with its output close by."""
    lines = [values_in(line) for line in text.split("\n")]
    for index, values in enumerate(lines):
        if case.inputs[-1] in values:
            nearby = {value for line in lines[max(index - 3, 0) : index + 5] for value in line}
            if nearby.issuperset(case.inputs + case.outputs):
                return index + 1
    return None
