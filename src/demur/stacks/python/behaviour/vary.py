"""Vary a program, or make it smaller. A value keeps its type, so a function gets only what it was meant for."""

from __future__ import annotations

import ast
import random
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice, zip_longest
from typing import Any, NamedTuple

_HUGE = 10**17 + 1  # a float cannot hold it
_PIECES = (
    *" \n\t-_./,:=#'\"\\%+*?&;@()[]{}<>$",
    "\r\n",
    "  ",
    "0",
    "1",
    "a",
    "Z",
    "é",
    "ß",
    "İ",
    "я",
    "字",
    "😀",
    "..",
)
_ROUND_NUMBERS = (10, 60, 100, 256, 1000, 1024)
_LONGEST, _MOST_SITES = 3000, 16


class _Site(NamedTuple):
    """A place in a program, in bytes, with what stands there."""

    start: int
    end: int
    node: ast.expr
    value: Any
    """That of a number or a string."""


@lru_cache(maxsize=4096)
def statements_of(program: str) -> list[str]:
    text = program.encode()
    return [text[node.col_offset : node.end_col_offset].decode() for node in ast.parse(program).body]


@lru_cache(maxsize=4096)
def _sites(program: str) -> list[_Site]:
    """The outermost first."""
    nodes: list[ast.AST] = list(ast.parse(program).body)
    found = []
    for node in nodes:
        value = None
        if isinstance(node, (ast.Constant, ast.UnaryOp)):
            with suppress(ValueError):
                value = ast.literal_eval(node)
        elif isinstance(node, ast.Call):
            arguments = node.args[2:] if getattr(node.func, "id", "") == "setattr" else node.args
            nodes += [*arguments, *(each.value for each in node.keywords)]
            nodes += [node.func.value] if isinstance(node.func, ast.Attribute) else []
        elif isinstance(node, (ast.Assign, ast.Expr)):
            nodes.append(node.value)
        elif isinstance(node, (ast.List, ast.Tuple, ast.Set, ast.Dict)):
            nodes += node.values if isinstance(node, ast.Dict) else node.elts
        if isinstance(node, ast.expr) and not isinstance(node, ast.Name):
            found.append(_Site(node.col_offset, node.end_col_offset or 0, node, value))
    return found


def _replaced(program: str, site: _Site, text: str) -> str:
    whole = program.encode()
    return whole[: site.start].decode() + text + whole[site.end :].decode()


def _text(program: str, node: Any) -> str:
    return program.encode()[node.col_offset : node.end_col_offset].decode()


def _type_of(node: ast.expr) -> str:
    """Enough of it to tell which values can stand for each other."""
    if isinstance(node, (ast.Constant, ast.UnaryOp)):
        return type(getattr(getattr(node, "operand", node), "value", None)).__name__
    if isinstance(node, (ast.List, ast.Set, ast.Tuple)):
        types = [_type_of(each) for each in node.elts]
        return f"{type(node).__name__}{types if isinstance(node, ast.Tuple) else sorted(set(types))}"
    if isinstance(node, (ast.Call, ast.Attribute)):
        return ast.unparse(node.func if isinstance(node, ast.Call) else node.value)
    return ast.unparse(node)


def _items(program: str, node: ast.expr) -> list[str] | None:
    """Those of a collection whose length may vary. A short tuple, or one of mixed types, is a record."""
    if isinstance(node, ast.Dict) and all(node.keys):
        return [f"{_text(program, key)}: {_text(program, value)}" for key, value in zip(node.keys, node.values) if key]
    if isinstance(node, ast.Tuple) and (len(node.elts) in (2, 3) or len(set(map(_type_of, node.elts))) > 1):
        return None
    return [_text(program, each) for each in node.elts] if isinstance(node, (ast.List, ast.Tuple, ast.Set)) else None


def _collection(node: ast.expr, items: list[str]) -> str:
    inner = ", ".join(items)
    if isinstance(node, ast.Tuple):
        return f"({inner}{',' * (len(items) == 1)})"
    return (
        f"[{inner}]"
        if isinstance(node, ast.List)
        else f"{{{inner}}}"
        if items or isinstance(node, ast.Dict)
        else "set()"
    )


def _shorter(items: Any) -> list[Any]:
    half, each = len(items) // 2, range(min(len(items), 24))
    return [items[:0], items[:half], items[half:], items[:-1], *(items[:at] + items[at + 1 :] for at in each)]


def _without_an_argument(program: str, call: ast.Call) -> Iterator[str]:
    words = [_text(program, each) for each in (*call.args, *call.keywords)]
    for at in range(max(len(call.args) - 1, 0), len(words)):
        yield f"{_text(program, call.func)}({', '.join(words[:at] + words[at + 1 :])})"


def _without_a_step(program: str) -> Iterator[str]:
    steps = statements_of(program)
    for at, step in enumerate(steps):
        if len(steps) > 1 and not re.match(r"\w+ = ", step):
            yield "; ".join(steps[:at] + steps[at + 1 :])


def size_of(program: str) -> tuple[int, int, str]:
    return len(program), len(program.encode()), program


def smaller(program: str) -> list[str]:
    """The smallest first."""
    found = set(_without_a_step(program))
    for site in _sites(program):
        value, texts = site.value, list[str]()
        if isinstance(value, (str, bytes)):
            texts = list(map(repr, _shorter(value)))
        elif isinstance(value, (int, float)) and not isinstance(value, bool):
            texts = [repr(type(value)(each)) for each in (0, 1, 2, -1, int(value / 10), int(value / 2), value - 1)]
        elif isinstance(site.node, ast.Call):
            texts = list(_without_an_argument(program, site.node))
        elif items := _items(program, site.node):
            texts = [_collection(site.node, each) for each in _shorter(items)]
        found.update(_replaced(program, site, text) for text in texts)
    return sorted((each for each in found if size_of(each) < size_of(program)), key=size_of)


class Variations:
    def __init__(self, literals: Iterable[str], seeds: list[str]) -> None:
        """`literals` is the source of those in the function."""
        values = []
        for text in literals:
            with suppress(ValueError, SyntaxError), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                values.append(ast.literal_eval(text))
        self._numbers = [each for each in values if isinstance(each, (int, float)) and abs(each) < 1e30]
        texts = [
            each.decode("latin-1") if isinstance(each, bytes) else each
            for each in values
            if isinstance(each, (str, bytes))
        ]
        self._words = [each for each in texts if 0 < len(each) <= 30]
        self._pieces = list(dict.fromkeys(piece for each in texts for piece in re.findall(r"\w+|\W", each)))[:60]
        self._lengths = [
            each + step for each in self._numbers if isinstance(each, int) and 1 < each < 300 for step in (0, 1, -1)
        ]
        self._random = random.Random(0)
        self._alike: dict[str, list[str]] = {}
        self._steps = list(dict.fromkeys(step for each in seeds for step in statements_of(each)[1:] if "obj." in step))
        for seed in seeds:
            for site in _sites(seed)[: 2 * _MOST_SITES]:
                self._alike.setdefault(_type_of(site.node), []).append(_text(seed, site.node))

    def in_order(self, programs: list[str]) -> Iterator[str]:
        """One change to each, with the likeliest change at every place before the second likeliest at any."""

        def at(program: str, site: _Site) -> Iterator[str]:
            return (_replaced(program, site, text) for text in self._in_place_of(program, site))

        places = [at(program, site) for program in programs for site in _sites(program)[:_MOST_SITES]]
        return (each for turn in zip_longest(*places) for each in turn if each and len(each) < _LONGEST)

    def at_random(self, programs: list[str]) -> str:
        program = self._random.choice(programs)
        for _ in range(self._random.choice((1, 1, 2, 2, 3, 4))):
            if len(varied := self._changed(program)) < _LONGEST:
                program = varied
        return program

    def _changed(self, program: str) -> str:
        choice, steps = self._random.choice, statements_of(program)
        if self._steps and program.startswith("obj = ") and self._random.random() < 0.3:
            at = self._random.randint(1, len(steps))
            return choice(
                [
                    "; ".join([*steps[:at], choice(self._steps), *steps[at:]]),
                    *islice(_without_a_step(program), at - 1, at),
                ]
            )
        for site in (choice(_sites(program)) for _ in range(4) if _sites(program)):
            texts = list(self._in_place_of(program, site))
            if self._random.random() < 0.15:
                texts = self._alike.get(_type_of(site.node), texts)
            if texts:
                return _replaced(program, site, choice(texts))
        return program

    def _in_place_of(self, program: str, site: _Site) -> Iterator[str]:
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
                each.node for each in _sites(program) if isinstance(each.node, ast.Call) and each.node is not node
            )
            yield from islice((_text(program, each) for each in others if _type_of(each) == _type_of(node)), 2)
            yield from _without_an_argument(program, node)
        elif (items := _items(program, node)) is not None:
            yield from (_collection(node, each) for each in self._lists(items, node))
        elif isinstance(node, ast.Tuple) and len(set(map(_type_of, node.elts))) == 1:
            yield _collection(node, [_text(program, each) for each in reversed(node.elts)])

    def _near(self, value: float, program: str) -> Iterator[float]:
        """The boundaries that the code names, the usual ones, and those that the program's other values make."""
        kind, others = type(value), [each.value for each in _sites(program) if type(each.value) in (int, float)][:4]
        others += [len(each.node.elts) for each in _sites(program) if isinstance(each.node, ast.List)][:2]
        steps = (0, 1, -1) if kind is int else (0, 0.01, -0.01)
        edges = [round(each + step, 9) for each in self._numbers[:12] for step in steps]
        usual = [0, -1, 1, value + 1, value - 1, -value, 2, _HUGE if kind is int else 1e9, 3, value * 2, value * 10 + 5]
        usual += [
            *others,
            *(near for each in others for near in (each + 1, -each - 1)),
            *([0.5, 2.5, -1.5, 0.1, 2.675] if kind is float else []),
        ]
        usual += self._random.sample(_ROUND_NUMBERS, len(_ROUND_NUMBERS))
        usual += [self._random.randint(-most // 4, most) for most in (12, 12, 100, 1000, 100_000)]
        turns = (each for pair in zip_longest(edges, usual) for each in pair if each is not None)
        return (kind(each) for each in turns if abs(each) < 1e30 and each != value)

    def _strings(self, text: str, program: str) -> Iterator[str]:
        choice, at = self._random.choice, self._random.randint(0, len(text))
        tokens = re.findall(r"\w+|\W", text) or [""]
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
        pieces = [choice(self._pieces or _PIECES), choice(_PIECES), choice(_PIECES), choice(tokens)]
        token = self._random.randrange(len(tokens))
        mixed = [each for piece in pieces for each in (text[:at] + piece + text[at:], piece + text, text + piece)]
        mixed += ["".join([*tokens[:token], piece, *tokens[token + 1 :]]) for piece in ("", *pieces)]
        return (each for turn in zip_longest(usual, named, numbers, mixed) for each in turn if each not in (None, text))

    def _lists(self, items: list[str], node: ast.expr) -> Iterator[list[str]]:
        if isinstance(node, ast.Dict):
            values = [ast.unparse(each) for each in node.values]
            yield from ([*items, f"{word!r}: {self._random.choice(values)}"] for word in self._words[:6] if values)
        elif len(set(map(_type_of, getattr(node, "elts", ())))) > 1 and len(items) < 4:
            return
        if items:
            yield from ([], items[::-1], items[:1], items + items[:1], items[:-1], items + items, items[1:])
            yield from (self._random.sample(items, len(items)), [items[0], *items], items[:2], items[-1:] * 3)
            yield from ((items * length)[:length] for length in self._lengths[:6])
