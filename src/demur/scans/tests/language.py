"""One language's entry in languages.toml, and its source as tokens."""

import re
from functools import cache
from pathlib import Path

import msgspec
from ast_grep_py import SgNode

from demur.core.record import Record
from demur.scans.syntax import family_of, language_of

_NEVER = "(?!)"
_STRING = r'''"""[\s\S]*?"""|\'\'\'[\s\S]*?\'\'\'|`(?:\\.|[^`\\])*`|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*\''''
_REST = r"\d[\d_]*(?:\.\d+)?(?:[eE][-+]?\d+)?|\w+|[=!<>]=+|&&|\|\||[^\s,;(){}]"


class Language(Record, frozen=True, kw_only=True):
    comment: str
    discovered: str
    """Paths in which a runner looks for tests."""
    functions: tuple[str, ...]
    groups: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()
    blocks: str | None = None
    """Calls that declare a test or a group by a title and a function."""
    test: str
    """Matches a test's header, after those of its groups, one on each line."""
    group: str = ""
    """Matches the header of a group that is searched for tests."""
    skip_mark: str = _NEVER
    skip_call: str = _NEVER
    skip_file: str = _NEVER
    elsewhere: str = _NEVER
    """A skip, or the opening of an `if`, that holds only where demur does not run."""
    only: str = _NEVER
    calls: tuple[str, ...]
    statements: tuple[str, ...] = ()
    asserts: str
    reports: str = _NEVER
    """Calls that fail a test outright, so that the `if` around them is the assertion."""
    exits: tuple[str, ...]
    bindings: tuple[str, ...]
    definitions: tuple[str, ...]
    imports: tuple[str, ...]
    inline: str | None = None
    """A sign that a source file holds tests."""

    def tokens(self, text: str) -> tuple[str, ...]:
        """Without what a formatter or a comment can change: spacing, quotes, commas and brackets."""
        found = re.finditer(f"(?P<string>{_STRING})|(?P<comment>{self.comment})|{_REST}", text)
        return tuple(
            '"' + match[0].strip("\"'`") if match["string"] else match[0] for match in found if not match["comment"]
        )

    def bare(self, text: str) -> str:
        """On one line, with no comments and every string emptied."""
        emptied = re.sub(f"({_STRING})|{self.comment}", lambda match: '""' if match[1] else "", text)
        return " ".join(emptied.split())


@cache
def _languages() -> dict[str, Language]:
    return msgspec.toml.decode(Path(__file__).with_name("languages.toml").read_bytes(), type=dict[str, Language])


def language_for(path: str) -> Language | None:
    grammar = language_of(path)
    return _languages().get(family_of(grammar)) if grammar else None


def of_kind(node: SgNode, kinds: tuple[str, ...]) -> list[SgNode]:
    return node.find_all(any=[{"kind": kind} for kind in kinds]) if kinds else []


def bound_name(node: SgNode) -> str:
    """The name that a definition or an assignment gives; the last part of `self.total`."""
    target = next(filter(None, map(node.field, ("name", "left", "pattern", "key"))), None)
    return target.text().rpartition(".")[2] if target else ""


def is_literal(token: str) -> bool:
    return token[0] == '"' or token[0].isdigit()


def is_word(token: str) -> bool:
    return is_literal(token) or token.isidentifier()
