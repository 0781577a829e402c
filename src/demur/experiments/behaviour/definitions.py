"""The functions, constants and imported names of a changed file, each with its code on both sides."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

from ast_grep_py import SgNode

from demur.core.pin import ChangedFile
from demur.repo.pin import Change
from demur.scans.syntax import MINIFIED, parse
from demur.stacks.common.syntax import grammar_of, syntax_of

_NO_SCOPE = ("module", "exports", "prototype")
_CONTROL = ("if_statement", "elif_clause", "while_statement", "for_statement", "for_in_statement")
_FALSE_ON_IMPORT = "TYPE_CHECKING|__main__"
_DECORATORS, _CONDITION = "a decorator of", "a condition or a loop outside the functions"
AT_LOAD = _DECORATORS, _CONDITION
"""How the names start that stand for code with no name of its own."""
_LITERALS = ("integer", "float", "number", "string", "regex")


@dataclass(eq=False)
class Definition:
    """A function, a constant or an imported name, with its nodes in the base and in the head."""

    path: str
    old_path: str
    name: str
    old: list[SgNode] = field(default_factory=list)
    new: list[SgNode] = field(default_factory=list)
    is_function: bool = False
    is_import: bool = False
    kin: frozenset[str] = frozenset()
    """For a member of a class, the classes whose members its objects may have too."""

    @cached_property
    def differs(self) -> bool:
        if [node.text() for node in self.old] == [node.text() for node in self.new]:
            return False
        return list(structure_of(self.old)) != list(structure_of(self.new))

    @cached_property
    def _words(self) -> set[str]:
        return {word for node in (*self.old, *self.new) for word in re.findall(r"[\w$]+", node.text())}

    @cached_property
    def literals(self) -> tuple[list[str], list[str]]:
        return list(_literals(self.old)), list(_literals(self.new))

    @cached_property
    def near_the_edit(self) -> str:
        """Each run of three lines that only one version has."""
        old, new = (_triples(side) if self.differs else {} for side in (self.old, self.new))
        return "\n".join(each for each in old | new if each not in old or each not in new)

    @property
    def owner(self) -> str:
        return self.name.rpartition(".")[0]

    def overrides(self, other: "Definition") -> bool:
        return bool(self.kin and other.kin) and called_as(self.name) == called_as(other.name)

    def _names_it_of_another_object(self, word: str) -> bool:
        pattern = rf"(?<!\bself)(?<!\bthis)(?<!\bcls)(?<!\bsuper)(?<!super\(\))\.{re.escape(word)}\b"
        return any(re.search(pattern, node.text()) for node in (*self.old, *self.new))

    def uses(self, other: "Definition") -> bool:
        if other is self or (word := called_as(other.name)) not in self._words:
            return False
        if self.kin and other.kin and other.owner not in self.kin and not self._names_it_of_another_object(word):
            return False
        is_method = other.is_function and other.name.endswith((f".{word}", f".#{word}"))
        pattern = rf"(?s)\.#?{re.escape(word)}$" if is_method else f"^#?{re.escape(word)}$"
        return any(node.find(regex=pattern) for node in (*self.old, *self.new))


def called_as(name: str) -> str:
    """The word by which other code uses a function. For a constructor or an operator, that is its class."""
    *scope, last = name.split(".")
    return scope[-1] if scope and (last == "constructor" or last.endswith("__")) else last.lstrip("#")


def definitions_in(change: Change, file: ChangedFile) -> list[Definition]:
    found: dict[str, Definition] = {}
    syntax = syntax_of(file.path)
    functions, imports = syntax.code.functions if syntax.code else (), syntax.tests.imports if syntax.tests else ()
    for is_old, blob in ((True, file.old_blob), (False, file.blob)):
        text = change.text(blob)
        for name, node in () if re.search(MINIFIED, text) else _named(parse(text, grammar_of(file.path)), file.path):
            each = found.setdefault(name, Definition(file.path, file.old_path or file.path, name))
            if node.kind() in imports:
                each.is_import = True
                node = node.field("module_name") or node.field("source") or node
            elif node.kind() in functions:
                each.is_function = True
            (each.old if is_old else each.new).append(node)
    for each in found.values():
        if each.is_function and each.is_import:  # it moved, and its file imports it from its new place
            each.old, each.new = ([n for n in side if n.kind() in functions] for side in (each.old, each.new))
    return list(found.values())


def _named(root: SgNode, path: str) -> Iterator[tuple[str, SgNode]]:
    """The outermost functions with their decorators, and outside them the imports, constants and calls on those."""
    code, tests = syntax_of(path).code, syntax_of(path).tests
    waiting: list[tuple[SgNode, tuple[str, ...]]] = [(root, ())]
    constants: set[str] = set()

    def holds_no_function(node: SgNode) -> bool:
        return not (code and node.find(any=[{"kind": each} for each in code.functions]))

    while waiting and code and tests:
        node, scope = waiting.pop()
        kind, target = node.kind(), next(filter(None, map(node.field, ("name", "left", "key", "property"))), None)
        names = kind in (*tests.definitions, *code.types) or kind.endswith(("field_definition", "enum_declaration"))
        if target and (names or (kind in code.functions and not scope)):
            scope += tuple(part for part in target.text().strip("'\"").split(".") if part not in _NO_SCOPE)
        name = ".".join(scope) or "default"
        marks = takewhile(lambda each: each.kind() in tests.marks, _before(node))
        if kind in code.types and tests.marks:  # with its keyword, so that both versions have something
            yield from ((f"{_DECORATORS} {name}", each) for each in (*marks, node.children()[0]))
        head = (node.field("condition") or node.field("right")) if kind in _CONTROL else None
        if head and not re.search(_FALSE_ON_IMPORT, head.text()):
            yield _CONDITION, head
        if kind in code.functions:
            yield from ((name, each) for each in (*marks, node))
        elif kind in tests.imports and "import" in kind:
            source = node.field("module_name") or node.field("source")
            words = re.findall(r"[\w$]+", node.text().replace(source.text() if source else "", "", 1))
            yield from ((word, node) for word in dict.fromkeys(words) if word not in ("from", "import", "as", "type"))
        elif (kind in tests.bindings or _gives_a_value(node, names, scope)) and holds_no_function(node):
            constants.add(name)
            yield name, node
        elif kind.startswith("call") and (owner := ".".join([*scope, node.text().partition(".")[0]])) in constants:
            yield owner, node
            waiting += ((child, scope) for child in reversed(node.children()) if child.is_named())
        elif kind.startswith("call") and not scope and _is_a_statement(node) and holds_no_function(node):
            yield f"{node.text().partition('(')[0]}()", node
        else:
            waiting += ((child, scope) for child in reversed(node.children()) if child.is_named())


def _before(node: SgNode) -> Iterator[SgNode]:
    while other := node.prev():
        yield (node := other)


def _is_a_statement(call: SgNode) -> bool:
    """Python's calls stand in other places outside a function too, such as a decorator."""
    parent = call.parent()
    return call.kind() == "call_expression" or bool(parent and parent.kind() == "expression_statement")


def _gives_a_value(node: SgNode, has_name: bool, scope: tuple[str, ...]) -> bool:
    """As a property, a field or an enum does. To export a name, or an object of them, is not to give one."""
    value = node.field("body") if node.kind() == "enum_declaration" else node.field("value") or node.field("right")
    if not value or not (has_name or node.kind() == "export_statement"):
        return False
    return value.kind() != "identifier" and (bool(scope) or value.kind() != "object")


def with_moves(definitions: list[Definition]) -> list[Definition]:
    """A function that left one file and came to another is one function. One that was only renamed is dropped."""
    added = {each.name: each for each in definitions if each.is_function and not each.old}
    bodies = {_body(each.new) for each in added.values()} - {""}
    dropped = set()
    for gone in (each for each in definitions if each.is_function and each.old and not each.new):
        if twin := added.pop(gone.name, None):
            gone.path, gone.new = twin.path, twin.new
            dropped.add(twin)
        elif _body(gone.old) in bodies:
            dropped.add(gone)
    return [each for each in definitions if each not in dropped]


def _body(nodes: list[SgNode]) -> str:
    return " ".join(structure_of(filter(None, (node.field(part) for node in nodes for part in ("parameters", "body")))))


def structure_of(nodes: Iterable[SgNode]) -> Iterator[str]:
    """The syntax tree without comments, docstrings and what a formatter changes."""
    waiting = list(nodes)
    while waiting:
        node = waiting.pop()
        if not (children := node.children()) or node.kind().endswith("content"):
            yield node.text() if node.kind().endswith(("content", "fragment")) else node.text().replace("'", '"')
        elif node.kind() == "parenthesized_expression":
            waiting += children[1:-1]
        else:
            kept = [child for child in children if not _is_inert(child)]
            yield f"{node.kind()}/{len(kept)}"
            waiting += kept


def _is_inert(node: SgNode) -> bool:
    is_docstring = node.kind() == "expression_statement" and [each.kind() for each in node.children()] == ["string"]
    return is_docstring or node.kind() in ("comment", ",", ";")


def _literals(nodes: list[SgNode]) -> Iterator[str]:
    waiting = list(nodes)
    for node in waiting:
        if node.kind() in _LITERALS and node.is_named():
            yield node.text()
        waiting += (child for child in node.children() if not _is_inert(child))


def _triples(nodes: list[SgNode]) -> dict[str, None]:
    lines = [line.strip() for node in nodes for line in node.text().split("\n")]
    return dict.fromkeys("\n".join(lines[at : at + 3]) for at in range(len(lines)))
