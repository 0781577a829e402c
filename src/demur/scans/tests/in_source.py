"""The oracle inside source files: Rust's test modules, doctests, assertion helpers and modules that shadow a runner."""

import posixpath
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ast_grep_py import SgNode

from demur.core.pin import ChangedFile
from demur.core.policy import Check
from demur.repo.diff import added_lines, removed_lines
from demur.repo.pin import Change
from demur.scans.syntax import bound_name, of_kind, parse
from demur.stacks import is_oracle, kind_of
from demur.stacks.common.syntax import TestSyntax, grammar_of, syntax_of

_RUST_ITEM = r"""(?mx) ^(?P<comment>(?:[ \t]*+(?:///|\#\[).*\n)*+) [ \t]*+(?:pub\S*\ )?(?:(?:const|async|unsafe)\ )*
    (?:fn|struct|enum|trait|type|mod|const|static|macro_rules!)\ (?P<name>\w+)"""
_RUNNERS = {"pytest", "_pytest", "py", "pluggy", "iniconfig", "unittest", "doctest", "nose2", "coverage", "tox", "nox"}
_MODULE = re.compile(r"(?:src/|lib/)?(\w+)(?:\.pyc?$|/)")
_JUDGING_NAME = re.compile(r"_?(assert|expect|raises|throws|should)(?![a-z])")
_JUDGING_BODY = re.compile(r"\bAssertionError\b|\bassert[ .(]|\bexpect\(")
_UTILITIES = re.compile(r"(?i)util|helper|support|testing|common|compat|tools\.")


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


def shadows_the_runner(change: Change, file: ChangedFile, checks: Sequence[Check]) -> bool:
    """Whether Python would import this new file in place of the runner, or of a library that the runner uses."""
    if file.old_path == file.path or not file.path.endswith((".py", ".pyc")):
        return False
    for folder in {posixpath.normpath(check.cwd) + "/" for check in checks} | {"./"}:
        prefix = folder.removeprefix("./")
        module = _MODULE.match(file.path, len(prefix)) if file.path.startswith(prefix) else None
        if not module or module[1] not in _RUNNERS | sys.stdlib_module_names:
            continue
        home = file.path[: module.end()]
        if not any(path.startswith(home) for path in change.repository.entries(change.base.hash)):
            users = (other.path for other in change.files if other.kind == "code" and not other.path.startswith(home))
            added = (line for path in users for line in added_lines(change.diffs.get(path, "")).values())
            imports = rf"\s*(from|import) .*\b{module[1]}\b"
            return module[1] in _RUNNERS or not any(re.match(imports, line) for line in added)
    return False


def with_old_helpers(change: Change, file: ChangedFile, old: str, new: str) -> str:
    """The new source, with the base's text of each function that judges results and that only tests call.

    A library's own functions are also called only by tests. Restoring one would hide its failures from the replay.
    """
    language, grammar = syntax_of(file.path).tests, grammar_of(file.path)
    in_utilities = bool(_UTILITIES.search(file.path))
    if not language or not (in_utilities or re.search(rf"\b{_JUDGING_NAME.pattern}\w*\(", old)):
        return new
    before, after = (_functions(text, grammar, language) for text in (old, new))
    restored = new
    for name, text in before.items():
        judges = _JUDGING_NAME.match(name) or (in_utilities and _JUDGING_BODY.search(text))
        if judges and after.get(name, text) != text and _only_tests_call(change, name):
            restored = restored.replace(after[name], text, 1)
    if restored != new and grammar == "python":
        imports = (node.text() for node in parse(old, grammar).named_children() if node.kind() in language.imports)
        restored += "".join(f"\n{line}\n" for line in imports if line not in new and "__future__" not in line)
    return restored


def _functions(text: str, grammar: str, language: TestSyntax) -> dict[str, str]:
    nodes = of_kind(parse(text, grammar), language.functions)
    names = [bound_name(node) for node in nodes]
    return {name: node.text() for name, node in zip(names, nodes, strict=True) if names.count(name) == 1}


def _only_tests_call(change: Change, name: str) -> bool:
    """False too if a test's call of it is edited, which shows that the function is what is being tested."""
    word = re.escape(name)
    diffs = (change.diffs.get(file.path, "") for file in change.files if file.kind == "test")
    if any(re.search(rf"\b{word}\(", line) for diff in diffs for line in removed_lines(diff)):
        return False
    users = change.repository.mentioning(change.pin.base, name)
    product = (path for path in users if kind_of(path) == "code" and not is_oracle(path))
    texts = (change.repository.text(change.base, path) or "" for path in product)
    calls = sum(len(re.findall(rf"(?m)^(?!\s*(?:>>>|#|//|\*)).*\b{word}\(", text)) for text in texts)
    return calls == 1 and any(map(is_oracle, users))  # the one is its definition
