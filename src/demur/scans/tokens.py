"""Source text as tokens, in any language: for comparing code whatever its layout, and for finding its literals."""

import re

from demur.stacks.common.syntax import TestSyntax

DOUBLE_QUOTED, SINGLE_QUOTED = r'"(?:\\.|[^"\\\n])*"', r"'(?:\\.|[^'\\\n])*'"
_STRING = rf'''"""[\s\S]*?"""|\'\'\'[\s\S]*?\'\'\'|`(?:\\.|[^`\\])*`|{DOUBLE_QUOTED}|{SINGLE_QUOTED}'''
_REST = r"\d[\d_]*(?:\.\d+)?(?:[eE][-+]?\d+)?|\w+|[=!<>]=+|&&|\|\||[^\s,;(){}]"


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
