"""Rank the tests and docstrings by the words that they share with a function's edit, and read them on demand."""

from __future__ import annotations

import ast
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

from .examples import FUNCTIONS
from .names import Names, source_at
from .programs import tree_of, unpacked
from .project import JOB, ROOT
from .written import Reader

_MOST_FILES, _MOST_PROGRAMS, _MOST_STRINGS = 150, 60, 30
_STRING = r"""(["'])((?:(?!\1)[^\\\n]){1,200})\1"""
_WORD = re.compile(r"[A-Z]?[a-z]{2,}")


class Passage(NamedTuple):
    """A test, or a docstring with examples."""

    path: str
    line: int
    text: str


class Passages:
    def __init__(self, names: Names, modules: Iterable[str]) -> None:
        self._names, self._modules = names, list(dict.fromkeys(modules))
        self._programs: dict[Passage, list[str]] = {}

    @cached_property
    def _words(self) -> dict[Passage, set[str]]:
        concerned = [ROOT / path for path in JOB["test_files"] if path.endswith(".py")]
        beside = (
            each
            for folder in dict.fromkeys(each.parent for each in concerned)
            for each in sorted(folder.glob("*test*.py"))
        )
        paths = [str(each.relative_to(ROOT)) for each in islice(dict.fromkeys([*concerned, *beside]), _MOST_FILES)]
        found = [
            each for path in paths for each in _passages(path, r"^(?:[ \t]*@.*\n(?:[ \t)\]].*\n)*?)?[ \t]*def (?=test)")
        ]
        found += (
            each for path in self._modules for each in _passages(path, r"^[ \t]*(?:def|class) ") if ">>>" in each.text
        )
        return {each: _words_in(f"{each.path} {each.text}") for each in found}

    def likeliest(self, names: list[str], near: list[str]) -> list[Passage]:
        """`names` are the function's and its callers', and `near` the words around the edit. Rare words count most."""
        own, others = _words_in(names[0]), _words_in(" ".join([*names, *near]))
        counts = Counter(word for words in self._words.values() for word in words & others)
        weights = {word: math.log(len(self._words) / count) * (1 + (word in own)) for word, count in counts.items()}

        def score(passage: Passage) -> float:
            words = self._words[passage]
            return math.fsum(weights[word] for word in words & others) / math.log(10 + len(words))

        return sorted(self._words, key=score, reverse=True)

    def strings(self, words: list[str]) -> list[str]:
        """Those in the tests' files that hold the rarest of these words, in whatever table or call they stand."""
        texts = (_text_of(path) for path in JOB["test_files"] if path.endswith(".py"))
        found = list(dict.fromkeys(each[2] for text in texts for each in re.finditer(_STRING, text)))
        counts = {word: sum(word in each for each in found) for word in words}
        scores = {each: sum(1 / count for word, count in counts.items() if word in each) for each in found}
        return sorted(filter(scores.get, found), key=lambda each: -scores[each])[:_MOST_STRINGS]

    def programs(self, passage: Passage) -> list[str]:
        if passage not in self._programs:
            self._programs[passage] = []
            with suppress(SyntaxError, ValueError, RecursionError, IndexError):
                found = list(dict.fromkeys(islice(self._read(passage), 4 * _MOST_PROGRAMS)))
                continued = {each.rpartition("; ")[0] for each in found}  # a test's next look shows what a step did
                found = [each for each in found if each not in continued]
                self._programs[passage] = list(
                    filter(tree_of, map(unpacked, found[:: len(found) // _MOST_PROGRAMS + 1]))
                )
        return self._programs[passage]

    def _read(self, passage: Passage) -> Iterator[str]:
        source = source_at(passage.path)
        if not source.is_test:
            examples = re.findall(r"(?m)^\s*>>> (.*(?:\n\s*\.\.\. .*)*)", passage.text)
            code = [re.sub(r"\n\s*\.\.\. ", "\n", each) for each in examples]
            yield from Reader(source, self._names).block([it for each in code for it in tree_of(each)])
        for outer in source.tree.body if source.is_test else ():
            owner = outer if isinstance(outer, ast.ClassDef) else None
            for test in owner.body if owner else [outer]:
                if isinstance(test, FUNCTIONS) and test.lineno == passage.line:
                    yield from Reader(source, self._names, owner).test(test)


def _passages(path: str, start: str) -> Iterator[Passage]:
    """Found without parsing, since most files will not be needed."""
    text = _text_of(path)
    starts, line, counted = list(re.finditer(start, text, re.MULTILINE)), 1, 0
    for found, end in zip(starts, [*(each.start() for each in starts[1:]), None]):
        line, counted = line + text.count("\n", counted, found.end()), found.end()
        yield Passage(path, line, text[found.start() : end])


def _text_of(path: str) -> str:
    return (ROOT / path).read_text("utf-8-sig", "replace") if (ROOT / path).is_file() else ""


def _words_in(text: str) -> set[str]:
    """Each name, and each of its parts."""
    return {word for name in set(re.findall(r"\w{2,}", text)) for word in _parts(name)}


@cache
def _parts(name: str) -> tuple[str, ...]:
    return name.lower(), *(each.lower() for each in _WORD.findall(name))
