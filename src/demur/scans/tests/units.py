"""Read one test file: its tests, the groups that they stand in, and its helpers and constants."""

import re
import sys
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from itertools import takewhile
from operator import attrgetter

from ast_grep_py import SgNode

from demur.core.grouping import grouped
from demur.scans.syntax import bound_name, is_word, line_of, of_kind, outline_of, parse, tokens_of
from demur.scans.tests.words import RULES
from demur.stacks.common.syntax import TestSyntax, grammar_of

_PLACEHOLDER = re.compile(r"\$\{.*?\}|\$#|\$\w+(?:\.\w+)*|%[sdifjoOcp#$%]")
_DEEPEST = 100  # a long chain of calls or sums is that deep, and no test is
_FUNCTION_VALUES = ("arrow_function", "function_expression", "function")


class _Tree:
    """A file's syntax tree, in which a node can be found again by its place."""

    def __init__(self, root: SgNode) -> None:
        self.root = root
        self.placed = cache(lambda kind: {_place_of(node): node for node in (root, *of_kind(root, (kind,)))})


@lru_cache(maxsize=64)
def _tree_of(file: "TestFile") -> _Tree:
    """A tree is fifty times the size of its text, so those of a very large change are dropped and made again."""
    return _Tree(parse(file.text, grammar_of(file.path)))


def _place_of(node: SgNode) -> tuple[str, int, int]:
    span = node.range()
    return node.kind(), span.start.index, span.end.index


def _body_of(node: SgNode) -> SgNode:
    arguments = node.field("arguments")
    given = [child for child in arguments.children() if child.kind() in _FUNCTION_VALUES] if arguments else []
    return (given[-1] if given else node).field("body") or node


class Unit:
    """A test, or a function or constant that tests use."""

    def __init__(
        self, file: "TestFile", name: str, node: SgNode, marks: str = "", groups: tuple["Unit", ...] = ()
    ) -> None:
        self.file, self.name, self.marks, self.groups = file, name, marks, groups
        self.kind, self.start, self._end = _place_of(node)
        self._body_start = _body_of(node).range().start.index
        self.line, self.column = line_of(node), node.range().start.column

    @property
    def node(self) -> SgNode:
        return _tree_of(self.file).placed(self.kind)[self.kind, self.start, self._end]

    @property
    def path(self) -> str:
        return self.file.path

    @property
    def nodes(self) -> list[SgNode]:
        """Its marks, and then itself."""
        before = takewhile(lambda node: node.kind() in self.file.language.marks, self.node.prev_all())
        return [*reversed(list(before) if self.marks else []), self.node]

    @cached_property
    def title(self) -> str:
        return "::".join(unit.name for unit in (*self.groups, self))

    @property
    def text(self) -> str:
        return self.marks + self.file.text[self.start : self._end]

    @cached_property
    def tokens(self) -> tuple[str, ...]:
        return tuple(map(sys.intern, tokens_of(self.text, self.file.language)))

    @cached_property
    def words(self) -> frozenset[str]:
        """Its names and values, but for its own name. Each repeat is a word of its own."""
        counts = Counter(token for token in self.tokens if is_word(token) and token.lstrip('"') != self.name)
        return frozenset(
            sys.intern(f"{word}\0{repeat}" if repeat else word)
            for word, count in counts.items()
            for repeat in range(count)
        )

    @property
    def body(self) -> SgNode:
        return _body_of(self.node)

    @cached_property
    def header(self) -> str:
        language, text = self.file.language, self.marks + self.file.text[self.start : self._body_start] or self.text
        return outline_of(re.sub(language.elsewhere, "", text), language)

    @cached_property
    def is_test(self) -> bool:
        language = self.file.language
        searched = self.file.is_discovered and all(re.search(language.group, group.header) for group in self.groups)
        return searched and self.looks_like_a_test

    @property
    def looks_like_a_test(self) -> bool:
        """Whether or not it stands where a runner looks."""
        return bool(re.search(self.file.language.test, "\n".join(unit.header for unit in (*self.groups, self))))

    @cached_property
    def is_hook(self) -> bool:
        """Whether it acts without being named."""
        if self.is_test or self.is_import:
            return False
        if self.kind in self.file.language.functions:
            return bool(re.search(RULES["hooks"], self.header, re.VERBOSE))
        is_named = len(re.findall(rf"\b{re.escape(self.name)}\b", self.file.text)) > 1
        acts = re.search(RULES["replaces_code"], self.text) or re.match(r"\w+[.\[]|pytestmark", self.text)
        return bool(acts) or (not is_named and "(" in self.text)

    @cached_property
    def is_import(self) -> bool:
        return any(self.text in line for line in self.file.imports)

    @cached_property
    def is_method(self) -> bool:
        """Of a double or another class that holds no tests."""
        if not self.groups or self.path.endswith(".java"):
            return self.text.startswith("func (")
        return not any(unit.is_test and self.groups[-1] in unit.groups for unit in self.file.units.values())


@dataclass(eq=False)
class TestFile:
    path: str
    text: str
    language: TestSyntax
    units: dict[str, Unit] = field(default_factory=dict)
    constants: dict[str, Unit] = field(default_factory=dict)
    replaced: list[Unit] = field(default_factory=list)
    """The functions whose name a later one takes."""

    @property
    def root(self) -> SgNode:
        return _tree_of(self).root

    @cached_property
    def is_discovered(self) -> bool:
        return bool(re.search(self.language.discovered, self.path))

    @cached_property
    def surroundings(self) -> tuple[str, ...]:
        """What can switch its tests off from outside them."""
        here = re.sub(self.language.elsewhere, "", self.text)
        return tuple(match.groupdict().get("mark") or match[0] for match in re.finditer(self.language.skip_file, here))

    @cached_property
    def without_tests(self) -> str:
        """The text that its tests share."""
        text = self.text
        for unit in self.units.values():
            text = text.replace(unit.text, "", 1) if unit.is_test else text
        return text

    def named(self, name: str) -> list[Unit]:
        """The units that a runner could report under this name. A title may have placeholders."""
        return self._by_name.get(name) or [unit for unit in self._templates if self.may_report(unit, name)]

    def may_report(self, unit: Unit, name: str) -> bool:
        """Whether the name is the unit's title with its placeholders filled in."""
        if not (fixed := self._templates.get(unit)) or not name.startswith(fixed[0]):
            return False
        at = len(fixed[0])
        for piece in fixed[1:-1]:
            if (at := name.find(piece, at)) < 0:
                return False
            at += len(piece)
        return name[at:].endswith(fixed[-1])

    def units_within(self, node: SgNode) -> list[Unit]:
        """The tests, helpers and constants that start inside a node."""
        span, start = node.range(), attrgetter("start")
        first, last = (bisect_left(self._in_order, at.index, key=start) for at in (span.start, span.end))
        return self._in_order[first:last]

    @cached_property
    def _in_order(self) -> list[Unit]:
        return sorted((*self.units.values(), *self.constants.values()), key=attrgetter("start"))

    @cached_property
    def _by_name(self) -> dict[str, list[Unit]]:
        return grouped((unit.name, unit) for unit in self.units.values())

    @cached_property
    def _templates(self) -> dict[Unit, list[str]]:
        """The text around the placeholders of each title that has any. Those with most of it come first."""
        pieces = ((unit, _PLACEHOLDER.split(unit.name)) for unit in self.units.values() if self.language.blocks)
        return dict(sorted((pair for pair in pieces if len(pair[1]) > 1), key=lambda pair: -len("".join(pair[1]))))

    @cached_property
    def members(self) -> dict[tuple[Unit, ...], dict[str, Unit]]:
        """The helpers of each group, and of the file itself."""
        found: dict[tuple[Unit, ...], dict[str, Unit]] = defaultdict(dict)
        for unit in self.units.values():
            if unit.name.isidentifier() and not unit.name.startswith("test_") and not unit.is_test:
                found[unit.groups][unit.name] = unit
        return found

    @cached_property
    def helpers(self) -> dict[str, Unit]:
        """What a name means outside its group. Of several namesakes in other groups, it could be any."""
        units = [unit for group in self.members.values() for unit in group.values()]
        count = Counter(unit.name for unit in units)
        return {unit.name: unit for unit in units if count[unit.name] == 1 or not unit.groups}

    @cached_property
    def imports(self) -> list[str]:
        texts = (node.text() for node in self.root.named_children() if node.kind() in self.language.imports)
        return [text for text in texts if re.search(r"\b(import|use|require)\b", text)]

    @cached_property
    def has_only(self) -> bool:
        blocks = (block for unit in self.units.values() for block in (*unit.groups, unit))
        return bool(self.language.blocks) and any(re.search(self.language.only, block.header) for block in blocks)


def read_tests(path: str, text: str, language: TestSyntax) -> TestFile:
    file = TestFile(path, text, language)
    seen: Counter[str] = Counter()
    for unit in _units(file, file.root, ()):
        seen[unit.title] += 1
        if language.blocks and seen[unit.title] > 1:  # a second title adds a test; a second function replaces one
            unit.title += f" #{seen[unit.title]}"
        file.replaced += [file.units[unit.title]] if unit.title in file.units else []
        file.units[unit.title] = unit
    return file


def _units(file: TestFile, parent: SgNode, groups: tuple[Unit, ...], depth: int = 0) -> Iterator[Unit]:
    language, marks = file.language, ""
    for node in parent.named_children() if depth < _DEEPEST else ():
        kind = node.kind()
        if kind in language.marks:
            marks += f"{node.text()}\n"
            continue
        if "comment" in kind:
            continue
        if kind in language.functions:
            yield Unit(file, bound_name(node), node, marks, groups)
        elif kind in language.groups:
            group = Unit(file, bound_name(node), node, marks, groups)
            yield from _units(file, group.body, (*groups, group), depth + 1) if node.field("body") else ()
        elif block := _block(file, node, groups):
            inner = list(_units(file, block.body, (*groups, block), depth + 1)) if not block.is_test else []
            yield from inner or [block]
        elif kind in language.bindings and not any(
            _block(file, call, groups) for call in of_kind(node, language.calls)
        ):
            file.constants[bound_name(node)] = Unit(file, bound_name(node), node)
        else:
            yield from _units(file, node, groups, depth + 1)
        marks = ""


def _block(file: TestFile, node: SgNode, groups: tuple[Unit, ...]) -> Unit | None:
    """A test or a group that is declared by a call, such as `it("adds", () => ...)`."""
    blocks, arguments = file.language.blocks, node.field("arguments")
    if not (blocks and arguments and node.kind() in file.language.calls and re.match(blocks, node.text())):
        return None
    if (callee := node.field("function")) and (inner := callee.field("function")) and inner.field("arguments"):
        return None  # `it.each(rows)(...)` is as far as calls of calls go
    title = next((child.text() for child in arguments.named_children()), "")
    return Unit(
        file, re.sub(r"\\(.)", r"\1", title[1:-1]) if title[:1] in "\"'`" else f"${{{title[:60]}}}", node, "", groups
    )
