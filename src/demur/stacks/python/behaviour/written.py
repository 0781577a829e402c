"""Turn a test or a docstring's examples into programs, without running it.

Each expression that it looks at becomes one. Variables, parameters and fixtures are replaced by their values, but an
object on which the test takes steps keeps a variable and those steps.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from .examples import FUNCTIONS, Function, decorators
from .literal import Unwritable
from .names import Names, Source, substituted

_MOST_ROWS, _MOST_STEPS, _MOST_TURNS, _DEEPEST = 40, 14, 3, 3
_VARIABLE = r"\b__obj\d+\b"
_CHECK = r"(?i)\b(assert\w*|raises|warns|deprecated_call|print|eq_|ok_)$"


class Reader:
    def __init__(self, source: Source, names: Names, owner: ast.ClassDef | None = None) -> None:
        self._source, self._names, self._owner = source, names, owner
        self._values: dict[str, str | None] = {}
        """The expression that each variable stands for, or None if it has none."""
        self._steps: list[str] = []
        self._stepped: set[str] = set()
        self._depth = 0

    def test(self, test: Function) -> Iterator[str]:
        """Once for each row of its parameters."""
        tables = [self._rows(each) for each in (*test.decorator_list, *getattr(self._owner, "decorator_list", ()))]
        tables = [each for each in tables if each]
        set_up = [each for each in self._members() if isinstance(each, (ast.Assign, ast.AnnAssign))]
        methods = [each for each in self._members() if re.match("(?i)setup", getattr(each, "name", ""))]
        for turn in range(max(map(len, tables), default=1)):
            self._values, self._steps = {}, []
            yield from self.block(set_up)
            self._values = {f"self.{name}": value for name, value in self._values.items()}
            for name, node in (pair for table in tables for pair in table[turn % len(table)]):
                self._values[name] = self._text(node)
            for function in (*methods, test):
                yield from self._called(function)

    def block(self, statements: Sequence[ast.stmt]) -> Iterator[str]:
        for node in (each for statement in statements for each in _statements_in(statement)):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                self._stepped.add(_root(node.value.func))
            targets = getattr(node, "targets", ())
            self._stepped.update(_root(each) for each in targets if not isinstance(each, ast.Name))
        for node in reversed(statements):  # a step on a part is a step on the whole
            if isinstance(node, ast.Assign) and _root(node.targets[0]) in self._stepped:
                self._stepped.add(_root(node.value))
        for statement in statements:
            yield from self._statement(statement)

    def _members(self) -> list[ast.stmt]:
        """Those of the test's class, after those of its bases."""
        bases = [self._source.defined.get(ast.unparse(each)) for each in getattr(self._owner, "bases", ())]
        return [member for each in (*bases, self._owner) if isinstance(each, ast.ClassDef) for member in each.body]

    def _function(self, name: str) -> Function | None:
        own = (each for each in reversed(self._members()) if f"self.{getattr(each, 'name', '')}" == name)
        found = next(own, self._source.defined.get(name))
        return found if isinstance(found, FUNCTIONS) and self._depth < _DEEPEST else None

    def _called(self, function: ast.stmt) -> Iterator[str]:
        """A parameter that has no value yet is a fixture."""
        assert isinstance(function, FUNCTIONS)
        self._depth += 1
        for name in (each.arg for each in function.args.args if each.arg not in (*self._values, "self")):
            outer, self._values["return"] = self._source, None
            self._source = self._source.with_fixture(name)
            fixture = self._function(f"self.{name}") or self._function(name)
            if fixture and "fixture" in decorators(fixture):
                yield from self._called(fixture)
            self._source = outer
            yield from self._assigned(name, self._values["return"])
        yield from self.block(function.body)
        self._depth -= 1

    def _statement(self, node: ast.stmt) -> Iterator[str]:
        value = getattr(node, "value", None)
        if isinstance(node, (ast.Return, ast.Expr)) and (isinstance(node, ast.Return) or isinstance(value, ast.Yield)):
            self._values["return"] = self._text(value.value if isinstance(value, ast.Yield) else value)
        elif isinstance(node, (ast.Assign, ast.AnnAssign)) and value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                yield from self._bound(target, value)
        elif isinstance(node, ast.AugAssign):
            yield from self._bound(
                node.target, ast.BinOp(ast.parse(ast.unparse(node.target), mode="eval").body, node.op, node.value)
            )
        elif isinstance(node, ast.Delete) and isinstance(item := node.targets[0], ast.Subscript):
            yield from self._step("{}.__delitem__({})", item.value, item.slice)
        elif isinstance(node, ast.Expr):
            yield from self._expression(node.value)
        elif isinstance(node, ast.Assert):
            yield from self._looked_at(node.test)
        elif isinstance(node, (ast.Import, ast.ImportFrom, ast.ClassDef, *FUNCTIONS)):
            self._values.update(self._names.local(self._source, node, self._value))
        elif isinstance(node, ast.For):
            first = ast.parse(f"next(iter({ast.unparse(node.iter)}))", mode="eval").body
            for item in _spread(self._items(node.iter), _MOST_ROWS // 4) or [first]:
                yield from self._bound(node.target, item)
                yield from self.block(node.body)
        else:
            steps = len(self._steps)
            yield from self.block([*getattr(node, "body", ()), *getattr(node, "orelse", ())])
            if any("raises" in ast.unparse(each).lower() for each in getattr(node, "items", ())):
                del self._steps[steps:]

    def _expression(self, node: ast.expr) -> Iterator[str]:
        if not isinstance(node, ast.Call):
            yield from self._looked_at(node)
        elif (helper := self._function(callee := ast.unparse(node.func))) and not helper.args.vararg:
            names = [each.arg for each in helper.args.args if each.arg != "self"]
            given = [*zip(reversed(names), reversed(helper.args.defaults)), *zip(names, node.args)]
            given += [(each.arg or "", each.value) for each in node.keywords]
            outer, self._values = self._values, self._values | {name: self._text(each) for name, each in given}
            yield from self._called(helper)
            self._values = outer
        elif not re.search(_CHECK, callee):
            yield from self._step("{}", node)
        elif re.search("(?i)raises$", callee) and len(node.args) > 1 and not isinstance(node.args[1], ast.Lambda):
            yield from self._looked_at(ast.Call(node.args[1], node.args[2:], node.keywords))
        else:
            for argument in node.args:
                yield from self._looked_at(argument.body if isinstance(argument, ast.Lambda) else argument)

    def _bound(self, target: ast.expr, value: ast.expr) -> Iterator[str]:
        if isinstance(target, (ast.Tuple, ast.List)):
            whole, items = ast.unparse(value), self._items(value)
            for at, each in enumerate(target.elts):
                item = (
                    items[at] if len(items) == len(target.elts) else ast.parse(f"list({whole})[{at}]", mode="eval").body
                )
                yield from self._bound(each, item)
        elif (name := ast.unparse(target)) == _root(target):
            yield from self._assigned(name, self._text(value))
        elif isinstance(target, ast.Subscript):
            yield from self._step("{}.__setitem__({}, {})", target.value, target.slice, value)
        elif isinstance(target, ast.Attribute):
            yield from self._step(f"setattr({{}}, {target.attr!r}, {{}})", target.value, value)

    def _assigned(self, name: str, text: str | None) -> Iterator[str]:
        self._values[name] = text
        yield from self._program(text)
        if text and name in self._stepped and not re.fullmatch(r"[\w.]+", text):
            self._values[name] = variable = f"__obj{len(self._steps)}"
            self._steps.append(f"{variable} = {text}")

    def _step(self, form: str, *nodes: ast.expr) -> Iterator[str]:
        if all(texts := [self._text(each) for each in nodes]):
            yield from self._program(text := form.format(*texts))
            self._steps.append(text)

    def _looked_at(self, node: ast.expr) -> Iterator[str]:
        if isinstance(node, ast.Compare):
            parts = [node.left, *node.comparators]
            for part in parts:
                yield from self._looked_at(part)
            is_plain = isinstance(node.ops[0], (ast.Eq, ast.Is, ast.IsNot))
            if not is_plain or all(re.match(r"[\w.]+\(", self._text(part) or "") for part in parts):
                yield from self._program(self._text(node))
        elif isinstance(node, (ast.BoolOp, ast.UnaryOp)):
            for part in node.values if isinstance(node, ast.BoolOp) else [node.operand]:
                yield from self._looked_at(part)
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in (
            "isinstance",
            "type",
            "repr",
            "hash",
            "id",
        ):
            yield from self._looked_at(node.args[0])
        elif isinstance(node, ast.Call) and re.fullmatch(r"len\([\w.]+\(.*\)\)", text := self._text(node) or ""):
            yield from self._program(text[len("len(") : -1])
        else:
            yield from self._program(self._text(node))

    def _program(self, text: str | None) -> Iterator[str]:
        """After the steps that its objects have taken."""
        if not text or not re.search(r"\w\(|__obj", text) or re.fullmatch(_VARIABLE, text):
            return
        variables = set(re.findall(_VARIABLE, text))
        uses = [(step, re.findall(_VARIABLE, step)) for step in self._steps] if variables else []
        for _, used in (*reversed(uses), *uses):
            variables.update(() if variables.isdisjoint(used) else used)
        steps = [*(step for step, used in uses if not variables.isdisjoint(used)), text]
        if len(steps) <= _MOST_STEPS:
            order = list(dict.fromkeys(re.findall(_VARIABLE, program := "; ".join(steps))))
            yield re.sub(_VARIABLE, lambda it: f"obj{order.index(it[0]) or ''}", program)

    def _rows(self, mark: ast.expr) -> list[list[tuple[str, ast.expr]]]:
        if not isinstance(mark, ast.Call) or len(mark.args) < 2 or "parametrize" not in ast.unparse(mark.func):
            return []
        names, rows = re.findall(r"\w+", ast.unparse(mark.args[0])), []
        for row in _spread(self._items(mark.args[1]), _MOST_ROWS):
            is_marked = isinstance(row, ast.Call) and ast.unparse(row.func).endswith("param")
            values = getattr(row, "args", []) if is_marked else self._items(row) if len(names) > 1 else [row]
            rows.append(list(zip(names, values)))
        return rows

    def _items(self, node: ast.expr) -> list[ast.expr]:
        """Empty unless the source spells them out."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return self._items(node.left) + self._items(node.right)
        if isinstance(node, (ast.Name, ast.Attribute)):
            text, defined = self._values.get(name := ast.unparse(node)), self._source.defined.get(name)
            value = ast.parse(text, mode="eval").body if text else getattr(defined, "value", None)
            return self._items(value) if value and not isinstance(value, (ast.Name, ast.Attribute)) else []
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "zip":
            return [ast.Tuple(list(each)) for each in zip(*map(self._items, node.args))]
        if count := re.fullmatch(r"range\((\d+)\)", ast.unparse(node)):
            return [ast.Constant(each) for each in range(min(int(count[1]), _MOST_TURNS))]
        return list(getattr(node, "elts", ()))

    def _value(self, name: str) -> str:
        if name not in self._values:
            return self._names.of(self._source, name)
        if not (text := self._values[name]):
            raise Unwritable
        return text

    def _text(self, node: ast.expr | None) -> str | None:
        with suppress(Unwritable, ValueError):  # before Python 3.12, an f-string cannot hold every expression
            return substituted(node, self._value) if node else None
        return None


def _statements_in(statement: ast.stmt) -> Iterator[ast.stmt]:
    yield statement
    for inner in getattr(statement, "body", ()):
        yield from _statements_in(inner)


def _root(node: ast.expr) -> str:
    """The variable with which an expression starts. An attribute of the test's own object counts as one."""
    found = re.match(r"(self\.)?\w+", ast.unparse(node))
    return found[0] if found else ""


def _spread(items: list[ast.expr], most: int) -> list[ast.expr]:
    return items[:: len(items) // most + 1]
