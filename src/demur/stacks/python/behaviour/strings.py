"""Vary a string, with the words that the code tells apart and pieces of the tests' other strings."""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any

HUGE = 10**17 + 1  # a float cannot hold it
_PIECES = (*" \n\t-_./,:=#'\"\\%+*?&;@()[]{}<>$01aZéßİя字😀٣\xa0", "\r\n", "  ", "..", "e\u0301")
_TOKEN = r"\w+|\W"
_SAME_WITHOUT_CASE = str.maketrans("isk", "\u0131\u017f\u212a")
_MOST_PLACES = 16


class Strings:
    def __init__(self, dictionary: dict[str, Any], edit: str, lengths: list[int], chance: random.Random) -> None:
        """`edit` is the code of the edited statements, and `lengths` are those that the code may tell apart."""
        self.known: list[str] = []
        """Those that the tests use."""
        self.likely: list[str] = []
        """Whole values that the edit may tell apart from others."""
        self._words: list[str] = dictionary["words"]
        self._edited = list(dict.fromkeys([*dictionary["edited"], *(it for it in self._words if repr(it) in edit)]))
        self._pieces = list(dict.fromkeys(piece for each in self._words for piece in re.findall(_TOKEN, each)))[:60]
        self._known_words = {each.lower() for each in self._words}
        self._lengths, self._random = lengths, chance

    def at_the_edit(self, text: str, arriving: Sequence[str]) -> Iterator[str]:
        """With the edit's words at each part that arrives there, and then at each of its pieces or without one."""
        own = (each for each in arriving if each.strip() and each.lower() not in self._known_words)
        spans = [found.span() for each in own for found in re.finditer(f"(?i){re.escape(each)}", text)]
        pieces = [found.span() for found in re.finditer(_TOKEN, text)]
        for places, words in ((list(dict.fromkeys(spans)), self._edited[:8]), (pieces, self._edited[:3])):
            edits = [
                text[:start] + new + text[end:]
                for start, end in self._random.sample(places, min(len(places), _MOST_PLACES))
                for old in [text[start:end]]
                for new in ("", *(it for word in words for it in (word, word + old, old + word, f"{old} {word}")))
            ]
            yield from self._random.sample(edits, len(edits))

    def instead_of(self, text: str, beside: list[str], near: Callable[[int], Iterator[float]]) -> Iterator[str]:
        """`beside` has the words of the call's other strings, and `near` gives the neighbours of a number."""
        choice, tokens = self._random.choice, re.findall(_TOKEN, text) or [""]
        at = choice((self._random.randint(0, len(text)), len("".join(tokens[: self._random.randint(0, len(tokens))]))))
        numbers = []
        if digits := list(re.finditer(r"\d{1,20}", text)):
            run = choice(digits)
            others = (HUGE, *islice(near(int(run[0])), 8), f"0{run[0]}", f"{run[0]}.5")
            numbers = [f"{text[: run.start()]}{each}{text[run.end() :]}" for each in others]
        usual = ["", text + text, f" {text} ", text.swapcase(), text[:1], text + "\n", text + "é", text[:-1], text[1:]]
        usual += ["".join(each * 2 if not each.isalnum() else each for each in tokens), "".join(reversed(tokens)), " "]
        lines = text.splitlines(keepends=True)
        usual += [text[:at], "".join(lines[: self._random.randint(0, len(lines))])]
        usual += [((text or "a") * length)[:length] for length in self._lengths[:6]]
        usual += [text.translate(_SAME_WITHOUT_CASE), text.replace("\n", "\r\n"), text.upper()]
        named = (
            it for word in self._words[:10] for it in (word, text + word, word + text, text[:at] + word + text[at:])
        )
        pieces = [*map(choice, (self._words or _PIECES, self._pieces or _PIECES, _PIECES, _PIECES, tokens))]
        token = self._random.randrange(len(tokens))
        mixed = [each for it in pieces for each in (text[:at] + it + text[at:], it + text, text + it, it)]
        mixed += ["".join([*tokens[:token], piece, *tokens[token + 1 :]]) for piece in ("", *pieces)]
        shared = self._random.sample(beside, min(len(beside), 6)) if len(tokens) == 1 else []
        likely = self._random.sample(self.likely, min(len(self.likely), 8))
        turns = zip_longest(shared, likely, usual, named, numbers, mixed, (self._spliced(tokens) for _ in range(16)))
        return (each for turn in turns for each in turn if each not in (None, text))

    def reworded(self, text: str, beside: list[str]) -> str:
        """With one small change, mostly at a word that the code names or that stands `beside` it in the call."""
        chance, tokens = self._random, re.findall(_TOKEN, text)
        named = [at for at, each in enumerate(tokens) if each.strip().lower() in self._known_words or each in beside]
        at = chance.choice(chance.choice((named, named, ())) or range(len(tokens)))
        if chance.random() < min(len(tokens) / 150, 0.4):  # a shorter text is cheaper, and has fewer places to try
            return "".join(tokens[: chance.randint(0, at)] + tokens[chance.randint(at, len(tokens)) :])
        words = chance.choice((self._edited, self._words, beside)) or self._words or _PIECES
        token, word, piece = tokens[at], words[int(chance.random() ** 3 * len(words))], chance.choice(_PIECES)
        others = [word, f"{token} {word}", f"{word} {token}", token + word, word + token, token + piece, piece + token]
        joint = chance.choice(re.findall(r"(?<=\w)\W(?=\w)", chance.choice(self.known or [text])) or ["."])
        others += [token + joint + token, token * 2, token.swapcase(), token.translate(_SAME_WITHOUT_CASE)]
        tokens[at] = chance.choice([*others, ""])
        if chance.random() > 0.3:
            return "".join(tokens)
        lines = text.splitlines(keepends=True)
        line, other = chance.randrange(len(lines)), chance.choice(self.known or [text]).splitlines(keepends=True)
        whole = ["".join([*lines[:line], *new, *lines[line + 1 :]]) for new in ([], [chance.choice(other)])]
        return chance.choice([*whole, text.rstrip(), text.lower(), self._spliced(tokens)])

    def _spliced(self, tokens: list[str]) -> str:
        """With a few tokens replaced by some of its own, of another program's string, or of the code's."""
        chance = self._random
        start = chance.randint(0, len(tokens))
        other = re.findall(_TOKEN, chance.choice(chance.choice((self.known, self._words, ())) or ["".join(tokens)]))
        first = chance.randint(0, len(other)) * chance.randint(0, 1)
        part = other[first : first + chance.choice((0, 1, 2, 3, 5, len(other)))]
        return "".join([*tokens[:start], *part, *tokens[start + chance.choice((0, 0, 1, 1, 2, 4)) :]])
