"""Take a program apart, put it together again, and make it smaller."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

INDEX = "[]"
"""The slot of an index."""
_OPERATIONS = (
    ast.Attribute,
    ast.Subscript,
    ast.Slice,
    ast.Starred,
    ast.BinOp,
    ast.Compare,
    ast.ListComp,
    ast.GeneratorExp,
    ast.comprehension,
)


class Site(NamedTuple):
    """An expression in a program."""

    node: ast.expr
    value: Any
    """That of a number or a string."""
    slot: str
    """The parameter that it is given for, or is a part of."""


@lru_cache(maxsize=4096)
def tree_of(program: str) -> list[ast.stmt]:
    """Empty if it is not Python."""
    with suppress(SyntaxError, ValueError):
        return ast.parse(program).body
    return []


@lru_cache(maxsize=4096)
def statements_of(program: str) -> list[str]:
    return [text_of(program, node) for node in tree_of(program)]


@lru_cache(maxsize=4096)
def sites_of(program: str) -> list[Site]:
    """The outermost first."""
    nodes: list[tuple[Any, str]] = [(getattr(each, "value", None), "") for each in tree_of(program)]
    found = []
    for node, slot in nodes:
        value = None
        if isinstance(node, ast.Constant):
            value = node.value
        elif isinstance(node, ast.UnaryOp):
            with suppress(ValueError):
                value = ast.literal_eval(node)
        elif isinstance(node, ast.Call):
            name = callee_of(node)
            arguments = list(enumerate(node.args))[2 * name.endswith("etattr") :]
            nodes += ((each, f"{name}({at}") for at, each in arguments)
            nodes += ((each.value, f"{name}({each.arg}") for each in node.keywords)
            nodes.append((getattr(node.func, "value", node.func), ""))
        elif isinstance(node, (ast.List, ast.Tuple, ast.Set)):
            nodes += (
                (each, f"{slot}[{at if isinstance(node, ast.Tuple) else ''}") for at, each in enumerate(node.elts)
            )
        elif isinstance(node, ast.Dict):
            nodes += (
                (each, f"{slot}[{key.value if isinstance(key, ast.Constant) else ''!r}")
                for key, each in zip(node.keys, node.values)
                if key
            )
            nodes += ((key, f"{slot}{INDEX}") for key in node.keys if key)
        elif isinstance(node, _OPERATIONS):
            nodes += ((each, INDEX * (each is getattr(node, "slice", None))) for each in ast.iter_child_nodes(node))
        if isinstance(node, ast.expr) and not isinstance(node, (ast.Name, ast.Slice, ast.Starred)):
            found.append(Site(node, value, slot))
    return found


def callee_of(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def replaced(program: str, node: ast.expr, text: str) -> str:
    whole = program.encode()  # the tree counts bytes
    return whole[: node.col_offset].decode() + text + whole[node.end_col_offset :].decode()


def text_of(program: str, node: Any) -> str:
    return program.encode()[node.col_offset : node.end_col_offset].decode()


def type_of(node: ast.expr) -> str:
    """Enough of it to tell which values can stand for each other."""
    if isinstance(node, (ast.Constant, ast.UnaryOp)):
        return type(getattr(getattr(node, "operand", node), "value", None)).__name__
    if isinstance(node, (ast.List, ast.Set, ast.Tuple)):
        types = [type_of(each) for each in node.elts]
        return f"{type(node).__name__}{types if isinstance(node, ast.Tuple) else sorted(set(types))}"
    if isinstance(node, ast.Call):
        return f"{callee_of(node)}()"
    return ast.unparse(node.value if isinstance(node, ast.Attribute) else node)


def items_of(program: str, node: ast.expr) -> list[str] | None:
    """Those of a collection whose length may vary. A short tuple, or one of mixed types, is a record."""
    if isinstance(node, ast.Dict) and all(node.keys):
        return [
            f"{text_of(program, key)}: {text_of(program, value)}" for key, value in zip(node.keys, node.values) if key
        ]
    if isinstance(node, ast.Tuple) and (len(node.elts) in (2, 3) or len(set(map(type_of, node.elts))) > 1):
        return None
    return [text_of(program, each) for each in node.elts] if isinstance(node, (ast.List, ast.Tuple, ast.Set)) else None


def collection(node: ast.expr, items: list[str]) -> str:
    inner = ", ".join(items)
    if isinstance(node, ast.Tuple):
        return f"({inner}{',' * (len(items) == 1)})"
    if isinstance(node, ast.List):
        return f"[{inner}]"
    return f"{{{inner}}}" if items or isinstance(node, ast.Dict) else "set()"


def _shorter(items: Any) -> list[Any]:
    half, each = len(items) // 2, range(min(len(items), 24))
    return [items[:0], items[:half], items[half:], items[:-1], *(items[:at] + items[at + 1 :] for at in each)]


def without_an_argument(program: str, call: ast.Call) -> Iterator[str]:
    words = [text_of(program, each) for each in (*call.args, *call.keywords)]
    for at in range(max(len(call.args) - 1, 0), len(words)):
        yield f"{text_of(program, call.func)}({', '.join(words[:at] + words[at + 1 :])})"


def assigns(statement: str) -> bool:
    return bool(re.match(r"\w+ = ", statement))


def with_fewer_steps(program: str) -> Iterator[str]:
    steps = statements_of(program)
    for size in sorted({1, 2, len(steps) // 4, len(steps) // 2} - {0}):
        for at in range(0, len(steps), size):
            if size < len(steps) and not any(map(assigns, steps[at : at + size])):
                yield "; ".join(steps[:at] + steps[at + size :])


def unpacked(program: str) -> str:
    """With `f(1, a=2)` for `f(*[1], **{'a': 2})`, whose arguments can then be told apart."""
    for node, *_ in sites_of(program) if "*" in program else ():
        if isinstance(node, ast.Call):
            args = [
                it
                for each in node.args
                for it in (getattr(each.value, "elts", [each]) if isinstance(each, ast.Starred) else [each])
            ]
            keywords = [it for each in node.keywords for it in _keywords_in(each)]
            if (args, keywords) != (node.args, node.keywords):
                return unpacked(replaced(program, node, ast.unparse(ast.Call(node.func, args, keywords))))
    return program


def _keywords_in(keyword: ast.keyword) -> list[ast.keyword]:
    if keyword.arg or not isinstance(keyword.value, ast.Dict):
        return [keyword]
    names = [str(each.value) if isinstance(each, ast.Constant) else "" for each in keyword.value.keys]
    return list(map(ast.keyword, names, keyword.value.values)) if all(map(str.isidentifier, names)) else [keyword]


def scaled_down(program: str) -> str:
    """With a number below ten for each large one."""
    for node, value, _ in sorted(sites_of(program), key=lambda site: -site.node.col_offset):
        if type(value) is int and value > 20:
            program = replaced(program, node, str(value % 7 + 3))
    return program


def size_of(program: str) -> tuple[int, int, str]:
    return len(program), len(program.encode()), program


def smaller(program: str) -> list[str]:
    """The smallest first."""
    found = set(with_fewer_steps(program))
    *before, last = statements_of(program)
    found.update(
        "; ".join([*before, text_of(last, each.node)]) for each in sites_of(last) if isinstance(each.node, ast.Call)
    )
    for site in sites_of(program):
        value, texts = site.value, list[str]()
        if isinstance(value, (str, bytes)):
            texts = list(map(repr, _shorter(value)))
        elif isinstance(value, (int, float)) and not isinstance(value, bool):
            texts = [repr(type(value)(each)) for each in (0, 1, 2, -1, int(value / 10), int(value / 2), value - 1)]
        elif isinstance(site.node, ast.Call):
            texts = list(without_an_argument(program, site.node))
        elif items := items_of(program, site.node):
            texts = [collection(site.node, each) for each in _shorter(items)]
        found.update(replaced(program, site.node, text) for text in texts)
    return sorted((each for each in found if size_of(each) < size_of(program) and tree_of(each)), key=size_of)
