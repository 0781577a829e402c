"""Vary a program. A value keeps its type, so a function gets only what it was meant for."""

from __future__ import annotations

import ast
import random
import re
from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from string import ascii_letters

from .forms import Forms, converted
from .programs import (
    INDEX,
    Site,
    assigns,
    collection,
    items_of,
    replaced,
    sites_of,
    size_of,
    statements_of,
    text_of,
    type_of,
    with_fewer_steps,
    without_an_argument,
)
from .target import Target

_HUGE = 10**17 + 1  # a float cannot hold it
_PIECES = (*" \n\t-_./,:=#'\"\\%+*?&;@()[]{}<>$01aZéßİя字😀٣\xa0", "\r\n", "  ", "..", "e\u0301")
_TOKEN = r"\w+|\W"
_SAME_WITHOUT_CASE = str.maketrans("isk", "\u0131\u017f\u212a")
_ROUND_NUMBERS = (10, 60, 100, 256, 1000, 1024)
_LONGEST, _MOST_SITES, _MOST_STEPS = 3000, 16, 80


class Variations:
    def __init__(self, target: Target, forms: list[Forms], steps: list[str]) -> None:
        """`forms` give other ways to make a program's calls, and `steps` are calls that its object can take."""
        self._name, dictionary = target.own_name, target.given["dictionary"]
        self._types = {
            name for each in target.aims if "isinstance(" in each.text for name in re.findall(r"\w+", each.text)
        }
        self._near_words = {word.lstrip("_") for word in dictionary["near"]} | set(self._name.split("_"))
        self._histories = 0.35 if target.has_state else 0.05
        self._numbers: list[float] = dictionary["numbers"]
        self._words: list[str] = dictionary["words"]
        self._pieces = list(dict.fromkeys(piece for each in self._words for piece in re.findall(_TOKEN, each)))[:60]
        self._known_words = {each.lower() for each in self._words}
        sizes = [each for each in self._numbers if isinstance(each, int) and 1 < each < 300]
        self._lengths = [each + step for each in sizes for step in (0, 1, -1)]
        self._all_forms, self._given_steps, self._random = forms, steps, random.Random(0)
        self._methods: list[list[str]] = []
        """The steps of each, the shortest first."""
        self._alike: dict[str, dict[str, None]] = {}
        """The values that programs have for each type, and for each parameter."""
        self._texts: list[str] = []
        self._fewest: dict[str, int] = {}
        """The fewest positional arguments with which each function is called."""
        self._unused: dict[str, list[str]] = {}
        """For an expression, what is still to be tried in its place."""
        self._keywords: dict[str, dict[str, None]] = {}

    def learn_values(self, programs: list[str]) -> None:
        """Keep their values and keyword arguments, to be used in other programs."""
        for program in programs:
            for node, value, slot in sites_of(program)[: 2 * _MOST_SITES]:
                if "obj" not in (text := text_of(program, node)):
                    for key in filter(None, (slot, type_of(node))):
                        self._alike.setdefault(key, {})[text] = None
                self._texts += [value] if isinstance(value, str) and len(value) > 2 else []
                if isinstance(node, ast.Call):
                    self._fewest[type_of(node)] = min(self._fewest.get(type_of(node), 99), len(node.args))
                for keyword in getattr(node, "keywords", ()):
                    self._keywords.setdefault(type_of(node), {})[text_of(program, keyword)] = None

    def learn_steps(self, seeds: list[str]) -> None:
        steps = {
            *self._given_steps,
            *(step for seed in seeds if seed.startswith("obj = ") for step in statements_of(seed)),
        }
        methods: dict[str, list[str]] = {}
        for step in sorted(steps, key=size_of):
            if re.search(r"\bobj\b", step) and not assigns(step) and not re.search(r"\bobj\d", step):
                methods.setdefault(step.partition("(")[0], []).append(step)
        self._methods = list(methods.values())

    def in_order(self, programs: list[str]) -> Iterator[str]:
        """One change to each, with the likeliest change at every place before the second likeliest at any."""

        def at(program: str, site: Site) -> Iterator[str]:
            return (replaced(program, site.node, text) for text in self._in_place_of(program, site))

        places = [at(program, site) for program in programs for site in self._main_sites(program)[:_MOST_SITES]]
        forms = (each for program in programs[:4] for each in self._forms(program)[:12])
        turns = (each for turn in zip_longest(*places) for each in turn if each and len(each) < _LONGEST)
        return chain(forms, turns)

    def _forms(self, program: str) -> list[str]:
        """First those that change what the code near the edit names."""
        found = (each for forms in self._all_forms for each in forms.of(program))
        return [text for _, text in sorted(found, key=lambda each: each[0] not in self._near_words)]

    def at_random(self, programs: list[str]) -> str:
        program = min(self._random.choices(programs, k=2), key=len)
        if self._takes_steps(program) and self._random.random() < self._histories:
            return self._history(program)
        for _ in range(self._random.choice((1, 1, 2, 2, 3, 4))):
            if len(varied := self._changed(program)) < _LONGEST and statements_of(varied):
                program = varied
        return program

    def _own_step(self, program: str) -> str:
        """The last that names the function, which in a history may be followed by others."""
        steps = statements_of(program)
        return next((each for each in reversed(steps) if self._name in each), steps[-1])

    def _main_sites(self, program: str) -> list[Site]:
        """Those in the function's own call, and in the first statement, which makes its object. Named ones first."""
        whole, step = program.encode(), self._own_step(program).encode()
        start, end_of_first = whole.rindex(step), len(statements_of(program)[0].encode())
        sites = (
            it
            for it in sites_of(program)
            if it.node.col_offset < end_of_first or 0 <= it.node.col_offset - start < len(step)
        )
        return sorted(sites, key=lambda site: not self._is_named(site))

    def _weight(self, site: Site) -> float:
        """A long text has more places to change. An index mostly picks a part of a result."""
        if isinstance(site.value, str):
            return min(1 + len(site.value) / 4, 6)
        return 0.1 if site.slot == INDEX and not self._name.endswith("item__") else 1

    def _is_named(self, site: Site) -> bool:
        """Whether the code near the edit names the keyword or the key that it is given for."""
        return not self._near_words.isdisjoint(re.findall(r"\w+", site.slot)[1:])

    def _takes_steps(self, program: str) -> bool:
        return (
            bool(self._methods) and program.startswith("obj = ") and not any(map(assigns, statements_of(program)[1:]))
        )

    def _step(self) -> str:
        steps = self._random.choice(self._methods)
        return steps[int(self._random.random() ** 3 * len(steps))]

    def _history(self, program: str) -> str:
        """Fill the object, call a few of its methods with the same values, and then push those out or drain it."""
        chance, (first, *own) = self._random, statements_of(program)
        size = chance.choice([3, 4, 5, 6, 9, *(each + 1 for each in self._lengths[:6] if each < _MOST_STEPS)])
        if chance.random() < 0.8:
            first = _with_values(first, range(size - 1, size + 1), chance, in_words=False)
        filler = max([*own[:1], self._step(), self._step(), self._step()], key=lambda step: min(len(sites_of(step)), 3))
        own = [each for each in dict.fromkeys([self._own_step(program), *own[-1:]]) if each != first]
        kinds = [filler, *own, *(self._step() for _ in range(chance.randint(1, 3)))]
        last = chance.choice([filler, chance.choice(kinds)])
        steps = [
            *((filler, range(at, at + 1)) for at in range(chance.choice((0, size - 1, size, size)))),
            *((step, range(size + 1)) for step in chance.choices(kinds, k=chance.randint(1, 10))),
            *((last, range(at, at + 1)) for at in range(size, size + chance.randint(0, size))),
        ]
        return "; ".join([first, *(_with_values(step, numbers, chance) for step, numbers in steps), *own])

    def _changed(self, program: str) -> str:
        chance, steps = self._random, statements_of(program)
        if self._takes_steps(program) and chance.random() < self._histories:
            at = chance.randint(1, len(steps))
            longer = "; ".join([*steps[:at], self._step(), *steps[at:]])
            return chance.choice([longer, *islice(with_fewer_steps(program), at - 1, at)])
        if chance.random() < 0.2 and (forms := self._forms(program)):
            return forms[int(chance.random() ** 2 * len(forms))]
        main = self._main_sites(program)
        sites = chance.choice((sites_of(program), main, list(filter(self._is_named, main)) or main))
        weights = [self._weight(each) for each in sites]
        for site in chance.choices(sites, weights, k=4) if sites else ():
            if chance.random() < 0.25 and (alike := self._alike.get(chance.choice((site.slot, type_of(site.node))))):
                return replaced(program, site.node, chance.choice(list(alike)))
            if chance.random() < 0.15 and (
                others := list(converted(text_of(program, site.node), type_of(site.node), self._types))
            ):
                return replaced(program, site.node, chance.choice(others))
            if isinstance(site.value, str) and chance.random() < min(len(site.value) / 20, 0.6):
                return replaced(program, site.node, repr(self._reworded(site.value)))
            unused = self._unused.setdefault(text_of(program, site.node), [])
            unused += () if unused else self._in_place_of(program, site)
            if unused:
                return replaced(program, site.node, unused.pop(chance.randrange(len(unused))))
        return program

    def _in_place_of(self, program: str, site: Site) -> Iterator[str]:
        node, value = site.node, site.value
        if isinstance(value, bool):
            yield repr(not value)
        elif isinstance(value, (int, float)):
            yield from map(repr, dict.fromkeys(self._near(value, program)))
        elif isinstance(value, str):
            yield from map(repr, self._strings(value, program))
        elif isinstance(value, bytes):
            yield from (repr(each.encode(errors="replace")) for each in self._strings(value.decode("latin-1"), program))
        elif isinstance(node, ast.Call):
            others = (
                each.node for each in sites_of(program) if isinstance(each.node, ast.Call) and each.node is not node
            )
            yield from islice((text_of(program, each) for each in others if type_of(each) == type_of(node)), 2)
            is_least = len(node.args) <= self._fewest.get(type_of(node), 0)
            yield from list(without_an_argument(program, node))[is_least and bool(node.args) :]
            call, known = text_of(program, node), list(self._keywords.get(type_of(node), ()))
            for keyword in self._random.sample(known, min(len(known), 3)):
                if not keyword.startswith("*") and f"{keyword.partition('=')[0]}=" not in call:
                    yield f"{call[:-1]}{', ' * bool(node.args or node.keywords)}{keyword})"
        elif (items := items_of(program, node)) is not None:
            yield from (collection(node, each) for each in self._lists(items, node))
        elif isinstance(node, ast.Tuple) and len(set(map(type_of, node.elts))) == 1:
            yield collection(node, [text_of(program, each) for each in reversed(node.elts)])

    def _near(self, value: float, program: str) -> Iterator[float]:
        """The boundaries that the code names, the usual ones, and those that the program's other values make."""
        kind, others = type(value), [each.value for each in sites_of(program) if type(each.value) in (int, float)][:4]
        others += [len(each.node.elts) for each in sites_of(program) if isinstance(each.node, ast.List)][:2]
        steps = (0, 1, -1) if kind is int else (0, 0.01, -0.01)
        edges = [round(each + step, 9) for each in self._numbers[:12] for step in steps]
        usual = [0, -1, 1, value + 1, value - 1, -value, 2, _HUGE if kind is int else 1e9, 3, value * 2, value * 10 + 5]
        usual += [
            *others,
            *(near for each in others for near in (each + 1, -each - 1)),
            *([0.5, 2.5, -1.5, 0.1, 2.675] if kind is float else []),
        ]
        usual += self._random.sample(_ROUND_NUMBERS, len(_ROUND_NUMBERS))
        factors = [*self._numbers[:12], 10, 1000]
        products = (self._random.choice(factors) * self._random.choice(factors) for _ in range(2))
        usual += [each + step for each in (*products, 10 ** self._random.randint(2, 12)) for step in steps[::2]]
        usual += [self._random.randint(-most // 4, most) for most in (12, 12, 100, 1000, 100_000)]
        turns = (each for pair in zip_longest(edges, usual) for each in pair if each is not None)
        return (kind(each) for each in turns if abs(each) < 1e30 and each != value)

    def _strings(self, text: str, program: str) -> Iterator[str]:
        choice, tokens = self._random.choice, re.findall(_TOKEN, text) or [""]
        at = choice((self._random.randint(0, len(text)), len("".join(tokens[: self._random.randint(0, len(tokens))]))))
        numbers = []
        if digits := list(re.finditer(r"\d{1,20}", text)):
            run = choice(digits)
            near = (_HUGE, *islice(self._near(int(run[0]), program), 8), f"0{run[0]}", f"{run[0]}.5")
            numbers = [f"{text[: run.start()]}{each}{text[run.end() :]}" for each in near]
        usual = ["", text + text, f" {text} ", text.swapcase(), text[:1], text + "\n", text + "é", text[:-1], text[1:]]
        usual += ["".join(each * 2 if not each.isalnum() else each for each in tokens), "".join(reversed(tokens)), " "]
        lines = text.splitlines(keepends=True)
        usual += [text[:at], "".join(lines[: self._random.randint(0, len(lines))])]
        usual += [((text or "a") * length)[:length] for length in self._lengths[:6]]
        named = [
            each for word in self._words[:10] for each in (word, text + word, word + text, text[:at] + word + text[at:])
        ]
        pieces = [
            choice(self._words or _PIECES),
            choice(self._pieces or _PIECES),
            choice(_PIECES),
            choice(_PIECES),
            choice(tokens),
        ]
        token = self._random.randrange(len(tokens))
        mixed = [each for it in pieces for each in (text[:at] + it + text[at:], it + text, text + it, it)]
        mixed += ["".join([*tokens[:token], piece, *tokens[token + 1 :]]) for piece in ("", *pieces)]
        spliced = [self._spliced(tokens) for _ in range(16)]
        usual += [text.translate(_SAME_WITHOUT_CASE), text.replace("\n", "\r\n"), text.upper()]
        return (
            each
            for turn in zip_longest(usual, named, numbers, mixed, spliced)
            for each in turn
            if each not in (None, text)
        )

    def _reworded(self, text: str) -> str:
        """With one small change, mostly beside a word that the code names, and with the words that the edit has."""
        chance, tokens = self._random, re.findall(_TOKEN, text)
        named = [at for at, each in enumerate(tokens) if each.strip().lower() in self._known_words]
        at = chance.choice(chance.choice((named, named, ())) or range(len(tokens)))
        words = self._words or _PIECES
        token, word, piece = tokens[at], words[int(chance.random() ** 3 * len(words))], chance.choice(_PIECES)
        others = [word, f"{token} {word}", f"{word} {token}", token + word, word + token, token + piece, piece + token]
        tokens[at] = chance.choice([*others, "", token * 2, token.swapcase(), token.translate(_SAME_WITHOUT_CASE)])
        lines = text.splitlines(keepends=True)
        line = chance.randrange(len(lines))
        whole = ["".join(lines[:line] + lines[line + 1 :]), text.rstrip(), text.lower(), self._spliced(tokens)]
        return chance.choice(whole) if chance.random() < 0.3 else "".join(tokens)

    def _spliced(self, tokens: list[str]) -> str:
        """With a few tokens replaced by some of its own, of another program's string, or of the code's."""
        chance = self._random
        start = chance.randint(0, len(tokens))
        other = re.findall(_TOKEN, chance.choice(chance.choice((self._texts, self._words, ())) or ["".join(tokens)]))
        first = chance.randint(0, len(other)) * chance.randint(0, 1)
        part = other[first : first + chance.choice((0, 1, 2, 3, 5, len(other)))]
        return "".join([*tokens[:start], *part, *tokens[start + chance.choice((0, 0, 1, 1, 2, 4)) :]])

    def _lists(self, items: list[str], node: ast.expr) -> Iterator[list[str]]:
        if isinstance(node, ast.Dict):
            values = [ast.unparse(each) for each in node.values]
            yield from ([*items, f"{word!r}: {self._random.choice(values)}"] for word in self._words[:6] if values)
        elif len(set(map(type_of, getattr(node, "elts", ())))) > 1 and len(items) < 4:
            return
        if items:
            yield from ([], items[::-1], items[:1], items + items[:1], items[:-1], items + items, items[1:])
            yield from (self._random.sample(items, len(items)), [items[0], *items], items[:2], items[-1:] * 3)
            yield from ((items * length)[:length] for length in self._lengths[:6])
            for size in () if isinstance(node, ast.Dict) else (3, 6, 12):
                more = self._random.choices(items, k=self._random.randint(size // 2, size))
                yield [_with_values(each, range(size), self._random) for each in more]


def _with_values(text: str, numbers: range, chance: random.Random, in_words: bool = True) -> str:
    """With one of the numbers for each of its own, and for each word the letter that such a number stands for."""
    for node, value, _ in sorted(sites_of(text), key=lambda site: -site.node.col_offset):
        if type(value) is int:
            text = replaced(text, node, str(chance.choice(numbers) if value >= 0 else -1 - chance.choice(numbers)))
        elif in_words and isinstance(value, str) and value[:1].isalpha():
            text = replaced(text, node, repr(ascii_letters[chance.choice(numbers) % len(ascii_letters)]))
    return text
