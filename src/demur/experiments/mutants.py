"""Small wrong edits to changed lines. Which ones there are is data, in mutations.toml."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from ast_grep_py import SgNode

from demur.core.record import Record
from demur.scans.syntax import enclosing, lines_of, parse, span_of
from demur.stacks.common.syntax import grammar_of, syntax_of

_SCAFFOLD = re.compile(r"\b(if|else)\b|[\s(){};:?=]")


class _Mutation(Record, frozen=True, forbid_unknown_fields=True):
    rule: dict[str, Any]
    becomes: str | None = None
    swap: str | None = None
    returning: dict[str, str] | None = None


class _Language(Record, frozen=True, forbid_unknown_fields=True):
    functions: tuple[str, ...]
    mutations: tuple[_Mutation, ...]
    ignore: tuple[dict[str, Any], ...] = ()
    returns: str = ""


class _Rules(Record, frozen=True, forbid_unknown_fields=True):
    logging: str
    swaps: dict[str, dict[str, str]]
    languages: dict[str, _Language]


@dataclass(frozen=True)
class Mutant:
    path: str
    line: int
    function: str
    start: int
    end: int
    new: str
    source: str = field(repr=False)

    @property
    def text(self) -> str:
        return self.source[: self.start] + self.new + self.source[self.end :]

    @property
    def lines(self) -> tuple[str, str]:
        """The whole lines that it touches, before and after."""
        left = self.source[: self.start].rpartition("\n")[2]
        right = self.source[self.end :].partition("\n")[0].rstrip()
        return left + self.source[self.start : self.end] + right, left + self.new + right


@cache
def _rules() -> _Rules:
    return msgspec.toml.decode(Path(__file__).with_name("mutations.toml").read_bytes(), type=_Rules)


def can_mutate(path: str) -> bool:
    return syntax_of(path).name in _rules().languages


def mutants_of(path: str, source: str, changed: Collection[int]) -> list[Mutant]:
    """Those that edit nothing but the changed lines."""
    grammar = grammar_of(path)
    language, root = _rules().languages[syntax_of(path).name], parse(source, grammar)
    ignored = [span_of(node) for node in _not_worth_a_test(root, language)]
    found: dict[tuple[int, int], Mutant] = {}
    flipped: set[tuple[int, int]] = set()
    for mutation in language.mutations:
        for node in _find(root, mutation.rule):
            # Exchanging == for != in a condition that was negated whole would be the same mutant again.
            if "comment" in node.kind() or (mutation.swap == "equality" and span_of(node) in flipped):
                continue
            if "$IT" in (mutation.becomes or ""):
                flipped.add(span_of(node))
            for target, new in _edits(node, mutation, language):
                start, end = span_of(target)
                lines = lines_of(target)
                if new == target.text() or any(line not in changed for line in lines):
                    continue
                if not any(first <= start and end <= last for first, last in ignored):
                    name = _field_of_function(node, language, "name")
                    found.setdefault((start, end), Mutant(path, lines[0], name, start, end, new, source))
    return list(found.values())


def _edits(node: SgNode, mutation: _Mutation, language: _Language) -> Iterator[tuple[SgNode, str]]:
    if mutation.becomes is not None:
        yield node, mutation.becomes.replace("$IT", node.text())
    elif mutation.returning:
        declared = _field_of_function(node, language, language.returns)
        yield from ((node, value) for kind, value in mutation.returning.items() if re.search(kind, declared))
    elif mutation.swap and not (mutation.swap == "boundary" and _picks_an_operand(node)):
        swaps = _rules().swaps[mutation.swap]
        yield from ((child, swaps[child.kind()]) for child in node.children() if child.kind() in swaps)


def _picks_an_operand(comparison: SgNode) -> bool:
    """In `a if a > b else b` and `if x < 0: x = 0` the boundary makes no difference, so no test could see it move."""
    owner = next(node for node in comparison.ancestors() if node.kind() != "parenthesized_expression")
    rest = owner.text().replace(comparison.text(), "", 1)
    operands = sorted((child.text() for child in comparison.children() if child.is_named()), key=len, reverse=True)
    for operand in operands:
        if operand not in rest:
            return False
        rest = rest.replace(operand, "", 1)
    return not _SCAFFOLD.sub("", rest)


def _not_worth_a_test(root: SgNode, language: _Language) -> Iterator[SgNode]:
    for rule in language.ignore:
        yield from _find(root, rule)
    for statement in _find(root, {"kind": "expression_statement", "regex": _rules().logging}):
        yield statement
        # So is an `if` that does nothing else.
        guard = enclosing(statement, ("if_statement", "if_expression"))
        body = guard.field("consequence") if guard and not guard.field("alternative") else None
        if guard and body and not body.text().replace(statement.text(), "").strip("{}; \t\r\n"):
            yield guard


def _field_of_function(node: SgNode, language: _Language, name: str) -> str:
    function = enclosing(node, language.functions)
    value = function.field(name) if function else None
    return value.text() if value else ""


def _find(root: SgNode, rule: Any) -> list[SgNode]:
    # A bare `inside` gives the outer node in place of the one that matched.
    return root.find_all({"rule": {"all": [rule]}})
