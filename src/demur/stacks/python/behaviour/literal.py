"""Write a value as the Python expression that makes it."""

from __future__ import annotations

import ast
import enum
import linecache
import math
import re
import sys
import types
from collections.abc import Callable
from functools import cache
from typing import Any

_LONGEST, _MOST_ITEMS, _DEEPEST = 1500, 60, 6
_BY_REPR = ("decimal", "fractions", "uuid", "ipaddress")
_ITERATORS = ("list_iterator", "tuple_iterator", "range_iterator", "str_iterator", "str_ascii_iterator")


class Unwritable(Exception):
    """No short expression makes the value."""


class LiteralWriter:
    def __init__(self, is_test: Callable[[str], bool]) -> None:
        """`is_test` says whether a file belongs to the tests, from which nothing is imported."""
        self.imports: dict[str, str] = {}
        """For each name that an expression uses, the statement that imports it."""
        self.constructed: dict[int, tuple[object, str]] = {}
        """By id, the objects that were seen to be made, each with that call."""
        self._is_test = is_test

    def write(self, value: Any, depth: int = 0) -> str:
        if depth > _DEEPEST or len(text := self._expression(value, depth + 1)) > _LONGEST:
            raise Unwritable
        return text

    def name(self, thing: Any) -> str:
        """Of a class or a function."""
        home, name = getattr(thing, "__module__", None) or "builtins", thing.__qualname__
        top = name.partition(".")[0]
        home = home[1:] if home.startswith("_") and hasattr(sys.modules.get(home[1:]), top) else home
        module = sys.modules.get(home)
        if "<" in name or home == "__main__" or not hasattr(module, top):
            raise Unwritable
        if self._is_test(getattr(module, "__file__", None) or ""):
            raise Unwritable
        if home != "builtins":
            self._import(top, f"from {home} import {top}")
        return str(name)

    def _import(self, name: str, statement: str) -> str:
        if self.imports.setdefault(name, statement) != statement:
            raise Unwritable
        return name

    def _expression(self, value: Any, depth: int) -> str:
        kind = type(value)
        if id(value) in self.constructed:
            return self.constructed[id(value)][1]
        if value is None or kind in (bool, int, str, bytes, bytearray, complex, range, slice):
            return repr(value)
        if kind is float:
            return repr(value) if math.isfinite(value) else f"float('{value}')"
        if isinstance(value, enum.Enum):
            return f"{self.name(kind)}.{value.name}"
        if isinstance(value, (list, tuple, set, frozenset, dict)) or kind.__name__ == "deque":
            return self._collection(value, depth)
        if kind is types.FunctionType and value.__name__ == "<lambda>":
            return _lambda(value.__code__)
        if isinstance(value, (type, types.FunctionType, types.MethodDescriptorType)):
            return self.name(value)
        if kind is types.BuiltinFunctionType and isinstance(value.__self__, types.ModuleType):
            return self.name(value)
        return self._instance(value, depth)

    def _collection(self, value: Any, depth: int) -> str:
        kind = type(value)
        if len(value) > _MOST_ITEMS:
            raise Unwritable
        if isinstance(value, dict):
            pairs = (f"{self.write(key, depth)}: {self.write(item, depth)}" for key, item in dict.items(value))
            text = "{" + ", ".join(pairs) + "}"
            factory = (
                f"{self.write(vars(kind)['default_factory'].__get__(value))}, "
                if "default_factory" in vars(kind)
                else ""
            )
            return text if kind is dict else f"{self.name(kind)}({factory}{text})"
        items = [self.write(item, depth) for item in value]
        inner = ", ".join(sorted(items) if isinstance(value, (set, frozenset)) else items)
        if hasattr(kind, "_fields"):
            return f"{self.name(kind)}({inner})"
        if kind is tuple:
            return f"({inner}{',' * (len(items) == 1)})"
        return (
            f"[{inner}]"
            if kind is list
            else f"{{{inner}}}"
            if kind is set and items
            else f"{self.name(kind)}([{inner}])"
        )

    def _instance(self, value: Any, depth: int) -> str:
        kind: Any = type(value)
        home = kind.__module__.partition(".")[0]
        if home in _BY_REPR or (home == "itertools" and kind.__name__ == "count"):
            self.name(kind)
            return repr(value)
        if home == "datetime" and "<" not in repr(value) and "zoneinfo" not in repr(value):
            return re.sub(r"\bdatetime\.(\w+)", lambda it: self.name(getattr(sys.modules[home], it[1])), repr(value))
        if home == "pathlib":
            return f"{self._import('Path', 'from pathlib import Path')}({str(value)!r})"
        if kind is re.Pattern:
            return f"{self._import('re', 'import re')}.compile({value.pattern!r}, {value.flags})"
        if home == "_io" and hasattr(value, "getvalue"):
            return f"{self.name(kind)}({value.getvalue()!r})"
        if kind is types.SimpleNamespace:
            return f"{self.name(kind)}(**{self.write(vars(value), depth)})"
        if kind.__name__ in _ITERATORS:
            _, (items,), *position = value.__reduce__()
            return f"iter({self.write(items[(position[0] or 0) if position else 0 :], depth)})"
        if kind.__init__ is object.__init__ and kind.__new__ is object.__new__ and not getattr(value, "__dict__", None):
            return f"{self.name(kind)}()"
        raise Unwritable


def free_names(node: ast.AST) -> set[str]:
    """The names that an expression or a definition needs from outside."""
    nodes = list(ast.walk(node))
    names = [each for each in nodes if isinstance(each, ast.Name)]
    bound = {each.arg for each in nodes if isinstance(each, ast.arg)}
    bound |= {each.id for each in names if isinstance(each.ctx, ast.Store)}
    bound |= {getattr(each, "asname", None) or getattr(each, "name", "") for each in nodes}
    return {each.id for each in names} - bound


def _lambda(code: types.CodeType) -> str:
    for node in _lambdas(code.co_filename).get(code.co_firstlineno, ()):
        text = ast.unparse(node)
        if (
            free_names(node) <= vars(sys.modules["builtins"]).keys()
            and (again := eval(text).__code__).co_code == code.co_code
        ):
            same_constants = again.co_consts == code.co_consts and again.co_names == code.co_names
            if same_constants:
                return text
    raise Unwritable


@cache
def _lambdas(file: str) -> dict[int, list[ast.Lambda]]:
    found: dict[int, list[ast.Lambda]] = {}
    for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        if isinstance(node, ast.Lambda):
            found.setdefault(node.lineno, []).append(node)
    return found
