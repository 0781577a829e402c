"""The rules, and the statements that they are matched against."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from demur.core.errors import UsageError
from demur.core.record import Record
from demur.scans.patterns import lazy

_DATA = tomllib.loads(Path(__file__).with_name("rules.toml").read_text("utf-8"))
_REHEARSAL = lazy(r" (--?dry-?run(?!=(false|none))|--help|-DdryRun)\b", re.IGNORECASE)


class CodeStatement(NamedTuple):
    """Something that a file does, with its comments and layout gone."""

    kind: Literal["sql", "command", "call", "unparsed"]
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
        if not pattern or (statement.kind == "command" and _REHEARSAL.search(statement.text)):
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
    flags = re.match(r"(\(\?[a-z]+\))?", pattern)
    assert flags
    return re.compile(f"{flags[0]}(?:{_expanded(pattern[flags.end() :])}){ending}", re.IGNORECASE)


def _expanded(pattern: str) -> str:
    def term(found: re.Match[str]) -> str:
        # An escaped space means the same in a verbose pattern as in a plain one.
        return "(?:{})".format(_expanded(_DATA["terms"][found[1]].replace(" ", r"\ ")))

    return re.sub(f"(?<!P)<({'|'.join(_DATA['terms'])})>", term, pattern)
