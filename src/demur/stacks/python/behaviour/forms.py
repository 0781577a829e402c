"""Other ways to call a function: with an option that a call leaves out, or with another type that it is meant for."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import chain, repeat

from .examples import SAMPLES, Function, Hints, parameters
from .programs import callee_of, replaced, sites_of, text_of

_AS_TYPE = {
    "bytes": ["({}).encode()", "b'ab'"],
    "str": ["'Ab cd'"],
    "float": ["float({})"],
    "list": ["list({})"],
    "tuple": ["tuple({})"],
    **{name: SAMPLES[name] for name in ("Decimal", "date", "datetime", "timedelta")},
}
_KIN = {
    "int": {"Decimal": "Decimal('{}')", "float": "{}.0", "bool": "True"},
    "float": {"Decimal": "Decimal('{}')", "int": "int({})"},
    "str": {"bytes": "{}.encode()"},
    "List": {"tuple": "tuple({})", "Iterator": "iter({})"},
    "Tuple": {"list": "list({})"},
}


def converted(text: str, kind: str, tested: set[str]) -> Iterator[str]:
    """A literal as each related type for which the function tests."""
    return (form.format(text) for name, form in _KIN.get(kind.partition("[")[0], {}).items() if name in tested)


class Forms:
    def __init__(self, callee: str, old: Function, new: Function, hints: Hints) -> None:
        self._callee, args = callee, new.args
        self._positional = [each.arg for each in (*args.posonlyargs, *args.args) if each.arg not in ("self", "cls")]
        self._rest = args.vararg.arg if args.vararg else ""
        sources = ast.unparse(old), ast.unparse(new)
        everything = [*(each for each, _ in parameters(new)), *filter(None, [args.vararg])]
        self._types = {each.arg: list(_other_types(each, *sources)) for each in everything}
        self._samples = {each.arg: hints.samples(each.annotation)[:8] for each in everything}
        known = {each.arg for each, _ in parameters(old)} - {each.arg for each in args.posonlyargs}
        self._options = {
            each.arg: _other_values(default) or self._samples[each.arg] or _guessed(each.arg, "\n".join(sources))
            for each, default in parameters(new)
            if default and each.arg in known
        }

    def of(self, program: str) -> Iterator[tuple[str, str]]:
        """Each with the name of the parameter that it changes."""
        calls = [site.node for site in sites_of(program) if isinstance(site.node, ast.Call)]
        own = [each for each in calls if callee_of(each) == self._callee][-1:]
        # A call that has options may pass further ones on.
        for call in own or [each for each in calls if each.keywords][-1:]:
            given = [*zip(chain(self._positional, repeat(self._rest)), call.args if own else ())]
            given += [(each.arg or "", each.value) for each in call.keywords]
            words = [text_of(program, each) for each in (*call.args, *call.keywords)]
            for name, values in self._options.items():
                for value in values if name not in dict(given) else ():
                    arguments = ", ".join([*words, f"{name}={value}"])
                    yield name, replaced(program, call, f"{text_of(program, call.func)}({arguments})")
            for name, node in given:
                is_plain = not re.match(r"None|(iter|float|list|tuple)\(", text := text_of(program, node))
                others = [each.format(text) for each in self._types.get(name, ()) if is_plain]
                yield from ((name, replaced(program, node, each)) for each in (*others, *self._samples.get(name, ())))


def _other_values(default: ast.expr) -> list[str]:
    value = getattr(default, "value", None)
    if not isinstance(default, ast.Constant) or not isinstance(value, (int, float, str, bytes)):
        return []
    return [repr(not value if isinstance(value, bool) else value + 1 if isinstance(value, int) else value)]


def _guessed(name: str, source: str) -> list[str]:
    """A number, if the function orders the parameter or does arithmetic with it; or text, if it treats it as that."""
    if re.search(rf"\b{name}\.(startswith|endswith|split|strip|lower|upper|join)\(", source):
        return ["'a'"]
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
    if re.search(rf"(?<![\w.]){name} is (not )?None|def __(eq|ne)__", as_given):
        yield "None"
    if re.search(rf"\bis(nan|inf|finite)\({name}\)", old + new):
        yield from ("float('nan')", "float('inf')")
