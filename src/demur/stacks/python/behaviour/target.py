"""A function of the job, with its definitions in both versions and the calls that they allow."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cached_property
from keyword import iskeyword
from typing import Any, NamedTuple

from . import examples
from .examples import FUNCTIONS, Hints, body_of, definition, parameters, parsed
from .forms import Forms
from .programs import assigns, statements_of
from .project import FOLDER, ROOT, STARTS

_COPYING = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs__", "__deepcopy__")
_OPERATOR = r"__(eq|ne|[lg][et]|i?(add|sub|and|or|xor))__"  # which takes another object of its class
_MAKING = ("__init__", "__post_init__", "__setstate__")
_VARIABLE, _MOST_VARIABLES = r"(?<![\w.'])[a-z_]\w*(?:\.\w+\b(?!\())?\b(?![('])", 6
_CHANGES_ITSELF = r"(?m)^ *(del |super\(|self[.[].*( \S?= |\)$))|\.(pop\w*|__\w+item__)\("


class Aim(NamedTuple):
    side: int
    """0 for the old code, and 1 for the new."""
    way: dict[int, tuple[str, ...]]
    """Its line, and then those that have to run before it, the nearest first. Each has the variables that it uses."""
    text: str


class Target:
    def __init__(self, given: dict[str, Any]) -> None:
        self.given, self.name, self.path = given, str(given["name"]), str(given["path"])
        self.owner, _, self.own_name = self.name.rpartition(".")
        self.top = self.name.partition(".")[0]
        self.module, self._old_module = parsed(ROOT / self.path), parsed(FOLDER / "old" / given["old_path"])
        self.new, self.old = definition(self.module, self.name), definition(self._old_module, self.name)
        self.hints = Hints(self.module)
        self.classes: list[str] = [*given["classes"], self.owner]
        """Those that the edit belongs to."""
        self.called_as = self.owner.rpartition(".")[2] if self.own_name == "__init__" else self.own_name
        self.result: dict[str, Any] = {"path": self.path, "name": self.name}

    @cached_property
    def has_other_parameters(self) -> bool:
        """Whether a call that is right for one version could be wrong for the other."""
        if not isinstance(self.old, FUNCTIONS) or not isinstance(self.new, FUNCTIONS):
            return False
        old, new = ([(each.arg, not default) for each, default in parameters(side)] for side in (self.old, self.new))
        positional = zip(old[: len(self.old.args.posonlyargs) + len(self.old.args.args)], new)
        is_moved = any(a != b and a in dict(new) and (needed or b in dict(old)) for (a, needed), (b, _) in positional)
        return is_moved or sum(dict(old).values()) != sum(dict(new).values())

    @cached_property
    def aims(self) -> list[Aim]:
        """Its statements that only one version has."""
        sides = [
            list(_statements(side, function, STARTS.get(path, 0), {}))
            for side, (function, path) in enumerate([(self.old, self.given["old_path"]), (self.new, self.path)])
        ]
        old, new = ([each.text for each in side] for side in sides)
        blocks, found = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks(), list[Aim]()
        for side, statements in enumerate(sides):
            same = {at for block in blocks for at in range(block[side], block[side] + block.size)}
            found += (each for at, each in enumerate(statements) if at not in same)
        return found

    @cached_property
    def has_state(self) -> bool:
        """Whether a method of its class seems to change the object."""
        methods = (each for each in body_of(definition(self.module, self.owner)) if isinstance(each, FUNCTIONS))
        return any(re.search(_CHANGES_ITSELF, ast.unparse(each)) for each in methods if each.name not in _MAKING)

    @cached_property
    def attributes_by_name(self) -> list[str]:
        """Its class's public methods, if the edit looks up an attribute by a name that may be data."""
        looks_up = any(re.search(r"\b(get|has|set)attr\(self, \w", each.text) for each in self.aims)
        methods = (each for each in body_of(definition(self.module, self.owner)) if isinstance(each, FUNCTIONS))
        return [each.name for each in methods if looks_up and each.name[0] != "_"]

    def from_hints(self, receivers: list[str], is_guessing: bool = False) -> list[str]:
        """`receivers` are programs that make an object of its class."""
        function = self.new or (self.old if self.owner else None)  # a method that is gone may be inherited
        if not isinstance(function, FUNCTIONS):
            return []
        marks = examples.decorators(function)
        if not self.owner or re.search("(class|static)method", marks):
            skip = "classmethod" in marks
            return (
                self.hints.guesses(self.name, function, skip, [])
                if is_guessing
                else self.hints.calls(self.name, function, skip)
            )
        receivers = receivers[:8] or [f"obj = {each}" for each in self.hints.instances(self.owner)]
        if self.own_name in ("__init__", "__post_init__"):
            return receivers
        calls = self._steps_to(function)
        if re.fullmatch(_OPERATOR, self.own_name) and not is_guessing:
            twins = [statements_of(each)[0].removeprefix("obj = ") for each in receivers[:3]]
            calls += (f"obj.{self.own_name}({each})" for each in twins)
        if is_guessing and receivers:
            twin = [statements_of(receivers[-1])[0].removeprefix("obj = ")] * self.own_name.endswith("__")
            calls = self.hints.guesses(f"obj.{self.own_name}", function, 1, twin)
        return [f"{receiver}; {call}" for call in calls for receiver in receivers]

    def _steps_to(self, method: examples.Function) -> list[str]:
        if method.name in _COPYING:
            return ["deepcopy(obj)"]
        return (
            [f"obj.{method.name}"]
            if examples.is_property(method)
            else self.hints.calls(f"obj.{method.name}", method, 1)
        )

    def steps(self, receivers: list[str]) -> list[str]:
        """Its object can take the steps that tests make, and those that hints allow for methods of both versions."""
        steps = [step for each in receivers for step in statements_of(each) if not assigns(step)]
        for method in getattr(definition(self.module, self.owner), "body", ()):
            old = definition(self._old_module, f"{self.owner}.{getattr(method, 'name', '')}")
            if isinstance(method, FUNCTIONS) and isinstance(old, FUNCTIONS) and method.name[0] != "_":
                is_same = [each.arg for each, _ in parameters(old)] == [each.arg for each, _ in parameters(method)]
                steps += self._steps_to(method) * is_same
        return steps

    def forms(self) -> Iterator[Forms]:
        """Those of its own call, and of its object's constructor."""
        for name, callee in {f"{self.owner}.__init__": self.owner, self.name: self.called_as}.items():
            old, new = definition(self._old_module, name), definition(self.module, name)
            if isinstance(new, FUNCTIONS) and isinstance(old, FUNCTIONS):
                yield Forms(callee, old, new, self.hints)


def _statements(side: int, node: ast.AST | None, start: int, before: dict[int, tuple[str, ...]]) -> Iterator[Aim]:
    """Those that run, each by its first line, in order."""
    for _, block in ast.iter_fields(node) if node else ():
        way = before
        for each in block if isinstance(block, list) else ():
            if isinstance(each, ast.stmt) and not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)):
                text = ast.unparse(each).partition("\n")[0]
                names = (name for name in re.findall(_VARIABLE, text) if not iskeyword(name))
                way = {start + each.lineno: tuple(dict.fromkeys(names))[:_MOST_VARIABLES], **way}
                yield Aim(side, way, text)
            if isinstance(each, ast.stmt) or hasattr(each, "body"):  # a handler or a case is no statement
                yield from _statements(side, each, start, way)
