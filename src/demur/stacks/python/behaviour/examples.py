"""Read a module's definitions, and make the calls that their type hints allow."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import Union

Function = Union[ast.FunctionDef, ast.AsyncFunctionDef]
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
SAMPLES = {
    "int": ["3", "1", "20"],
    "float": ["1.5", "20.0"],
    "str": ["'Ab cd'", "'12'"],
    "bytes": ["b'ab'"],
    "bool": ["False", "True"],
    "None": ["None"],
    "Decimal": ["Decimal('1.50')", "Decimal('20')"],
    "date": ["date(2024, 2, 28)", "date(2023, 12, 31)"],
    "datetime": ["datetime(2024, 2, 28, 12, 30)", "datetime(2023, 12, 31, 0, 0, tzinfo=timezone(timedelta(hours=9)))"],
    "timedelta": ["timedelta(1, 90)"],
}
_GUESSES = ("3", "'Ab cd'", "[3, 1, 2]", "{'a': 1}")
SAMPLE_IMPORTS = {"Decimal": "from decimal import Decimal", "deepcopy": "from copy import deepcopy"}
SAMPLE_IMPORTS.update({name: f"from datetime import {name}" for name in ("date", "datetime", "timedelta", "timezone")})
_BRACKETS = {"list sequence iterable collection": "[{}]", "iterator": "iter([{}])", "set frozenset": "{{{}}}"}


@cache
def parsed(file: Path) -> ast.Module:
    with suppress(OSError, SyntaxError, ValueError):
        return ast.parse(file.read_bytes())
    return ast.Module([], [])


def body_of(node: ast.AST | None) -> list[ast.stmt]:
    """With the statements under each `if` and `try`."""
    body = list(getattr(node, "body", ()))
    for each in body:
        body += [*each.body, *each.orelse] if isinstance(each, (ast.If, ast.Try)) else []
    return body


def bound_by(node: ast.stmt) -> list[str]:
    if isinstance(node, (ast.ClassDef, *FUNCTIONS)):
        return [node.name]
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        return [each.asname or each.name.partition(".")[0] for each in node.names]
    targets = [node.target] if isinstance(node, ast.AnnAssign) else node.targets if isinstance(node, ast.Assign) else []
    return [each.id for each in targets if isinstance(each, ast.Name)]


def definition(module: ast.Module, name: str) -> ast.AST | None:
    """The last one, which is what follows its overloads; but a property's first."""
    node: ast.AST | None = module
    for part in name.split("."):
        found = [each for each in body_of(node) if isinstance(each, (*FUNCTIONS, ast.ClassDef)) and each.name == part]
        node = (found[0] if is_property(found[0]) else found[-1]) if found else None
    return node


def decorators(node: ast.AST | None) -> str:
    return " ".join(map(ast.unparse, getattr(node, "decorator_list", ())))


def is_property(node: ast.AST | None) -> bool:
    return "property" in decorators(node)


def parameters(function: Function) -> list[tuple[ast.arg, ast.expr | None]]:
    """Each with its default. The positional ones come first."""
    args = function.args
    positional = [*args.posonlyargs, *args.args]
    defaults: list[ast.expr | None] = [None] * (len(positional) - len(args.defaults))
    return list(zip([*positional, *args.kwonlyargs], [*defaults, *args.defaults, *args.kw_defaults]))


class Hints:
    """Values of the types that one module's annotations name."""

    def __init__(self, module: ast.Module) -> None:
        self._module = module
        self._aliases = {name: getattr(each, "value", None) for each in body_of(module) for name in bound_by(each)}

    def calls(self, callee: str, function: Function, skip: int, depth: int = 0) -> list[str]:
        """Empty unless each parameter has a default or a hint that is understood."""
        required = [each for each, default in parameters(function)[skip:] if not default]
        labels = [f"{each.arg}=" * (each in function.args.kwonlyargs) for each in required]
        return _combined(callee, labels, [self.samples(each.annotation, depth) for each in required])

    def guesses(self, callee: str, function: Function, skip: int, likely: list[str]) -> list[str]:
        """Calls with a value of each common type, after the `likely` ones, for each parameter that has no hint."""
        required = [each for each, default in parameters(function)[skip:] if not default]
        labels = [f"{each.arg}=" * (each in function.args.kwonlyargs) for each in required]
        choices = [self.samples(each.annotation)[:1] or [*likely, *_GUESSES] for each in required]
        rows = (", ".join(map(str.__add__, labels, values)) for values in islice(product(*choices), 30))
        return [*_combined(callee, labels, choices), *(f"{callee}({row})" for row in rows)]

    def ancestors(self, name: str) -> list[str]:
        found = [name]
        for each in found:
            bases = map(ast.unparse, getattr(definition(self._module, each), "bases", ()))
            found += [base for base in bases if base not in found]
        return found

    def instances(self, name: str, depth: int = 0) -> list[str]:
        node = definition(self._module, name)
        if not isinstance(node, ast.ClassDef) or depth > 2:
            return []
        constructors = (definition(self._module, f"{each}.__init__") for each in self.ancestors(name))
        bases, constructor = " ".join(map(ast.unparse, node.bases)), next(filter(None, constructors), None)
        if isinstance(constructor, FUNCTIONS):
            return self.calls(name, constructor, 1, depth + 1)
        if "Enum" in bases:
            return [f"{name}.{ast.unparse(each.targets[0])}" for each in node.body if isinstance(each, ast.Assign)]
        fields = [each for each in node.body if isinstance(each, ast.AnnAssign) and not each.value]
        labels = [f"{ast.unparse(each.target)}=" for each in fields]
        return _combined(name, labels, [self.samples(each.annotation, depth + 1) for each in fields])

    def samples(self, hint: ast.expr | None, depth: int = 0) -> list[str]:
        if isinstance(hint, ast.Constant) and isinstance(hint.value, str):
            with suppress(SyntaxError):
                return self.samples(ast.parse(hint.value, mode="eval").body, depth)
        if isinstance(hint, ast.BinOp):
            return self.samples(hint.left, depth) + self.samples(hint.right, depth)
        if alias := self._aliases.get(getattr(hint, "id", "")):
            return self.samples(alias, depth + 1) if depth < 2 else []
        if not isinstance(hint, ast.Subscript):
            name = ast.unparse(hint).rpartition(".")[2] if hint else ""
            return SAMPLES.get(name) or self.instances(name, depth)
        outer = ast.unparse(hint.value).rpartition(".")[2].lower().removeprefix("mutable")
        inner = hint.slice.elts if isinstance(hint.slice, ast.Tuple) else [hint.slice]
        if outer == "literal":
            return [ast.unparse(each) for each in inner]
        parts = [self.samples(each, depth) for each in inner if ast.unparse(each) != "..."]
        if outer in ("optional", "union"):
            return [each for part in parts for each in part] + ["None"] * (outer == "optional")
        if not parts or not all(parts):
            return [form.format("") for names, form in _BRACKETS.items() if outer in names.split() and "[" in form]
        if outer in ("dict", "mapping"):
            return ["{" + ", ".join(f"{key}: {value}" for key, value in zip(*parts)) + "}"]
        if outer == "tuple":
            return [f"({', '.join(parts[0] * 2 if len(inner) > len(parts) else (part[0] for part in parts))},)"]
        return [form.format(", ".join(parts[0])) for names, form in _BRACKETS.items() if outer in names.split()]


def _combined(callee: str, labels: list[str], choices: list[list[str]]) -> list[str]:
    """Enough calls to use each choice once."""
    turns = range(min(max(map(len, choices), default=1), 6)) if all(choices) else ()
    words = ([label + each[turn % len(each)] for label, each in zip(labels, choices)] for turn in turns)
    return [f"{callee}({', '.join(each)})" for each in words]


def iterates_a_set(function: ast.AST | None) -> bool:
    """Whether its result may be in a set's order, which for numbers is the same in every run and yet never promised."""
    nodes = list(ast.walk(function)) if function else []

    def is_set(node: ast.expr, names: set[str]) -> bool:
        if isinstance(node, ast.BinOp):
            return is_set(node.left, names) or is_set(node.right, names)
        is_made = isinstance(node, ast.Call) and re.match(r"(frozen)?set\b", ast.unparse(node.func))
        return bool(is_made) or isinstance(node, (ast.Set, ast.SetComp)) or getattr(node, "id", None) in names

    names = {
        ast.unparse(each.targets[0]) for each in nodes if isinstance(each, ast.Assign) and is_set(each.value, set())
    }
    calls = [each for each in nodes if isinstance(each, ast.Call)]
    used = [each.iter for each in nodes if isinstance(each, (ast.For, ast.comprehension))]
    used += [
        each.args[0]
        for each in calls
        if each.args and re.search(r"^(list|tuple|iter)$|\.join$", ast.unparse(each.func))
    ]
    is_sorted = any(re.search(r"^sorted$|\.sort$", ast.unparse(each.func)) for each in calls)
    return not is_sorted and any(is_set(each, names) for each in used)
