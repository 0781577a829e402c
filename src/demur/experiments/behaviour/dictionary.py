"""The numbers and strings that a function's code tells apart, from which a driver makes its inputs."""

import random
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from typing import Any

from demur.core.record import Record

_MOST_NUMBERS, _MOST_WORDS, _LONGEST_WORD, _LONGEST_LITERAL, _EXAMPLES = 30, 80, 60, 4000, 5
_STRING = re.compile(r"(?s)([a-zA-Z]*)(\"\"\"|'''|[\"'`/])(.*)\2[a-z]*")
_ESCAPE = re.compile(r"\\(?:u\{?([\da-fA-F]{4})\}?|x([\da-fA-F]{2})|(.))")
_KNOWN_ESCAPE = re.compile(r"\\(?:u\{?\w{4}\}?|x\w\w|[nrt0\\'\"`])")  # Python keeps the backslash of any other
_LETTERS = {"n": "\n", "r": "\r", "t": "\t", "0": "\0"}
_FRAGMENT = re.compile(r"\\u\w{4}|\\x\w\w|\\[^a-zA-Z]|\\[nrt]|(?<!\\)\w+|[^\w|()[\]*+?{}^$\\]")
_LIKE_A_PATTERN = r"\\[\w.]|[\])][*+?{]|\(\?|^\^.|^\[.+\]$"
_CATEGORIES = {"CATEGORY_DIGIT": "0179", "CATEGORY_SPACE": " \t\n", "CATEGORY_NOT_WORD": " -."}
_ANY = "aZ1_"

Value = int | float | str


class Dictionary(Record, frozen=True):
    """In each list, what only one version has comes first, and then what stands near the edit."""

    numbers: list[int | float]
    words: list[str]
    edited: list[str]
    """Those of the words that only one version has."""
    near: list[str]
    """The names and words on and beside the edited lines."""


def dictionary_of(old: list[str], new: list[str], near: str) -> Dictionary:
    """`old` and `new` are the source of each version's literals, and `near` is the code around the edit."""
    before, after = ({value for text in side for value in _values(text)} for side in (old, new))
    literals = sorted(dict.fromkeys(old + new), key=lambda text: text not in near)
    values = dict.fromkeys(value for text in literals for value in _values(text))
    ranked = sorted(values, key=lambda value: value in before and value in after)
    numbers = [each for each in ranked if not isinstance(each, str) and each < 2**63][:_MOST_NUMBERS]
    words = [each for each in ranked if isinstance(each, str) and 0 < len(each) <= _LONGEST_WORD]
    if re.search(r"\b(charCodeAt|codePointAt|ord|code)\b", near):
        words[:0] = (chr(each) for each in numbers if isinstance(each, int) and 8 < each < 0xD800)
    edited = [each for each in words[:_MOST_WORDS] if (each in before) != (each in after)]
    return Dictionary(numbers, words[:_MOST_WORDS], edited, list(dict.fromkeys(re.findall(r"\w{4,}", near))))


@lru_cache(4096)
def _values(literal: str) -> list[Value]:
    """A number, a string's constant parts, or what a regular expression matches."""
    if not (string := _STRING.fullmatch(literal)):
        readers: tuple[Callable[[str], Value], ...] = (lambda text: int(text, 0), float)
        for read in readers:
            with suppress(ValueError):
                return [read(literal.removesuffix("n"))]
        return []
    prefix, quote, text = string[1].lower(), string[2], string[3][:_LONGEST_LITERAL]
    text = text if "r" in prefix or quote == "/" else _KNOWN_ESCAPE.sub(lambda it: _unescaped(it[0]), text)
    words = re.split(r"\$?\{.*?\}", text) if "f" in prefix or quote == "`" else [text]
    if quote == "/" or any(re.search(_LIKE_A_PATTERN, word) for word in words):
        words = [*map(_unescaped, _FRAGMENT.findall(text)), *_matches(text)]
    return [word.encode(errors="ignore").decode() for word in words]  # JSON cannot hold half a surrogate pair


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda it: _LETTERS.get(it[3], it[3]) if it[3] else chr(int(it[1] or it[2], 16)), text)


def _matches(pattern: str) -> Iterator[str]:
    """They are made from its parse tree. The pattern is never run, since that can take any time."""
    chance, flags = random.Random(0), re.VERBOSE if "\n " in pattern else 0
    with suppress(re.error, OverflowError, RecursionError), warnings.catch_warnings(action="ignore"):
        tree = import_module("re._parser").parse(re.sub(r"\(\?<(?=\w)", "(?P<", pattern), flags)
        yield from [_match(tree, chance) for _ in range(_EXAMPLES)]


def _match(tree: Any, chance: random.Random) -> str:
    text = ""
    for operator, value in tree:
        match str(operator):
            case "LITERAL":
                text += chr(value)
            case "RANGE":
                text += chr(chance.choice(value))
            case "CATEGORY":
                text += chance.choice(_CATEGORIES.get(str(value), _ANY))
            case "IN" if str(value[0][0]) != "NEGATE":
                text += _match([chance.choice(value)], chance)
            case "IN" | "ANY" | "NOT_LITERAL":
                text += chance.choice(_ANY)
            case "BRANCH":
                text += _match(chance.choice(value[1]), chance)
            case "SUBPATTERN":
                text += _match(value[-1], chance)
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, repeated = value
                count = chance.choice((least, least + 1, most if most < _LONGEST_WORD else least + 2))
                text += _match(repeated, chance) * min(count, most, _LONGEST_WORD)
    return text[:_LONGEST_WORD]
