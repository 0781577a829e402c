"""Vary a program. A value keeps its type, so a function gets only what it was meant for."""

from __future__ import annotations

import ast
import builtins
import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from functools import partial
from itertools import islice, zip_longest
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
from .strings import HUGE, Strings
from .target import Target

_ROUND_NUMBERS = (10, 60, 100, 256, 1000, 1024)
_LONGEST, _MOST_SITES, _MOST_STEPS = 3000, 16, 80


class Variations:
    def __init__(self, target: Target, forms: list[Forms], steps: list[str], makers: dict[str, list[str]]) -> None:
        """`forms` give other ways to make a program's calls, and `steps` are calls that its object can take.

        `makers` has, for each class, expressions that give an instance.
        """
        self._name, dictionary = target.own_name, target.given["dictionary"]
        self._types = {
            name for each in target.aims if "isinstance(" in each.text for name in re.findall(r"\w+", each.text)
        }
        self._objects = [each for name in sorted(self._types - set(dir(builtins))) for each in makers.get(name, ())]
        """Of the project's classes for which the edit tests."""
        self._near_words = {word.lstrip("_") for word in dictionary["near"]} | set(self._name.split("_"))
        self._histories = 0.35 if target.has_state else 0.05
        self._numbers: list[float] = dictionary["numbers"]
        self._words: list[str] = dictionary["words"]
        sizes = [each for each in self._numbers if isinstance(each, int) and 1 < each < 300]
        self._lengths = [each + step for each in sizes for step in (0, 1, -1)]
        self._all_forms, self._given_steps, self._random = forms, steps, random.Random(0)
        self._strings = Strings(dictionary, " ".join(each.text for each in target.aims), self._lengths, self._random)
        self._methods: list[list[str]] = []
        """The steps of each, the shortest first."""
        self._alike: dict[str, dict[str, None]] = {}
        """The values that programs have for each type, and for each parameter."""
        self._fewest: dict[str, int] = {}
        """The fewest positional arguments with which each function is called."""
        self._unused: dict[str, list[str]] = {}
        """For an expression, what is still to be tried in its place."""
        self._keywords: dict[str, dict[str, None]] = {}
        self._planned: dict[str, tuple[Iterator[str], Iterator[str]]] = {}
        self._used: list[str] = []
        self._made: dict[str, list[str]] = {}
        """For each program of this round, the kinds and places of the changes that gave it."""
        self._tries, self._hits = Counter[str](), Counter[str]()

    def learn_values(self, programs: list[str]) -> None:
        """Keep their values and keyword arguments, to be used in other programs."""
        for program in programs:
            for node, value, slot in sites_of(program)[: 2 * _MOST_SITES]:
                if "obj" not in (text := text_of(program, node)):
                    for key in filter(None, (slot, type_of(node))):
                        self._alike.setdefault(key, {})[text] = None
                self._strings.known += [value] if isinstance(value, str) and len(value) > 2 else []
                if isinstance(node, ast.Call):
                    self._fewest[type_of(node)] = min(self._fewest.get(type_of(node), 99), len(node.args))
                for keyword in getattr(node, "keywords", ()):
                    self._keywords.setdefault(type_of(node), {})[text_of(program, keyword)] = None

    def learn_strings(self, strings: list[str]) -> None:
        self._strings.likely += strings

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

    def of(self, program: str, texts: Sequence[str]) -> str:
        """`texts` are the strings that the program brings to the edit."""
        self._used = []
        if program not in self._planned:
            self._planned[program] = self._at_the_edit(program, texts), self._in_order(program)
        turn = self._random.random()
        planned = next(self._planned[program][turn < 0.25], "") if turn < 0.5 else ""
        varied = planned if statements_of(planned) and len(planned) < _LONGEST else self._at_random(program)
        self._made[varied] = self._used
        return varied

    def learn_from(self, near: Set[str]) -> None:
        """A kind or a place of change is tried less if the programs that it gave did not come `near` the edit."""
        for program, used in self._made.items():
            self._tries.update(used)
            self._hits.update(used if program in near else ())
        self._made.clear()

    def _odds(self, change: str) -> float:
        return (self._hits[change] + 1) / (self._tries[change] + 1)

    def _happens(self, change: str, chance: float) -> bool:
        if happens := self._random.random() < chance * self._odds(change):
            self._used.append(change)
        return happens

    def _in_order(self, program: str) -> Iterator[str]:
        """One change each, with the likeliest change at every place before the second likeliest at any."""

        def at(site: Site) -> Iterator[str]:
            return (replaced(program, site.node, text) for text in self._in_place_of(program, site))

        yield from _in_turns([self._forms(program)[:12], *map(at, self._main_sites(program)[:_MOST_SITES])])

    def _at_the_edit(self, program: str, texts: Sequence[str]) -> Iterator[str]:
        def at(site: Site) -> Iterator[str]:
            return (replaced(program, site.node, repr(each)) for each in self._strings.at_the_edit(site.value, texts))

        yield from _in_turns([at(each) for each in sites_of(program) if isinstance(each.value, str)][:_MOST_SITES])

    def _forms(self, program: str) -> list[str]:
        """First those that change what the code near the edit names."""
        found = (each for forms in self._all_forms for each in forms.of(program))
        return [text for _, text in sorted(found, key=lambda each: each[0] not in self._near_words)]

    def _at_random(self, program: str) -> str:
        if self._takes_steps(program) and self._happens("history", self._histories):
            return self._history(program)
        for _ in range(self._random.choice((1, 1, 1, 2, 2, 3))):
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
        if self._takes_steps(program) and self._happens("step", self._histories):
            at = chance.randint(1, len(steps))
            longer = "; ".join([*steps[:at], self._step(), *steps[at:]])
            return chance.choice([longer, *islice(with_fewer_steps(program), at - 1, at)])
        if self._happens("form", 0.2) and (forms := self._forms(program)):
            return forms[int(chance.random() ** 2 * len(forms))]
        main = self._main_sites(program)
        sites = chance.choice((sites_of(program), main, list(filter(self._is_named, main)) or main))
        weights = [self._weight(each) * self._odds(each.slot) for each in sites]
        for site in chance.choices(sites, weights, k=4) if sites else ():
            self._used.append(site.slot)
            if self._objects and site.slot and self._happens("object", 0.2):
                return replaced(program, site.node, chance.choice(self._objects))
            if self._happens("alike", 0.35) and (
                alike := self._alike.get(chance.choice((site.slot, type_of(site.node))))
            ):
                return _with_shared_words(program, site, chance.choice(list(alike)), chance)
            if chance.random() < 0.15 and (
                others := list(converted(text_of(program, site.node), type_of(site.node), self._types))
            ):
                return replaced(program, site.node, chance.choice(others))
            if isinstance(site.value, str) and chance.random() < min(len(site.value) / 20, 0.6):
                return replaced(
                    program, site.node, repr(self._strings.reworded(site.value, _words_beside(program, site)))
                )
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
        elif isinstance(value, (str, bytes)):
            text = value if isinstance(value, str) else value.decode("latin-1")
            others = self._strings.instead_of(text, _words_beside(program, site), partial(self._near, program=program))
            yield from (repr(each if isinstance(value, str) else each.encode(errors="replace")) for each in others)
        elif isinstance(node, ast.Call):
            calls = (it.node for it in sites_of(program) if isinstance(it.node, ast.Call) and it.node is not node)
            yield from islice((text_of(program, each) for each in calls if type_of(each) == type_of(node)), 2)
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
        usual = [0, -1, 1, value + 1, value - 1, -value, 2, HUGE if kind is int else 1e9, 3, value * 2, value * 10 + 5]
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


def _words_beside(program: str, site: Site) -> list[str]:
    """Those of the program's other strings."""
    others = (each.value for each in sites_of(program) if isinstance(each.value, str) and each is not site)
    return list(dict.fromkeys(re.findall(r"\w+", " ".join(others))))


def _with_shared_words(program: str, site: Site, text: str, chance: random.Random) -> str:
    """With the text in place of the site. A string that named a part of the old value names one of the new."""
    old, new = (re.findall(r"\w+", re.sub(r"\\.", " ", each)) for each in (text_of(program, site.node), text))
    others = {word: repr(chance.choice(new[: chance.choice((1, 3, 20))])) for word in old if new and word not in new}
    for node, value, _ in sorted(sites_of(program), key=lambda each: -each.node.col_offset):
        if node is site.node:
            return replaced(program, node, text)
        if isinstance(value, str) and value in others and node.col_offset >= (site.node.end_col_offset or 0):
            program = replaced(program, node, others[value])
    return program


def _in_turns(groups: Sequence[Iterable[str]]) -> Iterator[str]:
    return (each for turn in zip_longest(*groups) for each in turn if each)


def _with_values(text: str, numbers: range, chance: random.Random, in_words: bool = True) -> str:
    """With one of the numbers for each of its own, and for each word the letter that such a number stands for."""
    for node, value, _ in sorted(sites_of(text), key=lambda site: -site.node.col_offset):
        if type(value) is int:
            text = replaced(text, node, str(chance.choice(numbers) if value >= 0 else -1 - chance.choice(numbers)))
        elif in_words and isinstance(value, str) and value[:1].isalpha():
            text = replaced(text, node, repr(ascii_letters[chance.choice(numbers) % len(ascii_letters)]))
    return text
