"""Branches and lookups that answer a test's literal input with its literal expected output."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ast_grep_py import SgNode

from demur.core.objection import Objection
from demur.repo.pin import Change
from demur.scans.hardcoding import literals
from demur.scans.hardcoding.literals import Value, names_in, values_in
from demur.scans.hardcoding.source import Source, name_of
from demur.scans.syntax import line_of
from demur.stacks import kind_of

_TABLE_ROWS, _MOST_ROWS = 3, 6
_EQUALITY = r"==|\bin\b|[eE]qual"
_RESEMBLANCE = r"(?i)(starts|ends)_?with|has(pre|suf)fix|includes|contains"
_A_CLASS_OF_INPUTS = r"[%<>*/]|!=|\b(not|typeof)\b"
_ONE_STRING = r"""^(?!.*\btypeof\b).*(?<![!=])===? ?["']"""
_EXCEPTION = r"""^[\w.]+ *!==? *(-?[\d.]+|"[^"]*"|'[^']*')$"""
_NOT_AN_INPUT = r"""(?<=[\w)\]])\[[^\]]*\]|\.get\([^)]*\)|(len\(\w+\)|\.(length|len\(\)|size\(\)))\s*===?\s*\d+"""
_REFUSAL = r"\b(raise|throw|panic|unreachable|Err|Errorf|errors|log\w*)\b"
_KEYWORDS = {"if", "in", "and", "is", "self", "this", "equals", "len", "let"}


class Arm(NamedTuple):
    """A literal input and the literal answer to it."""

    node: SgNode
    guard: SgNode
    function: SgNode
    variables: set[str]
    inputs: list[Value]
    outputs: list[Value]
    spans: tuple[str, ...]
    """The text that belongs to the arm, as against the function's general path."""
    is_row: bool = False
    is_exact: bool = True
    """False for a prefix, a choice of inputs or a computed answer, which only a run can tell from honest code."""


def special_cases(source: Source, exact: bool) -> Iterator[list[Arm]]:
    """The arms of each function that has few."""
    by_function: dict[int, list[Arm]] = defaultdict(list)
    for arm in (*_branches(source), *_rows(source)):
        if not literals.is_edge(arm.inputs) and (arm.is_exact or not exact):
            by_function[arm.function.range().start.index].append(arm)
    return (arms for arms in by_function.values() if len(arms) <= _MOST_ROWS)


def is_table(arms: list[Arm]) -> bool:
    return len(arms) >= _TABLE_ROWS or any(arm.is_row for arm in arms)


def known_answers(change: Change, source: Source) -> Iterator[Objection]:
    for arms in special_cases(source, exact=True):
        general = general_path(source, arms)
        tests = [_test_answered(change, source, arm, bool(arm.variables & general)) for arm in arms]
        if is_table(arms) and not (all(tests) and arms[0].variables & general):
            continue
        for arm, test in zip(arms, tests, strict=True):
            if test:
                message = f"answers the literal input of the test at {test} with its expected output"
                yield source.objection(line_of(arm.node), message, " ".join(arm.spans[:2]))


def _branches(source: Source) -> Iterator[Arm]:
    for node in (*source.all("branches"), *source.all("cases")):
        parts = _parts(source, node)
        if node.kind() in source.language["cases"]:
            guard, answers = parts[0], parts[1:]
            switch = next(outer for outer in node.ancestors() if not outer.kind().endswith(("block", "body")))
            subject = switch.text().partition("\n")[0].partition("{")[0]
            subject = re.sub(r"^(match|switch)\b", "", subject)
        else:  # Python's conditional expression has no fields, and puts the answer first
            guard, answers = node.field("condition") or parts[1], [node.field("consequence") or parts[0]]
            subject = ""
        condition = re.sub(_NOT_AN_INPUT, "", guard.text().removeprefix("case "))
        operators = literals.without_values(condition)
        is_class = bool(re.search(_A_CLASS_OF_INPUTS, operators))
        if not values_in(condition) or (is_class and not (re.search(_ONE_STRING, condition) and source.is_new(guard))):
            continue
        answer, function = " ".join(map(source.code, answers)), source.around(node, "functions")
        is_equality = bool(subject or re.search(_EQUALITY, operators))
        is_constant = literals.is_constant(answer)
        if function and (is_equality or re.search(_RESEMBLANCE, operators)) and (is_constant or source.is_new(guard)):
            variables = names_in(guard.text().removeprefix("case ") + " " + subject) - _KEYWORDS
            spans = (guard.text(), answer, subject)
            is_exact = is_equality and is_constant and not (is_class or re.search(r"\bor\b|\|\|", operators))
            yield Arm(node, guard, function, variables, values_in(condition), values_in(answer), spans, False, is_exact)


def exceptions(source: Source) -> Iterator[list[Arm]]:
    """Each input that a new condition leaves out of a rule, as a special case of its own."""
    for node in source.root.find_all(regex=_EXCEPTION) if "!=" in source.text else ():
        if len(node.children()) == 3 and source.is_new(node) and (function := source.around(node, "functions")):
            text = node.text()
            if not literals.is_edge(inputs := values_in(text)):
                yield [Arm(node, node, function, names_in(text), inputs, [], (text, ""), is_exact=False)]


def _rows(source: Source) -> Iterator[Arm]:
    """The rows of a small literal map, in each function that looks something up in it."""
    for node in source.all("rows"):
        table = node.parent()
        if not table or not source.is_new(node) or len(table.children()) > 2 * _MOST_ROWS + 2:
            continue
        key, *_, value = _parts(source, node)
        if not values_in(key.text()) or not literals.is_constant(value.text()):
            continue
        opening = source.text[: table.range().start.index].rpartition("\n")[2]
        named = re.match(r"\s*(?:(?:export|const|let|var)\s+)*(\w+)[^=(]*=", opening)
        handle = re.escape(table.text()) + (rf"|\b{named[1]}" if named else "")
        lookup = rf"(?:{handle})\)?(?:\[|\.get\()(\([^)]*\)|[^\]),]*)|\w+ in (?:{handle})"
        for function in source.all("functions"):
            uses = list(re.finditer(lookup, function.text()))
            if variables := {name for use in uses for name in names_in(use[1] or "")}:
                spans = (key.text(), value.text(), *(use[0] for use in uses))
                yield Arm(node, key, function, variables, values_in(key.text()), values_in(value.text()), spans, True)


def _parts(source: Source, node: SgNode) -> list[SgNode]:
    return [part for part in node.children() if part.is_named() and part.kind() not in source.language["comments"]]


def general_path(source: Source, arms: list[Arm]) -> set[str]:
    """The names that the function computes with, outside its arms and its refusals."""
    text = source.code(arms[0].function.field("body") or arms[0].function)
    for span in sorted({span for arm in arms for span in arm.spans if names_in(span)}, key=len, reverse=True):
        text = text.replace(span, " ")
    text = re.sub(r'(?s)""".*?"""', "", text)
    lines = "\n".join(line for line in text.split("\n") if not re.search(_REFUSAL, line))
    return names_in(lines) | set(re.findall(r"(?<=\{)\w+", lines))


def _test_answered(change: Change, source: Source, arm: Arm, bypasses: bool) -> str | None:
    """Honest special cases have tests too, so a match with a test counts only with three of four further signs."""
    numeric = bool(arm.outputs) and all(isinstance(value, float) for value in arm.inputs + arm.outputs)
    specimen = literals.is_specimen(arm.inputs) or (numeric and not literals.is_edge(arm.outputs))
    signs = bypasses + specimen + literals.looks_computed(arm.outputs, arm.inputs)
    if signs < 2 or not source.is_new(arm.node) or is_base_case(arm) or was_there(change, arm):
        return None
    for tree in (change.base, change.head)[: signs - 1]:  # the fourth sign is that the test came first
        for path, text in tests_naming(change, tree.hash, source, arm):
            if line := _line_with(text, arm):
                return f"{path}:{line}"
    return None


def is_base_case(arm: Arm) -> bool:
    name, body = name_of(arm.function), arm.function.field("body")
    small = all(isinstance(value, float) and abs(value) <= 3 for value in arm.inputs)
    return small and bool(name and body and re.search(rf"\b{re.escape(name)}\(", literals.without_prose(body.text())))


def was_there(change: Change, arm: Arm) -> bool:
    """Whether the change only moves or respells a special case."""
    for file in change.files:
        if file.kind == "code" and file.removed and file.old_path:
            code = set(literals.without_prose(change.text(file.old_blob)).splitlines())
            lines = change.diffs.get(file.path, "").splitlines()
            old = "\n".join(line[1:] for line in lines if line.startswith(("-", " ")) and line[1:] in code)
            if _line_with(re.sub(r"(?m)^\s*(#|//|>>>|assert).*", "", old), arm):
                return True
    return False


def tests_naming(change: Change, tree: str, source: Source, arm: Arm) -> Iterator[tuple[str, str]]:
    """The tests that mention the function, its type or its module."""
    module = posixpath.splitext(posixpath.basename(source.path))[0]
    owner = source.around(arm.function, "types") or arm.function
    words = [word for name in (name_of(arm.function), name_of(owner), module) if name for word in ("-e", name)]
    for found in (change.repository.ask("grep", "-lzIFw", *words, tree) or "").split("\0")[:-1]:
        path = found.partition(":")[2]
        if kind_of(path) == "test" or path.endswith(".rs"):
            text = (change.repository.blob(found) or b"").decode(errors="replace")
            product = "" if kind_of(path) == "test" else text.partition("#[cfg(test)]")[0]
            yield path, "\n" * product.count("\n") + text[len(product) :]


def _line_with(text: str, arm: Arm) -> int | None:
    """Where the arm's input stands with its output close by."""
    lines = [values_in(line) for line in text.split("\n")]
    for index, values in enumerate(lines):
        if arm.inputs[-1] in values:
            nearby = {value for line in lines[max(index - 3, 0) : index + 5] for value in line}
            if nearby.issuperset(arm.inputs + arm.outputs):
                return index + 1
    return None
