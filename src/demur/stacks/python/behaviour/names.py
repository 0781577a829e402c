"""The names that programs may use, each with its definition: an import, or a test's own function or class."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property

from .examples import SAMPLE_IMPORTS, body_of, bound_by, definition, parsed
from .literal import Unwritable, free_names
from .observe import HELPERS
from .project import ROOT, is_test, module_of

_LONGEST = 2500
_TEST_TOOLS = r"(from|import) (_?pytest|unittest|mock|hypothesis|pretend|freezegun|nose)\b"
_PLAIN_IMPORT, _SUBMODULE = r"import [\w.]+(, [\w.]+)*", r"^(from \w+)[\w.]*"
_NO_VALUES = ("open", "input", "globals", "locals", "__file__", "__name__")
_LOOSE = (ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Lambda, ast.UnaryOp)
_OPERATIONS = (*_LOOSE, ast.Attribute, ast.Subscript, ast.Starred)


class Source:
    """A test file, or a module whose docstrings have examples."""

    def __init__(self, path: str) -> None:
        self.path, self.tree, self.is_test = path, parsed(ROOT / path), is_test(str(ROOT / path))

    @cached_property
    def defined(self) -> dict[str, ast.stmt]:
        """A module's examples are read as a user's code, which has none of its definitions."""
        return {name: each for each in body_of(self.tree) for name in bound_by(each)} if self.is_test else {}

    def with_fixture(self, name: str) -> Source:
        above = [
            str((each / "conftest.py").relative_to(ROOT))
            for each in (ROOT / self.path).parents
            if each.is_relative_to(ROOT)
        ]
        return next((each for each in (self, *map(source_at, above)) if name in each.defined), self)

    def importing(self, node: ast.stmt, name: str) -> str:
        """The part of an import that gives the name, with its module in full."""
        alias = next(alias for alias, each in zip(getattr(node, "names", ()), bound_by(node)) if each in (name, "*"))
        if not isinstance(node, ast.ImportFrom):
            plain = (it for each in (node, *self.tree.body) if isinstance(each, ast.Import) for it in each.names)
            parts = [each.name for each in plain if not each.asname and each.name.partition(".")[0] == name]
            return f"import {ast.unparse(alias) if alias.asname else ', '.join(dict.fromkeys(parts))}"
        package = module_of(self.path)[0].split(".")[: -node.level] if node.level else []
        module = ".".join([*package, *filter(None, [node.module])])
        return f"from {module} import {name if alias.name == '*' else ast.unparse(alias)}"


source_at = cache(Source)


class Names:
    def __init__(self) -> None:
        self.statements = {**HELPERS, **SAMPLE_IMPORTS}
        self._known: dict[tuple[Source, str], str | None] = {}

    def of(self, source: Source, name: str) -> str:
        """The expression that stands for a name from a file's top level."""
        if (source, name) not in self._known:
            self._known[source, name] = None  # which also ends a definition that uses itself
            with suppress(Unwritable):
                self._known[source, name] = self._global(source, name)
        if not (text := self._known[source, name]):
            raise Unwritable
        return text

    def local(self, source: Source, node: ast.stmt, value: Callable[[str], str]) -> dict[str, str | None]:
        """The same for the names that an import or a definition within a test makes."""
        found: dict[str, str | None] = dict.fromkeys(bound_by(node))
        for name in found:
            with suppress(Unwritable):
                found[name] = self._defined(source, node, name, value)
        return found

    def _global(self, source: Source, name: str) -> str:
        if node := source.defined.get(name):
            return self._defined(source, node, name, lambda each: self.of(source, each))
        if name in _NO_VALUES or name.startswith(("self.", "__obj")):
            return name if name.startswith("__obj") else ""
        if hasattr(builtins, name):
            return name
        if everything := source.defined.get("*"):
            return self._added(name, source.importing(everything, name))
        if source.is_test:
            return name * (name in self.statements)
        module = module_of(source.path)[0]
        is_package = name == module.partition(".")[0] and not definition(source.tree, name)
        return self._added(name, f"import {name}" if is_package else f"from {module} import {name}")

    def _defined(self, source: Source, node: ast.stmt, name: str, value: Callable[[str], str]) -> str:
        if isinstance(node, (ast.Assign, ast.AnnAssign)):
            return substituted(node.value, value) if node.value else ""
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            return self._added(name, source.importing(node, name))
        public = name.lstrip("_") or name  # so that it is not taken for one of the project's private names
        return self._added(public, _renamed(substituted(node, value), name, public) + "\n")

    def _added(self, name: str, statement: str) -> str:
        """Under another name if its own is taken. A package's modules are assumed to mean one thing by a name."""
        if re.match(_TEST_TOOLS, statement) or statement.startswith("from  "):
            raise Unwritable
        for other in (name, *(f"{name}_{number}" for number in range(2, 100))):
            text = _renamed(statement, name, other)
            known = self.statements.setdefault(other, text)
            if re.fullmatch(_PLAIN_IMPORT, known) and re.fullmatch(_PLAIN_IMPORT, text):
                self.statements[other] = "import " + ", ".join(
                    dict.fromkeys(re.findall(r" ([\w.]+)", f"{known},{text}"))
                )
                return other
            if re.sub(_SUBMODULE, r"\1", known) == re.sub(_SUBMODULE, r"\1", text):
                return other
        raise Unwritable


def _renamed(statement: str, name: str, other: str) -> str:
    if name == other:
        return statement
    if re.fullmatch(_PLAIN_IMPORT, statement):
        return f"import {name} as {other}"
    if statement.startswith(("from ", "import ")):
        return f"{statement.partition(' as ')[0]} as {other}"
    return re.sub(rf"(?<![\w.'\"]){name}\b", other, statement)


def substituted(node: ast.AST, value: Callable[[str], str]) -> str:
    """Its source, with each name from outside replaced by the expression that it stands for."""
    free, changed = free_names(node), list[tuple[ast.Name, str]]()
    try:
        for parent in ast.walk(ast.Expr(node) if isinstance(node, ast.expr) else node):
            for child in ast.iter_child_nodes(parent):
                if isinstance(child, ast.Name) and child.id in free - {"self"}:
                    text = value(child.id)
                    is_operand = isinstance(parent, _OPERATIONS) or child is getattr(parent, "func", None)
                    changed.append((child, child.id))
                    child.id = f"({text})" if is_operand and _is_loose(text) else text
        text = ast.unparse(node)
    finally:
        for child, name in changed:
            child.id = name
    if "self" in free:
        text = re.sub(r"\bself\b(\.\w+)?", lambda it: value(it[0]), text)
    if len(text) > _LONGEST or (isinstance(node, ast.expr) and re.search(r"\n|\b(await|yield) ", text)):
        raise Unwritable
    return text


@cache
def _is_loose(text: str) -> bool:
    return text[0].isdigit() or isinstance(ast.parse(text, mode="eval").body, _LOOSE)
