"""Tests that live inside source files: Rust's test modules, and the doctests of Rust and Python."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ast_grep_py import SgNode

from demur.scans.syntax import bound_name, of_kind, parse
from demur.stacks.common.syntax import grammar_of

_RUST_ITEM = r"""(?mx) ^(?P<comment>(?:[ \t]*+(?:///|\#\[).*\n)*+) [ \t]*+(?:pub\S*\ )?(?:(?:const|async|unsafe)\ )*
    (?:fn|struct|enum|trait|type|mod|const|static|macro_rules!)\ (?P<name>\w+)"""


class _Span(NamedTuple):
    start: int
    end: int
    indent: int = 0


def with_old_inline_tests(path: str, old: str, new: str) -> str | None:
    """The new source with the old tests in it; None when that changes nothing."""
    language = grammar_of(path)
    if language == "rust":
        restored = _with_old_modules(old, _with_old_doc_comments(old, new))
        return None if restored == new else restored
    if language == "python" and _examples(old) and _examples(old) != _examples(new):
        before, after = dict(_docstrings(old)), dict(_docstrings(new))
        texts = {
            after[name]: old[span.start : span.end] + "\n" + " " * after[name].indent
            for name, span in before.items()
            if name in after and ">>> " in old[span.start : span.end]
        }
        return _replaced(new, texts)
    return None


def _with_old_modules(old: str, new: str) -> str:
    modules = [old[span.start : span.end] for span in _test_modules(old)] if "#[cfg(test)]" in old else []
    kept = list(_test_modules(new)) if modules else []
    if modules == [new[span.start : span.end] for span in kept]:
        return new
    return "\n".join([_replaced(new, dict.fromkeys(kept, "")), *modules, ""])


def _with_old_doc_comments(old: str, new: str) -> str:
    """Where an item's examples differ."""
    before, after = dict(_doc_comments(old)), dict(_doc_comments(new))
    texts = {after[item]: old[span.start : span.end] for item, span in before.items() if item in after}
    return _replaced(
        new,
        {span: text for span, text in texts.items() if _fenced(text) not in ([], _fenced(new[span.start : span.end]))},
    )


def _fenced(comment: str) -> list[str]:
    return re.findall(r"```[\s\S]*?```", comment)


def _doc_comments(text: str) -> Iterator[tuple[tuple[str, int], _Span]]:
    """Where the comment of the file, and of each item by its name and turn, stands or would."""
    own = re.search(r"(?m)(^//!.*\n)+", text)
    yield ("", 0), _Span(*own.span()) if own else _Span(0, 0)
    seen: Counter[str] = Counter()
    for item in re.finditer(_RUST_ITEM, text):
        seen[item["name"]] += 1
        yield (item["name"], seen[item["name"]]), _Span(*item.span("comment"))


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
