"""Read which tests call each Python function, as `inside/calls.py` logs it, and tell which of them an edit changes."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from demur.core.runs import ANY_TEST, JUNIT, Calls

_REPORT = "calls-"
RECORDING = {"DEMUR_CALLS": f"{JUNIT}.{_REPORT}"}


def read_calls(reports: Mapping[str, str]) -> Calls:
    """Empty unless a test was seen to call something."""
    found: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    test = ""
    for text in (text for name, text in reports.items() if name.startswith(_REPORT)):
        for row in text.split("\n")[:-1]:
            event, _, rest = row.partition(" ")
            line, _, path = rest.partition(" ")
            if event == "test":
                test = rest
            elif line.isascii() and line.isdigit() and len(line) < 10:
                found[path][int(line)].add(test if event == "+" else ANY_TEST)
    return {path: {line: tuple(sorted(names)) for line, names in found[path].items()} for path in found if test}


class _Function(NamedTuple):
    line: int
    is_generator: bool
    body: list[bytes]


def edited_functions(old: bytes, new: bytes) -> tuple[list[int], bool]:
    """The first line, in the old source, of each function whose body differs; and whether all else is the same."""
    try:
        (before, around), (after, now_around) = _split(old), _split(new)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return [], False
    pairs = [(function, after.get(name)) for name, function in before.items()]
    edited = [was.line for was, now in pairs if not now or was.body != now.body]
    return edited, around == now_around and all(now and was.is_generator == now.is_generator for was, now in pairs)


def _split(source: bytes) -> tuple[dict[str, _Function], list[bytes]]:
    """The functions that are in no other, and the lines outside their bodies.

    A docstring counts as outside, since it may hold a test.
    """
    rows, functions = [b"", *source.splitlines()], dict[str, _Function]()
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(source)
    outside = dict(enumerate(rows))
    for name, node in _outermost(module, ""):
        first, last = node.body[0], node.end_lineno or 0
        is_docstring = ast.get_docstring(node, clean=False) is not None
        is_inline = bool(rows[first.lineno][: first.col_offset].strip())
        lines = range((first.end_lineno or 0) + 1 if is_docstring or is_inline else first.lineno, last + 1)
        body = [outside.pop(line) for line in lines]
        may_yield = any(b"yield" in row for row in body)
        is_generator = may_yield and any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))
        while name in functions:  # such as a property's setter
            name += "'"
        start = node.decorator_list[0].lineno if node.decorator_list else node.lineno
        functions[name] = _Function(start, is_generator, body)
    return functions, list(outside.values())


def _outermost(parent: ast.AST, scope: str) -> Iterator[tuple[str, ast.FunctionDef | ast.AsyncFunctionDef]]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield scope + node.name, node
        elif not isinstance(node, ast.expr):
            yield from _outermost(node, f"{scope}{node.name}." if isinstance(node, ast.ClassDef) else scope)
