"""Find the functions that a change edits, and those that call them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ast_grep_py import SgNode

from demur.core.pin import ChangedFile
from demur.core.record import Record
from demur.experiments.behaviour.classes import kin_of
from demur.experiments.behaviour.dictionary import Dictionary, dictionary_of
from demur.experiments.coverage.statements import Statement, statements_of
from demur.repo.diff import diff_lines
from demur.repo.pin import Change
from demur.scans.syntax import MINIFIED, lines_of, parse
from demur.stacks.common.syntax import grammar_of, syntax_of

_NO_SCOPE = ("module", "exports", "prototype")
_LITERALS = ("integer", "float", "number", "string", "regex")


class Function(Record, frozen=True):
    """A function of the base, as a driver is told of it."""

    path: str
    old_path: str
    name: str
    """Dotted by its class or object."""
    lines: tuple[int, int] | None
    """None if the head's file no longer defines it."""
    old_lines: tuple[int, int]
    changed: bool
    """Its code differs, or a constant or an import that it names. If not, it is only a caller."""
    reaches: tuple[str, ...]
    """The changed, new or removed functions that it calls, directly or not."""
    dictionary: Dictionary
    """From both versions of it, of what it reaches, and of the constants that they use."""
    classes: tuple[str, ...]
    """Those that own the changed constants which it uses."""


class Watched(Record, frozen=True):
    """A statement of an edited function. A driver says whether a compared call ran it."""

    path: str
    function: str
    lines: tuple[int, int]
    column: int
    changed: bool
    is_old: bool
    """It is the base's. Of those, only the changed ones are watched."""
    is_bare: bool
    """It is the body of a branch or a loop, with no block around it."""


class Edited(NamedTuple):
    functions: list[Function]
    """The changed ones, and then their callers, nearest first."""
    values: list[tuple[str, str]]
    """The path and name of each changed constant that no function in the changed files uses."""
    statements: list[Watched]


@dataclass(eq=False)
class _Definition:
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
        return list(_structure(self.old)) != list(_structure(self.new))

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

    def overrides(self, other: "_Definition") -> bool:
        return bool(self.kin and other.kin) and called_as(self.name) == called_as(other.name)

    def _names_it_of_another_object(self, word: str) -> bool:
        pattern = rf"(?<!\bself)(?<!\bthis)(?<!\bcls)(?<!\bsuper)(?<!super\(\))\.{re.escape(word)}\b"
        return any(re.search(pattern, node.text()) for node in (*self.old, *self.new))

    def uses(self, other: "_Definition") -> bool:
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


def edited_in(change: Change, files: Sequence[ChangedFile]) -> Edited:
    everything = _with_moves([each for file in files for each in _definitions(change, file)])
    kin = kin_of(change.text(blob) for file in files for blob in (file.old_blob, file.blob))
    for each in everything:
        each.kin = kin.get(each.owner, frozenset())
    functions = [each for each in everything if each.is_function]
    constants = [each for each in everything if not each.is_function]
    edited_values = [each for each in constants if each.old and each.new and each.differs] + _side_effects(constants)

    def uses_value(user: _Definition, value: _Definition) -> bool:
        return (user.path == value.path or not value.is_import) and user.uses(value)

    def made_from(value: _Definition) -> list[_Definition]:
        found = [value]
        for part in found:
            others = (each for each in constants if not (each.is_import or each.overrides(part) or each in found))
            found += [each for each in others if uses_value(each, part)]
        return found

    derived = {value: made_from(value) for value in edited_values}
    values = [each for found in derived.values() for each in found]
    changed = [each for each in functions if each.differs or any(uses_value(each, value) for value in values)]
    changed.sort(key=lambda each: not each.differs)  # there may be time for only some
    reaches: dict[_Definition, dict[_Definition, None]] = {each: {} for each in changed}
    queue = [(each, each) for each in changed]
    for callee, origin in queue:
        for caller in functions:
            if caller is not origin and origin not in reaches.get(caller, ()) and caller.uses(callee):
                reaches.setdefault(caller, {})[origin] = None
                queue.append((caller, origin))

    def described(each: _Definition) -> Function:
        code = [each, *reaches[each]]
        code += [value for value in constants if not value.is_import and any(user.uses(value) for user in code)]
        code += [value for value, found in derived.items() if value not in code and not set(found).isdisjoint(code)]
        old, new = ([text for part in code for text in part.literals[side]] for side in (0, 1))
        words = dictionary_of(old, new, "\n".join(part.near_the_edit for part in code))
        lines, reached = _span(each.new) if each.new else None, tuple(other.name for other in reaches[each])
        classes = tuple(dict.fromkeys(value.owner for value in values if value.kin and value in code))
        return Function(
            each.path, each.old_path, each.name, lines, _span(each.old), each in changed, reached, words, classes
        )

    in_use = {callee for caller, callees in reaches.items() if caller.old for callee in (caller, *callees)}
    edited = [each for each in changed if each.differs and each in in_use]
    used = {value for value, found in derived.items() if any(each.uses(it) for each in changed for it in found)}
    unused = (value for value in edited_values if not value.is_import and value not in used)
    return Edited(
        [described(each) for each in reaches if each.old],
        [(value.path, value.name) for value in unused if not value.name.endswith("__")],
        [
            statement
            for file in files
            for is_old in (False, True)
            for statement in _watched(change, file, edited, is_old)
        ],
    )


def _side_effects(constants: list[_Definition]) -> list[_Definition]:
    """The statements that act on something else as their file loads, and that the change adds or removes."""
    imported = {(each.path, each.name) for each in constants if each.is_import}

    def acts(each: _Definition) -> bool:
        owner, dot, _ = each.name.partition(".")
        return bool(re.search(r"[(\[]", each.name) or (dot and (each.path, owner) in imported))

    found = {each: tuple(_structure(each.old or each.new)) for each in constants if acts(each)}
    removed, added = ({code for each, code in found.items() if not getattr(each, side)} for side in ("new", "old"))
    return [each for each, code in found.items() if code in removed ^ added and not (each.old and each.new)]


def _watched(change: Change, file: ChangedFile, functions: list[_Definition], is_old: bool) -> Iterator[Watched]:
    """A statement that starts on a function's first line is left out, since it may be the definition itself."""
    path, blob, sign = (file.old_path or file.path, file.old_blob, "-") if is_old else (file.path, file.blob, "+")
    own = (each for each in functions if (each.old_path if is_old else each.path) == path)
    nodes = [(each.name, node) for each in own for node in (each.old if is_old else each.new)]
    bodies = {line: name for name, node in nodes for line in lines_of(node)[1:]}
    hunks = diff_lines(change.diffs.get(file.path, ""))
    edited = {line.old if is_old else line.new for line in hunks if line.sign == sign}
    found = [(each, False) for each in statements_of(path, change.text(blob))] if bodies else []
    found += ((each, True) for _, node in nodes for each in _bare_statements(node))
    for each, is_bare in sorted(found, key=lambda pair: (pair[0].lines.start, pair[0].column)):
        is_changed = not each.code.isdisjoint(edited)
        if (name := bodies.get(each.lines.start)) and (is_changed or not is_old):
            yield Watched(path, name, (each.lines[0], each.lines[-1]), each.column, is_changed, is_old, is_bare)


def _bare_statements(function: SgNode) -> Iterator[Statement]:
    """As in `if (rare) return 0`, where it says little that the line ran."""
    for node in function.find_all(regex=r"^(if|else|for|while)\b"):
        body = node.field("consequence") or (node.named_children() or [node])[-1]
        is_a_branch = node.kind().endswith(("statement", "clause")) and body.kind().endswith("_statement")
        if is_a_branch and not body.field("consequence") and not body.field("body"):
            yield Statement(lines_of(body), frozenset(lines_of(body)), (), body.range().start.column)


def _definitions(change: Change, file: ChangedFile) -> list[_Definition]:
    found: dict[str, _Definition] = {}
    syntax = syntax_of(file.path)
    functions, imports = syntax.code.functions if syntax.code else (), syntax.tests.imports if syntax.tests else ()
    for is_old, blob in ((True, file.old_blob), (False, file.blob)):
        text = change.text(blob)
        for name, node in () if re.search(MINIFIED, text) else _named(parse(text, grammar_of(file.path)), file.path):
            each = found.setdefault(name, _Definition(file.path, file.old_path or file.path, name))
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
        if kind in code.functions:
            mark = node.prev()
            while mark and mark.kind() in tests.marks:
                yield name, mark
                mark = mark.prev()
            yield name, node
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


def _with_moves(definitions: list[_Definition]) -> list[_Definition]:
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
    return " ".join(_structure(filter(None, (node.field(part) for node in nodes for part in ("parameters", "body")))))


def _structure(nodes: Iterable[SgNode]) -> Iterator[str]:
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


def _span(nodes: list[SgNode]) -> tuple[int, int]:
    return min(lines_of(node)[0] for node in nodes), max(lines_of(node)[-1] for node in nodes)
