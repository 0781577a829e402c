"""Calls, and the SQL and commands in string literals, in any language with a grammar."""

import re
from collections.abc import Iterator

from ast_grep_py import SgNode

from demur.scans.danger import shell, sql
from demur.scans.danger.rules import UNKNOWN, CodeStatement, ScannedFile
from demur.scans.syntax import compact, is_broken, lines_of, of_kind, parse
from demur.stacks.common.syntax import all_syntaxes

_DEEPEST = 150  # finding what a node is part of takes time with the cube of its depth
_JOINED = ("concatenated_string", "chained_string", "parenthesized_expression")
_SUMS = ("binary_operator", "binary_expression", "binary", "additive_expression")
_LISTS = ("list", "tuple", "array", "array_expression", "literal_value", "array_initializer")
_HOLDS_WORDS = r"""(?x) (value_)?arguments? | argument_list | token_tree | call_suffix | \w*splat\w* | spread_element
    | variadic_argument | reference_expression | composite_literal | literal_element | string_array
    | \w*array_creation\w* | array_element_initializer"""
_PASSES_WORDS = r"(List\.of|Arrays\.asList|listOf|arrayOf|vec|str|String|(os\.path\.)?expanduser)"
# Expressions whose value a shell would know.
_KNOWN = {
    "$HOME": r"""(?x) ([\w.:]*\b(Path\.home|homedir|home_dir)\(\) | Dir\.home
        | [\w.:]*(?i:env|environ|getenv|getProperty)(\.get)?\W+(HOME|user\.home)\W*)""",
    "python": r"sys\.executable",
    "node": r"process\.execPath",
}
_HOLES = ("interpolation", "template_substitution")
_QUOTES = r"""(?s)\A(?:[a-zA-Z@$]{0,2}#*("{3}|'{3}|["'`])(.*)\1#*|%[a-zA-Z]?\W(.*)\W)\Z"""
_LINK = r"attribute|member_expression|field_expression|selector_expression|call.*|method_invocation"

# A string is known by its sink: the function that it is passed to, or the name that it is given.
_RUNS_SQL = r"(?i)sql|exec|query|\braw|prepare|statement|stmt|\b(text|run|update|delete)$"
_RUNS_COMMANDS = r"""(?ix)(\b|_)(system|popen\w*|runV?|call|check_(call|output)|get(status)?output|passthru|proc_open
    |exec(a|File|Command|[lv]p?e?)?(A?Sync)?|spawn(Sync)?|sh|shell|sudo|capture[23]e?|Command(Context|::new)?
    |Process(Builder|\.Start|StartInfo)?|cmd|args|argv|script|subprocess_\w+|shlex\.split)$|^\$$"""
_ONLY_TEXT = r"""(?ix)(\b|_)(log|logger|logging|console|print(ln|f)?|puts|echo|warn(ing)?|info|debug|raise|panic
    |assert\w*|expect|t|_|gettext|re|regexp?|match|test|includes?|contains|startswith|indexOf|replace|help|label
    |title|description|message|msg|placeholder|hint|example|className)\b|(Error|Exception)f?$"""
_FORMATS = r"(?i)\b(format|Sprintf|dedent|strip|squish|trim\w*)$"
_LOOKS_LIKE_SQL = (
    r"(?i)(\s|--.*\n)*(with|begin|do|set|pragma|create|alter|drop|truncate|delete|update|insert|select|grant|revoke)\b"
)


def statements(scanned: ScannedFile, language: str) -> Iterator[CodeStatement]:
    root = parse(scanned.text, language)
    if is_broken(root):
        yield CodeStatement("unparsed", f"it does not parse as {language}", lines_of(root))
    if language == "rust":
        for module in root.find_all(kind="mod_item", follows={"regex": r"^#\[cfg\(test\)\]"}):
            scanned.test_lines.update(lines_of(module))
    syntax = all_syntaxes()[language]
    source = _Source(scanned, syntax.calls, syntax.strings)
    calls, strings = of_kind(root, syntax.calls), of_kind(root, syntax.strings)
    deep = set[int]()
    for node in (*calls, *strings):
        if lines_of(node).start not in deep and len(above := node.ancestors()) > _DEEPEST:
            holders = (each for each in above[-_DEEPEST // 3 :] if re.search("statement|declaration", each.kind()))
            deep.update(lines := lines_of(next(holders, above[-2])))
            yield CodeStatement("excessive", f"line {lines.start} is nested too deeply", lines)
    for call in calls:
        if lines_of(call).start not in deep and scanned.concerns(lines_of(call)):
            yield from source.of_call(call)
    seen = set()
    for string in (string for string in strings if lines_of(string).start not in deep):
        whole = source.whole(string)
        if scanned.concerns(lines_of(whole)) and (start := whole.range().start.index) not in seen:
            seen.add(start)
            yield from source.of_string(whole)


class _Source:
    def __init__(self, scanned: ScannedFile, calls: tuple[str, ...], strings: tuple[str, ...]) -> None:
        self.scanned, self.calls, self.strings = scanned, calls, strings

    def of_call(self, call: SgNode) -> Iterator[CodeStatement]:
        callee, arguments = _parts(call)
        chain = call
        while (parent := chain.parent()) and re.fullmatch(_LINK, parent.kind()) and _starts_with(parent, chain):
            chain = parent
        if self.scanned.is_hinted("call", f"{callee}("):
            text = callee + (f"({_compact(arguments).removeprefix('(').removesuffix(')')})" if arguments else "()")
            context = _only_state(call) + _compact(chain)
            yield CodeStatement("call", text.replace(",)", ")"), lines_of(call), callee, context)
        if arguments and re.search(_RUNS_COMMANDS, callee):
            # Rust adds the arguments one call at a time.
            links = chain.find_all(kind="arguments") if callee.endswith("::new") else [arguments]
            words = [word for link in sorted(links, key=lambda n: n.range().start.index) for word in self.words(link)]
            if re.search(r"Start(Info)?$", callee):  # .NET takes all the arguments in one string
                words = " ".join(words).split()
            is_preceded = bool(re.search(r"(Context|exec[lv]p?e?)$", callee))  # by a context, or the program's path
            yield from shell.of_words(self.scanned, words[is_preceded:], lines_of(chain))

    def of_string(self, node: SgNode) -> Iterator[CodeStatement]:
        text, lines = self.value(node), lines_of(node)
        sink = "system" if node.kind() in ("subshell", "shell_command_expression") else self.sink(node)
        if sink is None or re.search(_ONLY_TEXT, sink):
            return
        item = outer if (outer := node.parent()) and outer.kind() == "literal_element" else node
        parent = item.parent()
        in_list = parent is not None and parent.kind() in _LISTS
        if re.search(_RUNS_COMMANDS, sink):
            if parent and in_list and not item.prev_all()[1:]:
                yield from shell.of_words(self.scanned, self.words(parent), lines_of(parent))
            elif not in_list and not any(other.kind() in self.strings for other in node.prev_all()):
                found = shell.statements(self.scanned, text.replace(UNKNOWN, "$value"), lines.start)
                yield from (statement._replace(lines=lines) for statement in found if statement.kind != "unparsed")
        if (verb := re.match(_LOOKS_LIKE_SQL, text)) and self.is_sql(verb[2], text, sink):
            certain = verb[2].isupper() and bool(re.search(_RUNS_SQL, sink))
            # Adjacent literals make one line of several, so the whole string is read and then placed.
            everything = ScannedFile(self.scanned.path, self.scanned.text, self.scanned.rules)
            aligned = text.count("\n") == len(lines) - 1
            for statement in sql.statements(everything, text, lines.start, certain):
                if not (re.match("DELETE|UPDATE", statement.text) and self.gains_a_where(node, sink)):
                    yield statement if aligned else statement._replace(lines=lines)

    def is_sql(self, verb: str, text: str, sink: str) -> bool:
        """A label starts with one capital, and a list of CSS classes may start with truncate."""
        return bool(
            re.search(_RUNS_SQL, sink)
            or (verb.isupper() and len(text.split()) > 1)
            or (verb.islower() and verb != "truncate" and re.search(r";|_|\bif exists\b|\bset \w+ ?=", text))
        )

    def gains_a_where(self, node: SgNode, sink: str) -> bool:
        """Whether the string is only the start of a statement, to which the code adds a condition."""
        parent = node.parent()
        if parent and "argument" in parent.kind() and not re.search("append|push|write|builder", sink, re.IGNORECASE):
            return False
        scope = next((above for above in node.ancestors() if re.search("function|method", above.kind())), None)
        after = self.scanned.text[node.range().end.index :]
        rest = after[: scope.range().end.index - node.range().end.index] if scope else after[:2000]
        return bool(
            re.search(r"""["'`](\s|\\n|\$?\{\w+\})*(where|and)\b""", rest, re.IGNORECASE)
            or re.search(rf"\b{re.escape(sink)}\s*(\+|<<|\.=)", rest)
        )

    def whole(self, node: SgNode) -> SgNode:
        """The concatenation that a literal is part of."""
        while (parent := node.parent()) and (parent.kind() in _JOINED or _is_sum(parent)):
            node = parent
        return node

    def value(self, node: SgNode) -> str:
        parts = [child for child in node.children() if child.is_named() and "comment" not in child.kind()]
        if node.kind() in _JOINED or _is_sum(node):
            return "".join(map(self.value, parts))
        if node.kind() not in self.strings:
            return _known(node.text())
        text = node.text()
        for part in parts:
            if part.kind() in _HOLES:
                text = text.replace(part.text(), _known(part.text().strip("$#{}")) + "\n" * part.text().count("\n"), 1)
        if "heredoc" in node.kind():
            return re.sub(r"\A<<<.*|\w+\s*\Z", "", text)
        quoted = re.match(_QUOTES, text)
        text = (quoted[2] or quoted[3] or "") if quoted else text
        return re.sub(r"\\([nrt\n\"'`])", lambda escape: {"n": "\n", "r": "", "t": " "}.get(escape[1], escape[1]), text)

    def words(self, node: SgNode) -> list[str]:
        """The command's words in an argument, however the language spells a list."""
        kind, items = node.kind(), node.named_children()
        if kind in self.calls and (parts := _parts(node))[1]:
            if re.fullmatch(_PASSES_WORDS, parts[0]):
                return self.words(parts[1])
            if parts[0].endswith(('".split', "shlex.split")) and (line := of_kind(node, self.strings)):
                return self.value(line[0]).replace(UNKNOWN, "$value").split()
        is_joined = _is_sum(node) and any(item.kind() in _LISTS for item in items)
        if kind == "bare_string":
            return [node.text()]
        if not (kind in _LISTS or is_joined or re.fullmatch(_HOLDS_WORDS, kind)):
            return [self.value(node).replace(UNKNOWN, "$value")]
        wanted = (item for item in items if not re.search("comment|keyword|type|dimensions", item.kind()))
        return [word for item in wanted for word in self.words(item)]

    def sink(self, node: SgNode) -> str | None:
        """None for a string that nothing can run: a docstring, an attribute in markup, one side of a comparison."""
        if node.kind() == "heredoc_body":
            opening = self.scanned.text.split("\n")[node.range().start.line]
            return found[1] if (found := re.search(r"([\w.]+)[\s(=]*<<", opening)) else ""
        for depth, above in enumerate(node.ancestors()[:6]):
            kind = above.kind()
            if re.search("jsx|comparison|literal_type|case", kind) or (depth == 0 and kind == "expression_statement"):
                return None
            if kind in _SUMS and re.search("[=!]=", "".join(c.text() for c in above.children() if not c.is_named())):
                return None
            if kind in self.calls and not re.search(_FORMATS, callee := _parts(above)[0]):
                return callee
            if re.search("assignment|declarator|_spec|let_decl|var_decl|keyword_arg|pair|const_item", kind):
                return re.split(r"\s*[:=]", above.text(), maxsplit=1)[0].strip("\"'").rpartition(" ")[2]
            if re.search("statement|block", kind):
                break
        return ""


def _known(expression: str) -> str:
    return next((value for value, pattern in _KNOWN.items() if re.fullmatch(pattern, expression)), UNKNOWN)


def _is_sum(node: SgNode) -> bool:
    return node.kind() in _SUMS and any(child.kind() in ("+", ".") for child in node.children())


def _starts_with(outer: SgNode, inner: SgNode) -> bool:
    return outer.range().start.index == inner.range().start.index


def _parts(call: SgNode) -> tuple[str, SgNode | None]:
    """What is called, and its arguments."""
    children = [child for child in call.children() if child.kind() not in ("new", "do_block", "block", "!")]
    has_arguments = len(children) > 1 and re.search("argument|suffix|token_tree|template", children[-1].kind())
    callee = "".join(map(_compact, children[:-1] if has_arguments else children))
    return callee[-300:], children[-1] if has_arguments else None


def _compact(node: SgNode) -> str:
    return compact(node.text()[:4000])


def _only_state(call: SgNode) -> str:
    """Django can drop a model from its own state and leave the database alone."""
    holders = (above for above in call.ancestors()[:2] if above.kind() in ("keyword_argument", "assignment"))
    is_state = any(holder.text().startswith("state_operations") for holder in holders)
    return "state_operations=" if is_state else ""
