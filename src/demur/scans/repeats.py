"""Find long repeats, on which a parser's error recovery takes time with the square of their length."""

import re
from collections.abc import Iterator

_LONGEST_PIECE, _STRIDE, _KEPT = 200, 2000, 1000


def long_repeats(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of the middle of each stretch that is one piece over and over."""
    start = 0
    while start < len(text) - _STRIDE:
        sample, end = text[start : start + _STRIDE], start
        if (before := text.rfind(sample, max(start - _LONGEST_PIECE, 0), start + _STRIDE - 1)) >= 0:
            pair = text[before:start] * 2  # so that an even number of quotes goes
            while text.startswith(pair, end + _KEPT // len(pair) * len(pair)):
                end += len(pair)
            yield start, end
        start = end + _STRIDE


def without_repeats(text: str) -> str:
    """With spaces in their place, so that all the rest keeps its line and its offset."""
    parts, done = list[str](), 0
    for start, end in long_repeats(text):
        parts += [text[done:start], re.sub(".", " ", text[start:end])]
        done = end
    return "".join([*parts, text[done:]])
