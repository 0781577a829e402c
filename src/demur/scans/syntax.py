"""Read source in any language as a syntax tree, safely on any input, or as tokens that ignore its layout."""

import re
from functools import lru_cache
from itertools import pairwise

from ast_grep_py import SgNode, SgRoot

from demur.scans.repeats import without_repeats
from demur.stacks.common.syntax import TestSyntax

# Placing a node takes time in proportion to its line, so a minified bundle would take minutes.
MINIFIED = r"(?m)^.{5001,}"
_DEEPEST = 1000
DOUBLE_QUOTED, SINGLE_QUOTED = r'"(?:\\.|[^"\\\n])*"', r"'(?:\\.|[^'\\\n])*'"
_STRING = rf'''"""[\s\S]*?"""|\'\'\'[\s\S]*?\'\'\'|`(?:\\.|[^`\\])*`|{DOUBLE_QUOTED}|{SINGLE_QUOTED}'''
_REST = r"\d[\d_]*(?:\.\d+)?(?:[eE][-+]?\d+)?|\w+|[=!<>]=+|&&|\|\||[^\s,;(){}]"


@lru_cache(maxsize=64)
def parse(text: str, grammar: str) -> SgNode:
    text = text.encode(errors="replace").decode()  # an escape in JSON can give half of a character
    return SgRoot(_shallow(without_repeats(text), grammar), grammar).root()


def is_too_deep(text: str, grammar: str) -> bool:
    return _shallow(text, grammar) != text and is_broken(parse(text, grammar))


def _shallow(text: str, grammar: str) -> str:
    """Nesting that would abort the parser, or keep it for minutes, is broken up. The rest keeps its place."""
    opened, spoilt = list[int](), list[int]()
    for bracket in re.finditer(r"([\[({])|[\])}]", text) if sum(map(text.count, "[({")) > _DEEPEST else ():
        if not bracket[1]:
            del opened[-1:]
        elif len(opened) < _DEEPEST:
            opened.append(bracket.start())
        else:
            spoilt += opened[_DEEPEST // 10 :]
            opened[_DEEPEST // 10 :] = [bracket.start()]
    text = " ".join(text[start + 1 : end] for start, end in pairwise([-1, *sorted(spoilt), len(text)]))
    return re.sub(r"(?m)^(?: |[-?:][ \t]){120}.*", "{", text) if grammar == "yaml" else text


def is_broken(root: SgNode) -> bool:
    """The parser carries on past an error, so what is found in such a tree holds, and what is not proves nothing."""
    return bool(root.find(kind="ERROR")) or any(map(_is_made_up, root.find_all(regex="^$")))


def _is_made_up(empty: SgNode) -> bool:
    """A token that the parser had to make up has no text. Nor has the inside of an empty string or comment."""
    if empty.kind().endswith(("content", "comment", "body")):
        return False
    parent = empty.parent()  # slow in a deep tree, so it is not asked of every node
    return bool(parent and parent.text().strip("\n"))


def line_of(node: SgNode) -> int:
    return node.range().start.line + 1


def lines_of(node: SgNode, first: int = 1) -> range:
    """`first` is the line of the file on which the parsed text starts."""
    span = node.range()
    return range(first + span.start.line, first + span.end.line + 1)


def span_of(node: SgNode) -> tuple[int, int]:
    """Where it starts and ends, in characters."""
    return node.range().start.index, node.range().end.index


def of_kind(node: SgNode, kinds: tuple[str, ...]) -> list[SgNode]:
    return node.find_all(any=[{"kind": kind} for kind in kinds]) if kinds else []


def enclosing(node: SgNode, kinds: tuple[str, ...]) -> SgNode | None:
    return next((outer for outer in node.ancestors() if outer.kind() in kinds), None)


def bound_name(node: SgNode) -> str:
    """The name that a definition or an assignment gives; the last part of `self.total`."""
    target = next(filter(None, map(node.field, ("name", "left", "pattern", "key"))), None)
    return target.text().rpartition(".")[2] if target else ""


def tokens_of(text: str, language: TestSyntax) -> tuple[str, ...]:
    """Without what a formatter can change: spacing, comments, commas and brackets. A string starts with one `"`."""
    found = re.finditer(f"(?P<string>{_STRING})|(?P<comment>{language.comment})|{_REST}", text)
    return tuple('"' + each[0].strip("\"'`") if each["string"] else each[0] for each in found if not each["comment"])


def outline_of(text: str, language: TestSyntax) -> str:
    """On one line, with no comments and every string emptied."""
    return " ".join(re.sub(f"({_STRING})|{language.comment}", lambda match: '""' if match[1] else "", text).split())


def compact(text: str) -> str:
    """Code without comments or spaces, and with every quote a double one."""
    pieces = re.findall(rf"""{DOUBLE_QUOTED}|{SINGLE_QUOTED}|(?://|#).*|[^\s"'#/]+|\S""", text)
    return "".join(piece for piece in pieces if not piece.startswith(("#", "//"))).replace("'", '"')


def is_literal(token: str) -> bool:
    return token[0] == '"' or token[0].isdigit()


def is_word(token: str) -> bool:
    return is_literal(token) or token.isidentifier()
