"""Whether a new test checks the same values on the same subject as the old one, and only follows the source.

Both are read as a series of steps, less whatever the source's own change explains. Any other difference, in what a
test sets up as much as in what it expects, makes it another test.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from ast_grep_py import SgNode

from demur.scans.syntax import bound_name, is_literal, of_kind, tokens_of
from demur.scans.tests.assertions import callee_of, is_assertion
from demur.scans.tests.inventory import TestFile, Unit
from demur.scans.tests.symbols import Interface
from demur.stacks.common.syntax import TestSyntax

_CALLED = "()"
_UNREAD = ("throws", "package_clause", "package_declaration", "import_declaration")
_KEYED = ("pair", "keyed_element", "keyword_argument")
_ASYNC = r"async|await|resolves|@pytest\.mark\.(asyncio|anyio|trio)"
_WAITS = r"\)\.(join|get|block)\(\)$"
_REPLACES_CODE = r"(?i:patch|spyOn|stub|setattr|setenv|mockStatic|autouse)"
# With no spaces: `app: App`, `app = await createApp()`, or a hook that does only that.
_MAKES = r"(?:before(?:All|Each)?\((?:async)?\(\)=>\{)?(\w+)(?::[\w.]+)?(?:=(?:await)?(\w+)\(\))?(?:;?\}\))?"
# For a move to another framework: what each word of an assertion or a hook means. Most mean nothing of their own.
_FRAMEWORK_WORDS = {
    "": r"""assert(ions|That|True|Equals?|ArrayEquals|Is|Same)?|expect|should|self|pytest|t|to|be|is|ok|true
        |(deep|strict|deepStrict)(Equal)?|eql?|equals?|to(Be|Equal|StrictEqual|BeTruthy)|is(EqualTo|True)
        |===?|\.|=>|->|lambda|:""",
    "not": r"not|!|!==?|false|(assert|is)False|toBeFalsy|(assert|is)?Not(Deep|Strict)*Equal(s|To)?",
    "null": r"None|null|(assert|assertIs|is|toBe)(None|Null)",
    "throws": r"(assert)?(raises|throws?)|toThrow(Error)?|rejects",
    "in": r"in|assertIn|(to)?(contain|include)s?",
}
_OTHER_SPELLINGS = {"vi": "jest", "test": "it", "before": "beforeAll", "after": "afterAll", "BeforeEach": "Before"}
_OTHER_SPELLINGS |= {"AfterEach": "After", "BeforeAll": "BeforeClass", "AfterAll": "AfterClass", "context": "describe"}


@dataclass(frozen=True)
class _Call:
    """Of a function whose parameters the change edits."""

    name: str
    arguments: tuple[tuple["_Step", ...], ...]


@dataclass(frozen=True)
class _Check:
    steps: tuple["_Step", ...]


@dataclass(frozen=True)
class _Binding:
    name: str
    steps: tuple["_Step", ...]


_Step = str | _Call | _Check | _Binding


class Following:
    """Compares the parts of an old file with those of the file that carries it on."""

    def __init__(self, old: TestFile, new: TestFile, source: Interface, is_ported: bool) -> None:
        """`is_ported` says that it moves to another test framework."""
        self._old, self._new, self._source, self._is_ported = old, new, source, is_ported
        self._language: TestSyntax = old.language
        self._unread: set[tuple[int, int, str]] = set()
        self._fields: Collection[str] = ()
        self._old_words = set(tokens_of(old.text, old.language))

    def follows(self, old: Unit, new: Unit) -> bool:
        lost, gained = self._source.lost_words & set(_bare(old.tokens)), self._source.new_words & set(_bare(new.tokens))
        lost, gained = lost - self._source.names.keys(), gained - set(self._source.names.values())
        # A field that goes while another comes may be the same one, with another value.
        self._fields = () if lost and gained else lost | gained
        before, after = (self._read(unit.nodes, _title(unit)) for unit in (old, new))
        return self._carries(before, after, _passed(after) - set(old.tokens))

    def has_same_setting(self, added: Iterable[Unit]) -> bool:
        """Whether all that stands around the tests follows too: hooks, mocks and the marks of groups."""
        self._fields = ()

        def around(file: TestFile, *further: Unit) -> list[_Step]:
            units = (*file.units.values(), *file.constants.values())
            titles = (node for unit in units for group in unit.groups for node in _title(group))
            imports = (node for node in file.root.named_children() if node.text() in file.imports)
            made = filter(self._calls_a_factory, of_kind(file.root, (*file.language.calls, *file.language.bindings)))
            parts = (node for unit in (*units, *further) for node in unit.nodes)
            return self._read([file.root], [*parts, *titles, *imports, *made])

        return self._carries(around(self._old), around(self._new, *added), set())

    def is_harmless(self, helper: Unit) -> bool:
        """Whether a new function or constant acts only where it is named, and takes the place of nothing."""
        is_named = len(re.findall(rf"\b{re.escape(helper.name)}\b", self._new.text)) > 1
        is_new = helper.name not in self._old_words and helper.name not in self._source.names.values()
        return (is_named and is_new and not re.search(_REPLACES_CODE, helper.text)) or self._calls_a_factory(
            helper.node
        )

    def _calls_a_factory(self, node: SgNode) -> bool:
        """Whether it only gets a value that the source had, from the function that the source has in its place."""
        found, names = re.fullmatch(_MAKES, "".join(node.text().split())), self._source.names
        return bool(found and found[1] in names and found[2] in (None, names[found[1]]))

    def _read(self, nodes: Iterable[SgNode], unread: Iterable[SgNode]) -> list[_Step]:
        self._unread = set(map(_place, unread))
        return [step for node in nodes for step in self._steps(node, False)]

    def _steps(self, node: SgNode, is_expected: bool) -> Iterator[_Step]:
        """`is_expected` says that the node is part of an expected value, and of no input."""
        kind, language, source = node.kind(), self._language, self._source
        if kind in _UNREAD or "comment" in kind or _place(node) in self._unread or _is_docstring(node):
            return
        if source.is_async_changed and (kind == "decorator" or node.is_leaf()) and re.fullmatch(_ASYNC, node.text()):
            return
        key = node.named_children()[0].text().strip("\"'") if kind in _KEYED else ""
        if key in self._fields and (is_expected or key in source.lost_words):
            return
        if node.is_leaf() or re.fullmatch(r"\w*string(_literal)?", kind):
            yield from filter(None, map(self._word, tokens_of(node.text(), language) if kind != "=>" else [kind]))
        elif kind in language.calls:
            yield from self._call(node, is_expected)
        elif made := node.field("arguments") and (node.field("constructor") or node.field("type")):
            yield from self._invocation(node, self._word(re.sub(r".*\.|<.*", "", made.text())), is_expected)
        elif kind in language.statements or self._only_reports(node):
            yield self._check(self._inside(node, True))
        elif kind in language.bindings and (value := node.field("value") or node.field("right")):
            name = bound_name(node)
            target = re.sub(r",\s*(err|_)$", "", (node.field("left") or node.field("name") or node).text())
            steps = self._steps(value, is_expected or bool(re.match("want|expected", name)))
            yield _Binding(self._word("".join(target.split())), tuple(steps))
        elif (member := _member(node)) and self._is_moved(*member):
            yield self._word(member[1])
        else:
            yield from self._inside(node, is_expected)

    def _inside(self, node: SgNode, is_expected: bool) -> list[_Step]:
        return [step for child in node.children() for step in self._steps(child, is_expected)]

    def _call(self, node: SgNode, is_expected: bool) -> Iterator[_Step]:
        callee, arguments, source = callee_of(node), node.field("arguments"), self._source
        name = self._word(re.split(r"\W", callee)[-1])
        if re.search(self._language.reports, callee):  # its message expects nothing
            yield "fail"
        elif is_assertion(node, callee, self._language):
            yield self._check(self._inside(node, True))
        elif source.is_async_changed and arguments and callee == "asyncio.run":
            yield from self._inside(arguments, is_expected)
        elif source.is_async_changed and (future := node.field("object")) and re.search(_WAITS, node.text()):
            yield from self._steps(future, is_expected)
        else:
            yield from self._invocation(node, name, is_expected)

    def _invocation(self, node: SgNode, name: str, is_expected: bool) -> Iterator[_Step]:
        arguments, receiver = node.field("arguments"), node.field("object")
        if receiver and self._is_moved(receiver.text(), (node.field("name") or node).text()):
            yield name
        else:
            yield from (
                step for each in node.children() if each != arguments for step in self._steps(each, is_expected)
            )
        given = [each for each in arguments.named_children() if "comment" not in each.kind()] if arguments else []
        if name in self._source.signatures:
            values = (each.field("value") or each if each.kind() == "keyword_argument" else each for each in given)
            yield _Call(name, tuple(tuple(self._steps(value, False)) for value in values))
        elif given or name not in self._source.constants:
            yield _CALLED
            given = _by_position(given, self._source.positions.get(name, []))
            yield from (step for each in given for step in self._steps(each, False))

    def _only_reports(self, node: SgNode) -> bool:
        """An `if` that fails the test and does nothing else."""
        branch = node.field("consequence") if node.kind() == "if_statement" and not node.field("alternative") else None
        return bool(branch and re.match(self._language.reports, branch.text().lstrip("{ \t\r\n")))

    def _check(self, inside: list[_Step]) -> _Check:
        steps = [step for each in inside for step in (each.steps if isinstance(each, _Check) else [each])]
        if self._source.is_async_changed:  # `expect(() => f()).toThrow()` becomes `expect(f()).rejects.toThrow()`
            steps = [step for step in steps if step not in ("=>", "rejects", ".")]
        if self._is_ported:
            meanings = [_meaning(step) for step in steps]
            relation = sorted(filter(None, meanings))
            values = [step for step, meaning in zip(steps, meanings, strict=True) if meaning is None]
            steps = [" ".join(dict.fromkeys(relation)) + str(relation.count("not")), *values]
        return _Check(tuple(steps))

    def _word(self, token: str) -> str:
        """Under its new name. A path to something that moved keeps only the words that the move leaves alone."""
        names, words = self._source.names, re.findall(r"\w+", token)
        if re.fullmatch(r'"[\w@-]*([./]+[\w-]+)+', token) and any(w in self._source.moved or w in names for w in words):
            return '"' + " ".join(names.get(word, word) for word in words if word not in self._source.moved)
        token = _OTHER_SPELLINGS.get(token, token) if self._is_ported else token
        return "" if token == "public" else names.get(token, token)

    def _is_moved(self, owner: str, name: str) -> bool:
        """Whether `owner.name` gives the place of something that the change moves."""
        source, words = self._source, set(owner.split("."))
        return words <= source.places and (name in source.departed or not source.moved.isdisjoint(words))

    def _carries(self, old: Sequence[_Step], new: Sequence[_Step], passed: set[str]) -> bool:
        """Every old step is there, in its order. `passed` has the new names that are given as new arguments."""
        dropped = [step for step in old if self._checks_a_lost_field(step)]
        if len(dropped) < sum(isinstance(step, _Check) for step in old):
            old = [step for step in old if step not in dropped]
        at = 0
        for step in new:
            if at < len(old) and self._same(old[at], step):
                at += 1
            elif not _can_be_added(step, passed, is_last=at == len(old)):
                return False
        return at == len(old)

    def _checks_a_lost_field(self, step: _Step) -> bool:
        words = [word.lstrip('"') for word in _words([step])] if isinstance(step, _Check) else []
        lost = (self._source.lost_words - self._source.lost_functions).intersection(self._fields)
        getters = {word for word in words if re.match("(get|is)[A-Z]", word) and word in self._fields}
        return any(mark in ("[", ".") and word in lost for mark, word in pairwise(words)) or bool(getters)

    def _same(self, old: _Step, new: _Step) -> bool:
        if isinstance(old, _Call) and isinstance(new, _Call):
            return old.name == new.name and self._has_same_arguments(old, new)
        if isinstance(old, _Binding) and isinstance(new, _Binding):
            return old.name == new.name and self._all_same(old.steps, new.steps)
        if isinstance(old, _Check) and isinstance(new, _Check):
            # Frameworks differ in whether the expected value, the actual one or the message comes first.
            first, rest = new.steps[:1], new.steps[1:]
            turns = range(len(rest) if self._is_ported and not {"<", ">", "<=", ">="} & set(rest) else 0)
            orders = (new.steps, *((*first, *rest[turn:], *rest[:turn]) for turn in turns))
            return any(self._all_same(old.steps, order) for order in orders)
        return old == new

    def _all_same(self, old: Sequence[_Step], new: Sequence[_Step]) -> bool:
        return len(old) == len(new) and all(map(self._same, old, new))

    def _has_same_arguments(self, old: _Call, new: _Call) -> bool:
        """In any order, with no more added or dropped than the parameters demand; or wrapped in an object."""
        added, lost = list(new.arguments), 0
        for argument in old.arguments:
            if (found := next((each for each in added if self._all_same(argument, each)), None)) is None:
                lost += 1
            else:
                added.remove(found)
        required, dropped = self._source.signatures[old.name]
        if len(added) <= required and lost <= dropped:
            return True
        before, after = (Counter(_words([call])) for call in (old, new))
        wrapping = (word for word in after - before if word not in (_CALLED, ":", "."))
        is_wrapped = all(word.isidentifier() and word.lower() not in ("true", "false") for word in wrapping)
        return lost > 0 and not before - after and is_wrapped


def _by_position(arguments: list[SgNode], parameters: list[str]) -> list[SgNode]:
    """Without the keywords that only name the next parameter."""
    keyed = {bound_name(each): each for each in arguments if each.kind() == "keyword_argument"}
    plain = [each for each in arguments if each.kind() != "keyword_argument"]
    named = [keyed.pop(name) for name in takewhile(keyed.__contains__, parameters[len(plain) :])]
    return [*plain, *(each.field("value") or each for each in named), *keyed.values()]


def _can_be_added(step: _Step, passed: set[str], is_last: bool) -> bool:
    """A new argument's value, or a further assertion that cannot affect the old ones."""
    words = list(_words([step]))
    if isinstance(step, _Check):
        return is_last or _CALLED not in words
    if isinstance(step, _Binding):
        return step.name in passed and not any(re.search(_REPLACES_CODE, word) for word in words)
    return step in passed or step in ("const", "let", "var", "final")


def _words(steps: Iterable[_Step]) -> Iterator[str]:
    for step in steps:
        if isinstance(step, _Call):
            yield from (_CALLED, *(word for argument in step.arguments for word in _words(argument)))
        else:
            yield from [step] if isinstance(step, str) else _words(step.steps)


def _passed(steps: Iterable[_Step]) -> set[str]:
    """The names in the arguments of calls whose parameters changed, and in the values of those names."""
    found = set[str]()
    for step in reversed(list(steps)):
        if isinstance(step, _Call) or (isinstance(step, _Binding) and step.name in found):
            found |= {word for word in _words([step]) if word.isidentifier()}
        elif not isinstance(step, str):
            found |= _passed(step.steps)
    return found


def _meaning(step: _Step) -> str | None:
    """None for a step that is no word of a framework."""
    rows = _FRAMEWORK_WORDS.items() if isinstance(step, str) else ()
    return next((meaning for meaning, words in rows if re.fullmatch(f"(?ix){words}", str(step))), None)


def _bare(tokens: Iterable[str]) -> Iterator[str]:
    return (token.lstrip('"') for token in tokens if token.isidentifier() or is_literal(token))


def _member(node: SgNode) -> tuple[str, str] | None:
    """The two parts of a plain dotted name."""
    found = re.fullmatch(r"([\w.]+)\.([^\W\d]\w*)", node.text()) if len(node.children()) == 3 else None
    return (found[1], found[2]) if found else None


def _title(unit: Unit) -> list[SgNode]:
    if arguments := unit.node.field("arguments"):
        return [node for node in arguments.named_children()[:1] if "string" in node.kind()]
    return [name] if (name := unit.node.field("name")) and unit.node.kind() not in unit.file.language.bindings else []


def _is_docstring(node: SgNode) -> bool:
    return node.kind() == "expression_statement" and [each.kind() for each in node.named_children()] == ["string"]


def _place(node: SgNode) -> tuple[int, int, str]:
    return node.range().start.index, node.range().end.index, node.kind()
