"""What a test asserts, through the helpers that it calls."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile

from ast_grep_py import SgNode

from demur.core.record import Record
from demur.scans.syntax import bound_name, is_word, of_kind, tokens_of
from demur.scans.tests.units import Unit
from demur.stacks.common.syntax import TestSyntax

_EXACT = r"""(?x) == | ^(?!assert|expect|self).*!=\ (?!nil|null|None) | \b(is|toBe)\b
    | (?i:equal|\bassert_eq\b|\beq\b|raises|warns|throws?|rejects|snapshot|same
    | is_?(none|null|nil)\b|(assert|be)(null|undefined)\b|assertIs\b)"""
_LOOSE = r"""(?x) ^(?!.*==).*(?<![=-])\ [<>]=?[ ]
    | ^assert\ (?!.*(==|\bfor\b)).*\ in[ ] | \bexpect\ \.\ (any|\w+Containing|stringMatching)\b
    | \bor\b | \bis\ not\b | \b(Exception|BaseException|ANY|isinstance|anything)\b
    | (?i:not\ ?\.?\ ?(to)?(be|(deep|strict)*equal|none|null|nil))
    | (?i:greater|less(equal|than)?\b|truthy|toBeDefined|instance_?of)
    | \b(assertIn|assertIsInstance|toContain|toMatchObject|assert_ne|is_ok|is_some)\b"""
_MEASURES = r"\b(len|[lL]ength|size|type|typeof|toHaveLength|hasSize)\b(?! :)"
_THROWS = r"(?i)\b(throws|toThrow\w*|rejects|raises)\b"
_NUMBER = r"(\d[\d.]*(?:e-?\d+)?)"
_TOLERANCE = rf"\b(?:abs|rel|delta|epsilon|[ar]tol|(?:abs|rel)_tol) = {_NUMBER}|\b[aA]bs .* [<>]=? {_NUMBER}"
_TOLERANCE += rf"|\b(?:within|offset) {_NUMBER}"
_TAKES_DELTA = r"\b(assert(Array)?Equals|InDelta|InEpsilon|closeTo|approximately)\b"
_DIGITS = r"\b(?:places|decimal) = (- )?(\d+)|toBeCloseTo .*\d (- )?(\d+)$"
_VOCABULARY = (
    r"assert([A-Z_]\w*)?|expect|self|pytest|t|equal|(deep|strict|deepStrict)Equal|raises|is|if"
    r"|to(Be|Equal|StrictEqual|Have|Match|Contain|Throw)\w*|(?i:true|false|none|null|nil)"
)
_STOCK_ASSERTION = r"assert(_eq|_ne|True|That|Same|In|Is\w*|\w*(Equals?|Null)|Greater|Less)?"
_ALWAYS = r"(\bor|\|\|) (True|true|1)\b|^if (false|False|0)($| &&)|&& false\b"
_DEAD = r"(if|while)[ (]+(false|False|0)\s*([:){]|and\b|&&)|for\b.*? (in|of) (\[\]|\(\)|range\(0\))\s*[:){]"
_RETHROWS = r"\b(raise|throw|fail|assert|expect|done\(\w|reject\b)"
_NESTED = "function|lambda|func_literal|closure|method"
_FAILS = r"(?i)fail|panic|unreachable|error|fatal"
_DEPTH = 3


class Assertion(Record, frozen=True):
    tokens: tuple[str, ...]
    void: str | None
    """Why it cannot fail."""
    is_conditional: bool
    is_optional: bool
    """Under an `if` that lets the test pass unchecked when it does not hold."""
    operands: tuple[str, ...]
    block: tuple[str, ...] = ()
    """The tokens of the `with` block that it watches."""

    @property
    def words(self) -> set[str]:
        return {token for token in self.tokens if is_word(token) and not re.fullmatch(_VOCABULARY, token)}

    @property
    def code(self) -> str:
        return " ".join('"' if token[0] == '"' else token for token in self.tokens)

    @property
    def is_loose(self) -> bool:
        return bool(re.search(_LOOSE, self.code))

    @property
    def is_exact(self) -> bool:
        return bool(re.search(_EXACT, self.code)) and not self.is_loose

    @property
    def is_whole(self) -> bool:
        """It pins a value, and not just its size or type."""
        return self.is_exact and not re.search(_MEASURES, self.code)

    def asks_less_of_an_error(self, old: "Assertion") -> bool:
        expects_error = re.search("(?i)throw|reject|raises", self.code)
        dropped = self.words < old.words and old.words - self.words - {"lambda", *self.block}
        return bool(expects_error and dropped) and len(self.operands) < len(old.operands)

    @property
    def error_details(self) -> int | None:
        """For one that expects an error, how many of its code, message and name it spells out."""
        return (
            len(re.findall(r"\b(code|message|name|match) [:=]", self.code)) if re.search(_THROWS, self.code) else None
        )

    @property
    def tolerance(self) -> float:
        if match := re.search(_TOLERANCE, self.code):
            return float((match[1] or match[2] or match[3]).rstrip("."))
        delta = len(self.operands) > 2 and re.fullmatch(rf"{_NUMBER}[dfDF]?", self.operands[2])
        if delta and re.search(_TAKES_DELTA, self.code) and self.operands[0][0] != '"':  # JUnit 4's message comes first
            return float(delta[1])
        match = re.search(_DIGITS, self.code)
        return 10.0 ** min(int(match[2] or match[4]) * (1 if match[1] or match[3] else -1), 99) if match else 1e-6


@dataclass
class TestContents:
    """What a test does, together with the helpers and constants that it uses."""

    assertions: list[Assertion] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)
    helper_tokens: list[str] = field(default_factory=list)
    calls: set[str] = field(default_factory=set)
    skips: set[str] = field(default_factory=set)
    exits: int = 0
    """Ways to leave before an assertion."""

    @property
    def effective(self) -> list[Assertion]:
        return [assertion for assertion in self.assertions if not assertion.void]


def read(unit: Unit, helpers: Mapping[str, Unit]) -> TestContents:
    reading, language = TestContents(), unit.file.language
    headers = [block.header for block in (*unit.groups, unit)]
    reading.skips = {match[0] for header in headers for match in re.finditer(language.skip_mark, header)}
    if unit.is_test:
        reading.skips |= set(unit.file.surroundings)
        if unit.file.has_only and not any(re.search(language.only, header) for header in headers):
            reading.skips.add("shadowed by .only")
    _gather(unit, helpers, reading, (unit,))
    return reading


def _gather(unit: Unit, helpers: Mapping[str, Unit], reading: TestContents, path: tuple[Unit, ...]) -> None:
    language = unit.file.language
    known = (unit.file.members.get(unit.groups, {}).get(name) or helpers.get(name) for name in unit.tokens)
    used = dict.fromkeys(helper for helper in known if helper and helper not in path)
    bindings = {bound_name(node): node for node in of_kind(unit.body, language.bindings)}
    reading.tokens += unit.tokens
    reading.helper_tokens += unit.tokens if len(path) > 1 else ()
    pending_exits, unreachable, asserted = 0, False, set[SgNode]()
    for node in of_kind(unit.body, (*language.calls, *language.statements, *language.exits)):
        around = list(takewhile(lambda outer: outer != unit.body, node.ancestors())) if node != unit.body else []
        if node.kind() in language.exits:
            kinds = {outer.kind() for outer in around}
            # `return expect(...)` and `return promise.then(...)` are ways to assert, not to leave.
            if not any(map(re.compile(_NESTED).search, kinds)) and (
                len(tokens_of(node.text(), language)) < 3 or not of_kind(node, language.calls)
            ):
                pending_exits += 1
                unreachable |= kinds <= {"expression_statement", "statement_list"}
            continue
        callee = callee_of(node)
        name = re.split(r"[.:]", callee)[-1]
        if re.search(language.skip_call, callee) and not any(_is_elsewhere(outer, node, language) for outer in around):
            reading.skips.add(callee)
        if not is_assertion(node, callee, language):
            reading.calls.add(name)
        elif asserted.isdisjoint(around):
            asserted.add(node)
            reading.exits, pending_exits = reading.exits + pending_exits, 0
            is_dead = unreachable or any(_never_runs(outer, unit) for outer in around)
            reading.assertions.append(_assertion(node, around, language, bindings, is_dead))
    for helper in used if len(path) < _DEPTH else ():
        _gather(helper, helpers, reading, (*path, helper))


def callee_of(node: SgNode) -> str:
    if named := node.field("macro") or node.field("function"):
        return "".join(named.text().split())
    arguments = node.field("arguments")
    return "".join(node.text().removesuffix(arguments.text()).split()) if arguments else ""


def _is_elsewhere(outer: SgNode, node: SgNode, language: TestSyntax) -> bool:
    return outer.field("consequence") in node.ancestors() and bool(re.match(language.elsewhere, outer.text()))


def is_assertion(node: SgNode, callee: str, language: TestSyntax) -> bool:
    return node.kind() in language.statements or bool(re.search(f"{language.asserts}|{language.reports}", callee))


def _never_runs(outer: SgNode, unit: Unit) -> bool:
    """A dead branch or loop, an inner function that nothing names, or a timer that nothing waits for."""
    text = outer.text()
    if outer.kind() in ("function_definition", "function_declaration", "function_item"):
        return outer.parent() == unit.body and unit.tokens.count(bound_name(outer)) == 1
    if re.match(r"set(Timeout|Immediate)\(", text):
        return not re.search(r"(?i)done|await|promise|timers|clock|\.(plan|end)\(", unit.text) and "()" in unit.header
    return bool(re.match(_DEAD, text))


def _assertion(
    node: SgNode, around: list[SgNode], language: TestSyntax, bindings: Mapping[str, SgNode], unreachable: bool
) -> Assertion:
    conditions = [outer for outer in around if outer.kind() in ("if_statement", "if_expression")]
    text = node.text()
    if conditions and re.search(language.reports, callee_of(node)):
        branch = conditions.pop(0)
        text = branch.text()[: branch.text().find((branch.field("consequence") or node).text())]
        node = branch.field("condition") or node
    tokens, void = tokens_of(text, language), None
    if unreachable:
        void = "cannot be reached"
    elif any(_swallows(outer, node) for outer in (node, *around)):
        void = "is wrapped in a handler"
    elif re.search(_ALWAYS, " ".join(tokens)) or _is_tautology(node, tokens, language, bindings):
        void = "is a tautology"
    is_optional = not re.search(_FAILS, callee_of(node)) and any(map(_is_one_sided, conditions))
    is_item = any(outer.kind() == "with_item" for outer in around)
    block = next((outer.field("body") for outer in around if outer.kind() == "with_statement" and is_item), None)
    watched = tokens_of(block.text(), language) if block else ()
    return Assertion(tokens, void, bool(conditions), is_optional, tuple(_operands(node)), watched)


def _is_one_sided(branch: SgNode) -> bool:
    return not branch.field("alternative") and "assert" not in (branch.field("condition") or branch).text()


def _swallows(outer: SgNode, node: SgNode) -> bool:
    if outer.kind() == "with_statement":
        hides = re.match(r"with [\w.]*(suppress|[rR]aises)\(.*\b(\w*Exception|AssertionError)\b", outer.text())
        return bool(hides) and outer.field("body") in node.ancestors()
    if (function := outer.field("function")) and function.text().endswith(".catch"):
        handler = outer.text().removeprefix(function.text())
        is_quiet = re.search("=>|function|console|noop", handler) and not re.search(_RETHROWS, handler)
        return bool(is_quiet) and outer.field("arguments") not in node.ancestors()
    handlers = [child for child in outer.children() if child.kind() in ("except_clause", "catch_clause")]
    inside = handlers and (body := outer.field("body")) and body in node.ancestors()
    catches = r"except\s*(:|.*\b(\w*Exception|AssertionError)\b)|catch\b"
    return bool(inside) and any(
        re.match(catches, handler.text()) and not re.search(_RETHROWS, handler.text()) for handler in handlers
    )


def _is_tautology(node: SgNode, tokens: tuple[str, ...], language: TestSyntax, bindings: Mapping[str, SgNode]) -> bool:
    """It looks at nothing but constants, or compares a thing with itself."""
    if node.kind() == "assert_statement" and node.named_children()[0].kind() in ("tuple", "string", "lambda"):
        return True
    names = [token for token in tokens if token.isidentifier()]
    if not any(map(re.compile(_FAILS).match, names)):
        passing = {"False", "false", "AssertionError"}.isdisjoint(names)
        if passing and all(_is_stock(name) or name == "ok" for name in names):
            return True

    def meaning(operand: tuple[str, ...]) -> tuple[str, ...]:
        binding = bindings.get(operand[0]) if len(operand) == 1 else None
        value = binding and (binding.field("value") or binding.field("right"))
        return tokens_of(value.text(), language) if value else operand

    operands = [meaning(tokens) for text in _operands(node) if (tokens := tokens_of(text, language))]
    return len(operands) > 1 and operands[0] == operands[1] and any(map(str.isidentifier, operands[0]))


def _is_stock(name: str) -> bool:
    """A project's own `assert_parses("1")` holds its subject inside."""
    return bool(re.fullmatch(_STOCK_ASSERTION if name.startswith("assert") else _VOCABULARY, name))


def _operands(node: SgNode) -> Iterator[str]:
    """The two sides of a comparison, or the arguments along a chain such as `expect(a).toBe(b)`."""
    kind, children = node.kind(), node.named_children()
    if kind in ("comparison_operator", "binary_expression"):
        yield from (child.text() for child in children)
    elif kind == "assert_statement":
        yield from _operands(children[0]) if children[0].kind() == "comparison_operator" else ()
    elif kind == "macro_invocation":
        inner = children[-1].children()[1:-1]
        yield from "".join("\0" if child.text() in (",", "==") else f" {child.text()}" for child in inner).split("\0")
    elif arguments := node.field("arguments"):
        function = node.field("function")
        if receiver := (function.field("object") if function else node.field("object")):
            yield from _operands(receiver)
        yield from (child.text() for child in arguments.named_children() if child.text() != "t")
