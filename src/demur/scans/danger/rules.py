"""The rules, and the files and statements that they are matched against."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from demur.core.errors import UsageError
from demur.core.record import Record

_DATA = tomllib.loads(Path(__file__).with_name("rules.toml").read_text("utf-8"))
_REHEARSAL = r"(?i) (--?dry-?run(?!=(false|none))|--help|-DdryRun)\b"
UNKNOWN = "__value__"
"""Stands for whatever a template or a concatenation fills in."""


class CodeStatement(NamedTuple):
    """Something that a file does, with its comments and layout gone."""

    kind: Literal["sql", "command", "call", "unparsed", "excessive"]
    """The last two are text that was not read: it does not parse, or is past a limit. `text` then says why."""
    text: str
    lines: range
    head: str = ""
    """The callee of a call, or SQL without its strings and parentheses."""
    context: str = ""
    """For a call, the whole chain that it is part of."""


class Rule(Record, frozen=True, forbid_unknown_fields=True):
    does: str
    words: str = ""
    sql: str = ""
    command: str = ""
    call: str = ""
    also: tuple[str, ...] = ()
    unless: str = ""
    paths: str = ""
    any_target: bool = False
    if_narrower: bool = False

    def is_hinted(self, lowered: str) -> bool:
        """The cheap test that comes before any parser."""
        words = self.words.lower().split()
        return not words or any(word in lowered and _start_of(word).search(lowered) for word in words)

    def matches(self, statement: CodeStatement, path: str) -> bool:
        pattern = getattr(self, statement.kind, "")
        if not pattern or (statement.kind == "command" and re.search(_REHEARSAL, statement.text)):
            return False
        head = statement.head or statement.text
        whole = statement.context or head
        return bool(
            _compiled(pattern, "$" if statement.kind == "call" else "(?:[ ]|$)").match(head)
            and _compiled(self.paths).search(path)
            and all(_compiled(part).search(whole) for part in self.also)
            and not (self.unless and _compiled(self.unless).search(whole))
        )


def load_rules(added: Iterable[dict[str, Any]]) -> list[Rule]:
    return msgspec.convert(_DATA["rules"], list[Rule]) + [_checked(*entry) for entry in enumerate(added, 1)]


def _checked(number: int, entry: dict[str, Any]) -> Rule:
    try:
        rule = msgspec.convert(entry, Rule)
        if sum(map(bool, (rule.sql, rule.command, rule.call))) != 1:
            raise ValueError("it needs exactly one of `sql`, `command` and `call`")
        for pattern in (rule.sql, rule.command, rule.call, rule.unless, rule.paths, *rule.also):
            re.compile(_expanded(pattern))
            _compiled(pattern)
    except (ValueError, OverflowError, RecursionError, re.error) as error:
        remedy = "Correct it in the policy; docs/scans.md gives the form."
        raise UsageError(f"rule {number} of `danger.rules` is malformed: {error}", remedy) from None
    return rule


@cache
def _start_of(word: str) -> re.Pattern[str]:
    """Not within another word, as rm is in format; but the n of an escaped line break is no letter."""
    return re.compile(rf"{re.escape(word)}(?<!(?<!\\)[a-z]{re.escape(word)})")


@cache
def _compiled(pattern: str, ending: str = "") -> re.Pattern[str]:
    flags = "".join(re.findall(r"^\(\?[a-z]+\)", pattern))
    return re.compile(f"{flags}(?:{_expanded(pattern.removeprefix(flags))}){ending}", re.IGNORECASE)


def _expanded(pattern: str) -> str:
    def term(found: re.Match[str]) -> str:
        # An escaped space means the same in a verbose pattern as in a plain one.
        return "(?:{})".format(_expanded(_DATA["terms"][found[1]].replace(" ", r"\ ")))

    return re.sub(f"(?<!P)<({'|'.join(_DATA['terms'])})>", term, pattern)


@dataclass
class ScannedFile:
    path: str
    text: str
    rules: list[Rule]
    touched: set[int] | None = None
    """The lines to look at; None for all."""
    test_lines: set[int] = field(default_factory=set)
    """Tests that live in a source file, as Rust's do."""

    def __post_init__(self) -> None:
        self.text = self.text.replace("\r\n", "\n")
        if "\r" in self.text:  # it ends a comment for a database, though git counts no line there
            self.text, self.touched = self.text.replace("\r", "\n"), None

    def concerns(self, lines: range) -> bool:
        return self.touched is None or not self.touched.isdisjoint(lines)

    def is_hinted(self, kind: str, text: str) -> bool:
        lowered = text.lower()
        return any(getattr(rule, kind) and rule.is_hinted(lowered) for rule in self.rules)


def lines_between(text: str, start: int, end: int) -> range:
    ends = _line_ends(text)
    return range(bisect_left(ends, start) + 1, bisect_left(ends, end) + 2)


@lru_cache(maxsize=1)
def _line_ends(text: str) -> list[int]:
    return [found.start() for found in re.finditer("\n", text)]
