"""Read a test as a series of steps, with its hooks, helpers, fixtures and variables written out in place.

What is left of a step is its values, the names that come from outside the tests, and how it compares them. So it reads
the same however the test is laid out, and in any framework's words.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ast_grep_py import SgNode

from demur.scans.syntax import bound_name
from demur.scans.tests.assertions import callee_of, is_assertion
from demur.scans.tests.units import TestFile, Unit
from demur.scans.tests.words import RULES, Word, compared, in_one_group, plain

_KINDS = {role: re.compile(pattern, re.VERBOSE).fullmatch for role, pattern in RULES["kinds"].items()}
_DEEPEST_HELPER = 4


@dataclass(eq=False)
class Step:
    kind: Literal["check", "action", "binding", "marks"]
    words: list[Word]
    is_set_up: bool
    """It stands outside the test, in a hook or at the top of the file."""


Arguments = list[tuple[str, list[Word]]]
"""Each with its keyword, or an empty one."""


@dataclass
class Reader:
    file: TestFile
    helpers: Mapping[str, Unit]
    renamed: Collection[str]
    """The source's old and new names, which are no words of a framework however they are spelled."""
    on_call: Callable[[Word, Arguments], None]
    """It sees each call that leaves the tests."""
    on_field: Callable[[str, list[Word], bool], None]
    """It sees each key with its value, and whether that is expected."""
    idle: frozenset[str] = frozenset()
    """New parameters of helpers, which are null unless a caller gives them."""
    steps: list[Step] = field(default_factory=list)
    has_loop: bool = False

    def __post_init__(self) -> None:
        self._scope: dict[str, list[Word]] = {}  # what each variable stands for
        self._results: list[list[Word]] = []  # what each function that is being read returns so far
        self._open: list[Unit] = []  # the test, and the helpers that it is inside
        self._is_set_up, self._has_asserted, self._is_expected = True, False, False
        self._rows: list[Word] = []  # what a mark or a loop gives to parameters
        self._has_looped = False
        self._aliases = {alias: name for name, alias in re.findall(r"(\w+) as (\w+)", " ".join(self.file.imports))}

    def read(self, unit: Unit | None) -> "Reader":
        """With no unit, it reads what the file does to every test."""
        for node in self._set_up(self.file.root, unit):
            self._run(node)
        if unit:
            self._is_set_up, self._open = False, [unit]
            self._enter(unit, None)
        return self

    def _set_up(self, parent: SgNode, unit: Unit | None) -> Iterator[SgNode]:
        """The statements outside the test that run before it: at the top of the file, in its groups, and in hooks."""
        file, own = self.file, unit.groups if unit else ()
        for node in parent.named_children():
            inside = file.units_within(node)
            is_replaced = node.kind() in file.language.functions and not inside
            if is_replaced or node.kind() in file.language.marks or node.text() in file.imports:
                continue
            if not inside:
                yield from [node] * (node.kind() != "modifiers")
            elif node.kind() != inside[0].kind or node != inside[0].node:
                groups = [group for group in own if group.kind == node.kind() and group.node == node]
                if groups:
                    self._marks(groups[0])
                    yield from self._set_up(groups[0].body, unit)
                elif _KINDS["loop"](node.kind()):
                    yield from [] if unit not in inside else self._loop_around(node, unit)
                elif unit in inside or any(each.groups == own[: len(each.groups)] for each in inside):
                    is_sibling = node.kind() in (*file.language.groups, *file.language.calls) and unit not in inside
                    yield from () if is_sibling else self._set_up(node, unit)
            elif inside[0].is_hook:
                yield inside[0].body

    def _loop_around(self, node: SgNode, unit: Unit | None) -> Iterator[SgNode]:
        self._header(node)
        yield from self._set_up(node.field("body") or node, unit)

    def _marks(self, unit: Unit) -> list[Word]:
        """Its decorators, annotations or `each(rows)`."""
        node = unit.node
        marks = [*unit.nodes[:-1], *(each for each in node.children() if each.kind() == "modifiers")]
        marks += [callee] if node.field("arguments") and (callee := node.field("function")) else []
        words = self._all(marks)
        self._add("marks", words)
        return words

    def _enter(self, unit: Unit, arguments: Arguments | None) -> list[Word]:
        """Runs a test or a helper, and gives what it returns."""
        outer, self._rows = self._scope, self._marks(unit) or self._rows
        self._scope = dict(outer)
        function = unit.node if unit.kind in self.file.language.functions else unit.body.parent()
        result = self._function(function or unit.node, arguments, is_called=len(self._open) > 1)
        self._scope = outer | {name: words for name, words in self._scope.items() if name not in outer and "." in name}
        return result

    def _function(self, node: SgNode, arguments: Arguments | None, is_called: bool = True) -> list[Word]:
        listed = node.field("parameters")
        declared = (listed.named_children() or [listed]) if listed else filter(None, [node.field("parameter")])
        parameters = [(name, each) for each in declared for name in _targets(each) if name not in ("self", "cls")]
        given, keyed = [words for key, words in arguments or () if not key], dict(arguments or ())
        for at, (name, parameter) in enumerate(parameters):
            default = parameter.field("value") or parameter.field("right")
            if at < len(given) or name in keyed:
                rest = given[at:] if at == len(parameters) - 1 else given[at : at + 1]
                self._bind([name], keyed.get(name) or [word for words in rest for word in words])
            elif default:
                self._bind([name], self._words(default))
            elif name in self.helpers and self.file.path.endswith(".py"):  # a fixture
                self._scope[name] = self._name(name)
            elif name != "t":
                self._scope[name] = [*self._rows, Word(name, "local")]
        self._results += [[]] * is_called
        body = node.field("body") or node
        if _KINDS["block"](body.kind()):
            self._run(body)
        elif is_called and body != node:
            self._results[-1] = self._words(body)
        elif body != node:
            self._statement([body])
        return self._results.pop() if is_called else []

    def _run(self, node: SgNode) -> None:
        """Add the steps of a statement."""
        kind, language = node.kind(), self.file.language
        if "comment" in kind and "Output:" in node.text() + "".join(each.text() for each in node.prev_all()[:50]):
            self._add("check", [Word(f'"{node.text()}', "value")])  # what a Go example prints
        elif _KINDS["unread"](kind) or _is_docstring(node) or self._is_idle(node):
            return
        elif kind in language.functions or kind in language.groups:
            self._scope[bound_name(node)] = []
            self._scope[bound_name(node)] = self._function(node, None)
        elif kind in language.statements:
            self._check(node.named_children()[0], False)
        elif kind == "if_statement" and self._only_reports(node):
            for part in filter(None, [node.field("initializer")]):
                self._run(part)
            for part in _alternatives(node.field("condition") or node):
                self._check(part, True)
        elif kind in language.bindings or _KINDS["assignment"](kind):
            self._assignment(node)
        elif kind == "return_statement" and node.named_children() and self._results:
            self._results[-1] = [*self._results[-1], *self._all(node.named_children())]
        elif _KINDS["block"](kind) or _KINDS["declaration"](kind):
            for child in (each for each in node.named_children() if each != node.field("type")):
                self._run(child)
        elif blocks := [child for child in node.named_children() if _KINDS["branch"](child.kind())]:
            self._header(node)
            for block in blocks:
                self._run(block)
        else:
            self._statement([node])

    def _header(self, node: SgNode) -> None:
        """Of a loop, a `with`, an `if` or a `try`."""
        parts = [child for child in node.children() if not _KINDS["branch"](child.kind())]
        clause = next((child for child in parts if "for_clause" in child.kind() or "range" in child.kind()), node)
        target = (clause.field("left") or clause.field("name")) if _KINDS["loop"](node.kind()) else None
        self.has_loop |= bool(target)
        if target and (rows := clause.field("right") or clause.field("value")):
            self._bind(_targets(target), self._words(rows), is_shared=True)
        else:
            words = self._statement(parts)
            aliases = re.findall(r"\bas (\w+)|^catch \((?:\w+ )?(\w+)", " ".join(part.text() for part in parts))
            self._scope |= {"".join(alias): words for alias in aliases}

    def _assignment(self, node: SgNode) -> None:
        target, value = node.field("left") or node.field("name") or node, node.field("value") or node.field("right")
        own = re.fullmatch(r"(?:(?:self|this|cls)\.)(\w+)", target.text())
        names = [f".{own[1]}"] if own else _targets(target)
        is_declared = node.kind() in self.file.language.bindings or all(map(self._is_own, names))
        if not own and (re.search(r"\w[.\[]", target.text()) or not is_declared):
            self._statement([node])
            return
        outer, self._is_expected = self._is_expected, bool(re.match("want|expected", "".join(names)))
        words = self._value([value] if value else [])
        self._is_expected = outer
        self._bind(names, words)

    def _is_own(self, name: str) -> bool:
        return name in self._scope or name in self.helpers or name == "_"

    def _bind(self, names: Sequence[str], words: list[Word], is_shared: bool = False) -> None:
        self._add("binding", words)
        is_shared |= len(set(names) - {"_", "err"}) > 1
        self._scope |= {name: [*words, *[Word(name, "local")] * is_shared] for name in names}

    def _statement(self, nodes: Sequence[SgNode]) -> list[Word]:
        before, self._has_looped = len(self.steps), False
        words = self._value(nodes)
        if not (len(self.steps) > before and self.steps[-1].kind == "check" and self._has_asserted):
            self._add("binding" if self._has_looped else "action", words)
        return words

    def _value(self, nodes: Sequence[SgNode]) -> list[Word]:
        """Its words. If it asserts, that is a step."""
        self._has_asserted = False
        words = self._all(nodes)
        if self._has_asserted:
            self._add("check", compared(words, False))
        return words

    def _check(self, node: SgNode, is_negated: bool) -> None:
        self._is_expected = True
        self._add("check", compared(self._words(node), is_negated))
        self._is_expected = False

    def _add(self, kind: Literal["check", "action", "binding", "marks"], words: list[Word]) -> None:
        if words:
            self.steps.append(Step(kind, list(dict.fromkeys(words)), self._is_set_up))

    def _only_reports(self, branch: SgNode) -> bool:
        body = None if branch.field("alternative") else branch.field("consequence")
        return bool(body and re.match(self.file.language.reports, body.text().lstrip("{ \t\r\n")))

    def _is_idle(self, node: SgNode) -> bool:
        """Whether it only stores or passes on a parameter that nobody gives, or runs only if somebody does."""
        if not self.idle or node.field("alternative"):
            return False
        part = node.field("condition") or node.field("value") or node.field("right")
        found = part and re.fullmatch(
            r"\(?(?:self\.|this\.)?(\w+)(?: is not None| !==? (?:null|undefined))?\)?", part.text()
        )
        name = found[1] if found else ""
        return name in self.idle and all(word.text == "null" for word in self._scope.get(name, ()))

    def _all(self, nodes: Iterable[SgNode]) -> list[Word]:
        return [word for node in nodes for word in self._words(node)]

    def _words(self, node: SgNode) -> list[Word]:
        """Those of an expression."""
        kind, text = node.kind(), node.text()
        if _KINDS["unread"](kind):
            return []
        if _KINDS["string"](kind) and not any(_KINDS["substitution"](each.kind()) for each in node.children()):
            return [Word('"' + re.sub(r"""^[a-zA-Z]*("{3}|'{3}|["'`])|("{3}|'{3}|["'`])$""", "", text), "value")]
        if node.is_leaf():
            return self._leaf(node)
        if _KINDS["function"](kind):
            asserted, outer = self._has_asserted, dict(self._scope)
            result = self._function(node, None)
            self._has_asserted = asserted or (self._has_asserted and bool(result))
            self._scope |= outer
            return result
        if kind == "type_conversion_expression":  # as Go's grammar reads `New[int](2)`
            name, value = re.sub(r"\[.*", "", text), in_one_group(self._all(node.named_children()[1:]))
            return [*([Word(name.rpartition(".")[2], "call")] if name else []), *value]
        if kind in self.file.language.calls or (node.field("arguments") and "annotation" not in kind):
            return self._call(node)
        if _KINDS["keyed"](kind):
            return [] if self._is_idle(node) else self._keyed(node)
        if own := re.fullmatch(r"(?:self|this|cls)\.(\w+)", text):
            return self._name(f".{own[1]}" if f".{own[1]}" in self._scope else own[1])
        parts = node.children()
        if _KINDS["member"](kind):
            return [*self._words(parts[0]), *self._plain(parts[-1].text())]
        if _KINDS["subscript"](kind) and (key := re.fullmatch(r"""(["'])(\w+)\1|(\d)""", parts[-2].text())):
            index = Word(key[2], "key") if key[2] else Word(key[3], "value", is_free=True)
            return [*self._words(parts[0]), index]
        if _KINDS["collection"](kind):
            return in_one_group(self._all(parts)) or [Word("empty", "value", group=object())]
        return self._all(parts)

    def _plain(self, token: str) -> list[Word]:
        return [Word(token, "name")] if token in self.renamed else plain(token)

    def _leaf(self, node: SgNode) -> list[Word]:
        kind, text = node.kind(), node.text()
        if not node.is_named():
            return self._plain(text) if re.fullmatch(RULES["operators"], text, re.VERBOSE) else []
        if text[:1].isdigit() or _KINDS["fragment"](kind):
            return [Word(text.replace("_", "").rstrip("Ll") if text[0].isdigit() else f'"{text}', "value")]
        is_a_plain_type = kind.endswith("type") or (kind == "type_identifier" and text.islower())
        return self._name(text) if text.isidentifier() and not is_a_plain_type else []

    def _name(self, name: str) -> list[Word]:
        if name not in self._scope and f".{name}" in self._scope and self.file.path.endswith(".java"):
            name = f".{name}"
        if name not in self._scope and (helper := self._helper(name)):
            self._scope[name] = self._inline(helper, None)
        if (words := self._scope.get(name)) is None:
            return self._plain(self._aliases.get(name, name))
        return [replace(words[0])] if len(words) == 1 and words[0].role == "value" else list(words)

    def _helper(self, name: str) -> Unit | None:
        helper = self.helpers.get(name)
        is_usable = helper and not helper.is_import and helper not in self._open and not helper.is_method
        return helper if is_usable and len(self._open) <= _DEEPEST_HELPER else None

    def _inline(self, helper: Unit, arguments: Arguments | None) -> list[Word]:
        state = self._has_asserted, self._is_expected, self._rows, self.file
        self._open, self.file = [*(self._open or [helper]), helper], helper.file
        value = helper.node.field("value") or helper.node.field("right")
        if helper.kind in helper.file.language.functions:
            self._is_expected, words = False, self._enter(helper, arguments)
        elif value and _KINDS["function"](value.kind()):
            outer, self._is_expected = dict(self._scope), False
            words, self._scope = self._function(value, arguments), outer
        else:
            words = [*self._all(filter(None, [value])), *(word for _, each in arguments or () for word in each)]
            self._add("binding", words)
        self._open.pop()
        self._has_asserted, self._is_expected, self._rows, self.file = state
        return words

    def _keyed(self, node: SgNode) -> list[Word]:
        key, *rest = node.named_children()
        name, value = key.text().strip("\"'"), self._all(rest)
        if not name.isidentifier():
            return [*self._words(key), *value]
        self.on_field(name, value, self._is_expected)
        return [*(replace(word, role="key") if word.role == "name" else word for word in self._plain(name)), *value]

    def _call(self, node: SgNode) -> list[Word]:
        language, listed = self.file.language, node.field("arguments")
        made = node.field("constructor") or node.field("type")
        callee = re.sub(r"<.*>$|\[\w*\]$", "", made.text() if made else callee_of(node))
        owner, _, name = callee.rpartition(".")
        given = [each for each in listed.named_children() if "comment" not in each.kind()] if listed else []
        if re.search(language.reports, callee):  # its message expects nothing
            return [Word("fail", "relation")]
        is_loop = bool(re.fullmatch(RULES["loops"], name))
        given = given[1:] if name in ("Run", "subTest") and is_loop else given
        is_own = owner in ("", "self", "this") or (
            name in self.helpers and f"/{owner}." in f"/{self.helpers[name].path}"
        )
        helper = self._helper(name) if is_own and not made and not self._is_shadowed(name) else None
        asserts = not helper and is_assertion(node, callee, language)
        outer, rows = self._is_expected, self._rows
        self._is_expected = outer or asserts
        head = [] if helper else self._callee(node, listed, name)
        self._is_expected, self._rows = asserts, head if is_loop or name in ("then", "end") else []
        arguments = [
            (bound_name(each) if each.kind() == "keyword_argument" else "", self._words(each)) for each in given
        ]
        self._is_expected, self._rows = outer, rows
        if helper:
            return self._inline(helper, [(key, words[bool(key) :]) for key, words in arguments])
        self.has_loop, self._has_looped = self.has_loop or is_loop, is_loop
        self._has_asserted |= asserts
        words = [word for _, each in arguments for word in each]
        if not asserts and head and head[-1].text == name and head[-1].role in ("name", "call"):
            head[-1] = Word(name, "call", has_arguments=bool(given))
            self.on_call(head[-1], arguments)
            words = [word for _, each in arguments for word in each]
        return [*head, *(words if asserts else in_one_group(words))]

    def _is_shadowed(self, name: str) -> bool:
        return any(word.role == "local" for word in self._scope.get(name, ()))

    def _callee(self, node: SgNode, listed: SgNode | None, name: str) -> list[Word]:
        if (function := node.field("function")) and function.text().startswith(f"{name}["):  # type arguments
            return self._plain(name)
        if receiver := node.field("object"):
            return [*self._words(receiver), *self._plain(name)]
        return self._all(each for each in node.children() if each != listed)


def _alternatives(condition: SgNode) -> list[SgNode]:
    is_either = (operator := condition.field("operator")) and operator.text() == "||"
    return [each for part in condition.named_children() for each in _alternatives(part)] if is_either else [condition]


def _targets(node: SgNode) -> list[str]:
    """The variables that a parameter or the left side of an assignment names."""
    others = [node.field(each) for each in ("type", "value", "right")]
    if node.is_leaf():
        return [node.text()] if "identifier" in node.kind() else []
    return [name for child in node.named_children() if child not in others for name in _targets(child)]


def _is_docstring(node: SgNode) -> bool:
    return node.kind() == "expression_statement" and [each.kind() for each in node.named_children()] == ["string"]
