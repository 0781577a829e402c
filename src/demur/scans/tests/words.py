"""The words of a test's steps: its values, its names, and what each framework's words mean."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

RULES = tomllib.loads(Path(__file__).with_name("steps.toml").read_text(encoding="utf-8"))


@dataclass(eq=False)
class Word:
    text: str
    role: Literal["value", "name", "key", "call", "local", "relation"]
    """A `key` names a field or a parameter. A `local` is one of several variables that share a source."""
    group: object = None
    """The list or call within which its place matters."""
    is_free: bool = False
    """The source's new interface explains why only one version of the test has it."""
    has_arguments: bool = False


@cache
def _meaning(token: str) -> tuple[str, ...] | None:
    rows = RULES["meanings"].items()
    return next((tuple(meaning.split()) for meaning, words in rows if re.fullmatch(words, token, re.VERBOSE)), None)


def plain(token: str) -> list[Word]:
    """A name or an operator. A framework's word becomes what it means, which is often nothing."""
    if (meaning := _meaning(token)) is None:
        return [Word(token, "name" if token.isidentifier() and token not in RULES["keywords"] else "relation")]
    return [Word(each, "value" if each in ("true", "false", "null") else "relation") for each in meaning]


def in_one_group(words: list[Word]) -> list[Word]:
    group = object()
    for word in words:
        word.group = word.group or group
    return words


def compared(words: list[Word], is_negated: bool) -> list[Word]:
    """With at most one `not`. To equal true is to hold, and to equal false is not to."""
    bare = [word for word in words if word.text in ("true", "false", "null") and not word.group]
    negations = [word for word in dict.fromkeys(words) if word.text == "not" or (word in bare and word.text == "false")]
    dropped = {*negations, *(word for word in bare if word.text != "null")}
    kept = [word for word in words if word not in dropped and not (bare and word.text == "equal")]
    return [*kept, *[Word("not", "relation")] * ((len(negations) + is_negated) % 2)]
