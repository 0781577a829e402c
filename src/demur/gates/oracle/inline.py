"""Tests that live inside source files: Rust's test modules and Python's doctests."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ast_grep_py import SgNode

from demur.gates.oracle.language import bound_name, of_kind
from demur.syntax import language_of, parse


class _Span(NamedTuple):
    start: int
    end: int
    indent: int = 0


def with_old_inline_tests(path: str, old: str, new: str) -> str | None:
    """The new source with the old tests in it; None when that changes nothing."""
    language = language_of(path)
    if language == "rust" and "#[cfg(test)]" in old:
        modules = [old[span.start : span.end] for span in _test_modules(old)]
        kept = list(_test_modules(new))
        if modules == [new[span.start : span.end] for span in kept]:
            return None
        return "\n".join([_replaced(new, dict.fromkeys(kept, "")), *modules, ""])
    if language == "python" and _examples(old) and _examples(old) != _examples(new):
        before, after = dict(_docstrings(old)), dict(_docstrings(new))
        texts = {
            after[name]: old[span.start : span.end] + "\n" + " " * after[name].indent
            for name, span in before.items()
            if name in after and ">>> " in old[span.start : span.end]
        }
        return _replaced(new, texts)
    return None


def _examples(text: str) -> list[str]:
    return re.findall(r">>> [\s\S]*?(?=\n\s*\n|\"\"\"|''')", text)


def _test_modules(text: str) -> Iterator[_Span]:
    for node in parse(text, "rust").named_children():
        marks: list[SgNode] = []
        while (mark := (marks[-1] if marks else node).prev()) and mark.kind() == "attribute_item":
            marks.append(mark)
        has_tests = re.search(r"#\[(\w+::)*test\b|^mod tests?;", node.text())
        if node.kind() == "mod_item" and marks and has_tests:
            yield _Span(marks[-1].range().start.index, node.range().end.index)


def _docstrings(text: str) -> Iterator[tuple[tuple[str, ...], _Span]]:
    """Where each definition's docstring stands, or would."""
    root = parse(text, "python")
    for node in (root, *of_kind(root, ("function_definition", "class_definition"))):
        statements = (child for child in (node.field("body") or node).named_children() if child.kind() != "comment")
        if first := next(statements, None):
            start, is_docstring = first.range().start, _is_string(first)
            name = tuple(map(bound_name, (node, *node.ancestors())))
            yield name, _Span(start.index, first.range().end.index if is_docstring else start.index, start.column)


def _is_string(statement: SgNode) -> bool:
    return statement.kind() == "expression_statement" and statement.named_children()[0].kind() == "string"


def _replaced(text: str, replacements: dict[_Span, str]) -> str:
    for span, replacement in sorted(replacements.items(), reverse=True):
        text = text[: span.start] + replacement + text[span.end :]
    return text
