"""Take a program apart, put it together again, and make it smaller."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple


class Site(NamedTuple):
    """An expression in a program."""

    node: ast.expr
    value: Any
    """That of a number or a string."""


@lru_cache(maxsize=4096)
def statements_of(program: str) -> list[str]:
    text = program.encode()
    return [text[node.col_offset : node.end_col_offset].decode() for node in ast.parse(program).body]


@lru_cache(maxsize=4096)
def sites_of(program: str) -> list[Site]:
    """The outermost first."""
    nodes: list[ast.AST] = list(ast.parse(program).body)
    found = []
    for node in nodes:
        value = None
        if isinstance(node, ast.Constant):
            value = node.value
        elif isinstance(node, ast.UnaryOp):
            with suppress(ValueError):
                value = ast.literal_eval(node)
        elif isinstance(node, ast.Call):
            arguments = node.args[2:] if getattr(node.func, "id", "") == "setattr" else node.args
            nodes += [*arguments, *(each.value for each in node.keywords)]
            nodes += [node.func.value] if isinstance(node.func, ast.Attribute) else []
        elif isinstance(node, (ast.Assign, ast.Expr)):
            nodes.append(node.value)
        elif isinstance(node, (ast.List, ast.Tuple, ast.Set, ast.Dict)):
            nodes += node.values if isinstance(node, ast.Dict) else node.elts
        if isinstance(node, ast.expr) and not isinstance(node, ast.Name):
            found.append(Site(node, value))
    return found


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
    if isinstance(node, (ast.Call, ast.Attribute)):
        return ast.unparse(node.func if isinstance(node, ast.Call) else node.value)
    return ast.unparse(node)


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


def scaled_down(program: str) -> str:
    """With a number below ten for each large one."""
    for node, value in sorted(sites_of(program), key=lambda site: -site.node.col_offset):
        if type(value) is int and value > 20:
            program = replaced(program, node, str(value % 7 + 3))
    return program


def size_of(program: str) -> tuple[int, int, str]:
    return len(program), len(program.encode()), program


def smaller(program: str) -> list[str]:
    """The smallest first."""
    found = set(with_fewer_steps(program))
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
    return sorted((each for each in found if size_of(each) < size_of(program)), key=size_of)
