"""Other ways to call a function: with an option that a call leaves out, or with another type that it is meant for."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import chain, repeat

from .examples import Function, Hints, parameters
from .programs import replaced, sites_of, text_of

_AS_TYPE = {
    "bytes": ["({}).encode()", "b'ab'"],
    "str": ["'Ab cd'"],
    "float": ["float({})"],
    "list": ["list({})"],
    "tuple": ["tuple({})"],
}


class Forms:
    def __init__(self, callee: str, old: Function, new: Function, hints: Hints) -> None:
        self._callee, args = callee, new.args
        self._positional = [each.arg for each in (*args.posonlyargs, *args.args) if each.arg not in ("self", "cls")]
        self._rest = args.vararg.arg if args.vararg else ""
        sources = ast.unparse(old), ast.unparse(new)
        everything = [*(each for each, _ in parameters(new)), *filter(None, [args.vararg])]
        self._types = {each.arg: list(_other_types(each, *sources)) for each in everything}
        known = {each.arg for each, _ in parameters(old)} - {each.arg for each in args.posonlyargs}
        self._options = {
            each.arg: _other_values(default) or hints.samples(each.annotation)[:3] or _guessed(each.arg, sources[1])
            for each, default in parameters(new)
            if default and each.arg in known
        }

    def of(self, program: str) -> Iterator[str]:
        calls = [site.node for site in sites_of(program) if isinstance(site.node, ast.Call)]
        for call in [each for each in calls if text_of(program, each.func).rpartition(".")[2] == self._callee][-1:]:
            given = [*zip(chain(self._positional, repeat(self._rest)), call.args)]
            given += [(each.arg or "", each.value) for each in call.keywords]
            words = [text_of(program, each) for each in (*call.args, *call.keywords)]
            for name, values in self._options.items():
                for value in values if name not in dict(given) else ():
                    arguments = ", ".join([*words, f"{name}={value}"])
                    yield replaced(program, call, f"{text_of(program, call.func)}({arguments})")
            for name, node in given:
                if not re.match(r"None|(iter|float|list|tuple)\(", text := text_of(program, node)):
                    yield from (replaced(program, node, each.format(text)) for each in self._types.get(name, ()))


def _other_values(default: ast.expr) -> list[str]:
    value = getattr(default, "value", None)
    if not isinstance(default, ast.Constant) or not isinstance(value, (int, float, str, bytes)):
        return []
    return [repr(not value if isinstance(value, bool) else value + 1 if isinstance(value, int) else value)]


def _guessed(name: str, source: str) -> list[str]:
    """A number, if the function orders the parameter or does arithmetic with it."""
    operators = r"(<=?|>=?|-|//|\*\*)"
    return ["2"] * bool(re.search(rf"(?m)^[^'\"\n]*(\b{name} {operators} | {operators} {name}\b(?![.(\[]))", source))


def _other_types(parameter: ast.arg, old: str, new: str) -> Iterator[str]:
    """Expressions in which {} stands for the usual argument. Only the code's own words say which types are meant."""
    name = parameter.arg
    is_iterable = re.search(r"^\w*iterables?\b(?!:)|: (\w+\.)?Iterable", ast.unparse(parameter))
    if is_iterable or re.search(rf"\biter\({name}\)|= tuple\({name}\)", old):
        yield "iter({})"
    as_given = "\n".join(re.split(rf"\b{name} = |\bfor {name}\b", source)[0] for source in (old, new))
    tested = " ".join(re.findall(rf"isinstance\({name}, (.*?)\)", as_given))
    yield from (form for kind, forms in _AS_TYPE.items() if re.search(rf"\b{kind}\b", tested) for form in forms)
    if re.search(rf"(?<![\w.]){name} is (not )?None", as_given):
        yield "None"
    if re.search(rf"\bis(nan|inf|finite)\({name}\)", old + new):
        yield from ("float('nan')", "float('inf')")
