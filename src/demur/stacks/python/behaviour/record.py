"""Watch the tests run, and write down their calls to the wanted functions as programs.

A method's program is its object's history: the constructor's call and the public calls since. That holds in both
versions of the code, which the object's private attributes need not.
"""

from __future__ import annotations

import inspect
import json
import os
import random
import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Set
from contextlib import suppress
from functools import cache
from opcode import opmap
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from .literal import LiteralWriter, Unwritable
from .project import FOLDER, JOB, is_own, is_private, is_test

_MOST_EVENTS, _MOST_STEPS, _MOST_PROGRAMS, _MOST_FROM_A_PLACE = 150 * max(JOB["calls"], 300), 10, 80, 4
_OPERATORS = {"__len__": "len({})", "__iter__": "iter({})", "__str__": "str({})", "__bool__": "bool({})"}
_NO_STEPS = ("__repr__", "__hash__", "__del__", "__new__", "__getattr__", "__getattribute__", "__setattr__")
_RECEIVER = "\0"  # stands for an object's variable, and is in no literal


@cache
def _request() -> dict[str, Any]:
    return dict(json.loads((FOLDER / "wanted.json").read_bytes()))


@cache
def _names(kind: Any, method: str) -> frozenset[str]:
    """The wanted names that a class's method goes by."""
    return frozenset(f"{each.__qualname__}.{method}" for each in kind.__mro__).intersection(_request()["names"])


class _Recorder:
    def __init__(self) -> None:
        self._wanted, self._writer = set(_request()["names"]), LiteralWriter(is_test)
        self._steps: dict[int, list[str]] = {}
        self._hits: dict[int, set[str]] = {}
        self._counts: Counter[object] = Counter()
        self._events, self._end_of_test, self._imports = 0, _MOST_EVENTS, -1

    def watch(self, events: int) -> None:
        """After this many, pytest is told to go on to its next test."""
        self._end_of_test = self._events + events
        threading.settrace(self.on_call)
        sys.settrace(self.on_call)

    def on_call(self, frame: FrameType, *_: object) -> None:
        if is_own((code := frame.f_code).co_filename) or code.co_name == "__init__":
            self._events += is_own(code.co_filename)
            if self._events > _MOST_EVENTS:
                os.killpg(0, signal.SIGKILL)  # the tests have their own process group, and no more is wanted of them
            if self._events > self._end_of_test:
                sys.modules["pytest"].skip("It has made enough calls.")  # raising here also ends the watching
            with suppress(Exception):  # whatever the project's values do, its tests must go on
                self._note(frame)

    def _note(self, frame: FrameType) -> None:
        code = frame.f_code
        name = code.co_name
        if name == "<module>":
            self._log({"file": code.co_filename, "module": frame.f_globals["__name__"], "path": sys.path})
        if name[0] == "<" or name in _NO_STEPS or _is_resumed(frame):
            return
        first = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
        if name in ("__init__", "__post_init__") and first is not None:
            self._note_construction(frame, first)
        elif not is_private(name) or name in self._wanted:
            owner, member, function = _definition(frame)
            if owner is None and name in self._wanted and member:
                self._note_function(frame, {name}, self._writer.name(function or member), function, 0)
            elif isinstance(member, (classmethod, staticmethod)):
                skip = isinstance(member, classmethod)
                names = _names(owner := first if skip else owner, name)
                self._note_function(frame, names, f"{self._writer.name(owner)}.{name}", function, skip)
            elif owner is not None:
                self._note_method(frame, first, member, function)

    def _note_construction(self, frame: FrameType, made: Any) -> None:
        kind: Any = type(made)
        if not is_own(getattr(sys.modules.get(kind.__module__), "__file__", None) or ""):
            return
        if id(made) not in self._writer.constructed and (function := _unwrapped(kind.__init__, frame.f_code)):
            call = f"{self._writer.name(kind)}({self._arguments(frame, function, 1)})"
            self._writer.constructed[id(made)] = made, call
        self._hit(frame, made, _names(kind, frame.f_code.co_name) | _names(kind, ""))

    def _note_function(self, frame: FrameType, names: Set[str], callee: str, function: Any, skip: int) -> None:
        for name in (each for each in names if self._has_room(frame, each)):
            before: list[str] = []
            call = f"{callee}({self._arguments(frame, function, skip, before)})"
            self._log({"name": name, "key": call, "program": "; ".join([*before, call])})

    def _note_method(self, frame: FrameType, receiver: Any, member: Any, function: Any) -> None:
        name, steps = frame.f_code.co_name, self._steps.setdefault(id(receiver), [])
        self._writer.constructed.setdefault(id(receiver), (receiver, self._writer.write(receiver)))
        names = _names(receiver.__class__, name)
        is_first_hit = names - self._hits.get(id(receiver), set())
        if (len(steps) < _MOST_STEPS or (is_first_hit and len(steps) < 2 * _MOST_STEPS)) and not _is_inner(
            frame, receiver
        ):
            arguments = self._arguments(frame, function, 1)
            if isinstance(member, property) or type(member).__name__.endswith("property"):
                steps.append(f"setattr({_RECEIVER}, {name!r}, {arguments})" if arguments else f"{_RECEIVER}.{name}")
            else:
                steps.append(
                    _OPERATORS.get(name, f"{{}}.{name}(").format(_RECEIVER) + f"{arguments})" * (name not in _OPERATORS)
                )
        elif not is_first_hit:
            return
        self._hit(frame, receiver, names | _names(receiver.__class__, ""))

    def _hit(self, frame: FrameType, receiver: Any, names: Set[str]) -> None:
        """Its history is written again at each later step, which may show what the wanted method did."""
        hits = self._hits.setdefault(id(receiver), set())
        hits |= {name for name in names - hits if self._has_room(frame, name)}
        for name in hits:
            self._log({"name": name, "key": id(receiver), "program": "; ".join(self._history(receiver, "obj"))})

    def _history(self, receiver: Any, variable: str) -> list[str]:
        steps = (step.replace(_RECEIVER, variable) for step in self._steps.get(id(receiver), ()))
        return [f"{variable} = {self._writer.constructed[id(receiver)][1]}", *steps]

    def _has_room(self, frame: FrameType, name: str) -> bool:
        """One loop in one test must not fill the list."""
        caller = frame.f_back or frame
        place = name, caller.f_code.co_filename, caller.f_lineno, os.environ.get("PYTEST_CURRENT_TEST")
        if self._counts[name] >= _MOST_PROGRAMS or self._counts[place] >= _MOST_FROM_A_PLACE:
            return False
        self._counts.update([name, place])
        return True

    def _arguments(self, frame: FrameType, function: Any, skip: int, before: list[str] | None = None) -> str:
        """Without those that have their default. The history of an object among them is added to `before`."""

        def write(value: Any) -> str:
            if before is None or not self._steps.get(id(value)):
                return self._writer.write(value)
            variable = f"obj{len(before) or ''}"
            before.extend(self._history(value, variable))
            return variable

        code, (names, rest, further, values) = frame.f_code, inspect.getargvalues(frame)
        defaults = dict(
            zip(reversed(names[: code.co_argcount]), reversed(getattr(function, "__defaults__", None) or ()))
        )
        defaults.update(getattr(function, "__kwdefaults__", None) or {})
        more, words, named = values[rest] if rest else (), [], {}
        for at, name in list(enumerate(names))[skip:]:
            is_needed = at < code.co_argcount and (bool(more) or at < code.co_posonlyargcount or name not in defaults)
            if is_needed:
                words.append(write(values[name]))
            elif name not in defaults or values[name] is not defaults[name]:
                named[name] = values[name]
        named.update(values[further] if further else {})
        if not all(name.isidentifier() for name in named):
            raise Unwritable
        words += map(write, more)
        for name, value in named.items():
            with suppress(Unwritable):  # such as a test's own clock, for which the default can stand
                words.append(f"{name}={write(value)}")
        return ", ".join(words)

    def _log(self, entry: dict[str, Any]) -> None:
        """At once, since the tests may be stopped at any time."""
        if len(self._writer.imports) != self._imports:
            entry["imports"], self._imports = self._writer.imports, len(self._writer.imports)
        entry["django"] = os.environ.get("DJANGO_SETTINGS_MODULE")
        with (FOLDER / "recorded.jsonl").open("a") as file:
            file.write(json.dumps(entry) + "\n")


def _is_resumed(frame: FrameType) -> bool:
    """A generator or coroutine gives an event each time that it goes on."""
    if not frame.f_code.co_flags & (inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        return False
    if "RESUME" not in opmap:
        return frame.f_lasti >= 0
    return frame.f_lasti > 2 * frame.f_code.co_code[::2].index(opmap["RESUME"])


def _is_inner(frame: FrameType, receiver: object) -> bool:
    """Whether another method of the same object is making the call."""
    caller = frame.f_back
    while caller and not is_test((code := caller.f_code).co_filename):
        is_method = code.co_argcount and code.co_varnames[0] == frame.f_code.co_varnames[0]
        if is_method and caller.f_locals.get(code.co_varnames[0]) is receiver:
            return True
        caller = caller.f_back
    return False


_definitions: dict[CodeType, tuple[Any, Any, Any]] = {}


def _definition(frame: FrameType) -> tuple[Any, Any, Any]:
    """The class that defines the running code if any does, what it is defined as, and the plain function."""
    code = frame.f_code
    if code not in _definitions:
        classes = [each for each in list(frame.f_globals.values()) if isinstance(each, type)]
        members = [
            (None, frame.f_globals.get(code.co_name)),
            *((each, vars(each).get(code.co_name)) for each in classes),
        ]
        found = ((owner, member, function) for owner, member in members if (function := _unwrapped(member, code)))
        _definitions[code] = next(found, (None, None, None))
    return _definitions[code]


def _unwrapped(member: Any, code: CodeType) -> Any:
    """The function with this code, behind its decorators."""

    def layers(outer: Any, depth: int) -> Iterator[Any]:
        yield outer
        inner = [getattr(outer, name, None) for name in ("__wrapped__", "__func__", "func", "fget", "fset")]
        inner += (cell.cell_contents for cell in getattr(outer, "__closure__", None) or ())
        for each in filter(callable, inner) if depth else ():
            yield from layers(each, depth - 1)

    return next((each for each in layers(member, 3) if inspect.isfunction(each) and each.__code__ is code), None)


@cache
def _recorder() -> _Recorder:
    return _Recorder()


class _OnImport:
    """Starts the recorder at the first import of the project, so that the runner starts at full speed."""

    def find_spec(self, name: str, *_: object) -> None:
        if name.rpartition(".")[2] in _request()["modules"] and self in sys.meta_path:
            sys.meta_path = [each for each in sys.meta_path if each is not self]
            _recorder().watch(_MOST_EVENTS)


def start() -> None:
    random.seed(0)
    sys.meta_path.insert(0, _OnImport())


def pytest_runtest_setup() -> None:
    """This module is also a plugin."""
    _recorder().watch(_MOST_EVENTS)


def pytest_runtest_call() -> None:
    """One long test must leave room for the others."""
    _recorder().watch(_MOST_EVENTS // 8)


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """Spare pytest the test files that are not concerned."""
    files, name = _request()["test_files"], collection_path.name
    is_other = name.startswith("test_") and name.endswith(".py") and str(collection_path) not in files
    return True if files and is_other else None


# It must come before a conftest's own hook, which may answer for every file. pytest may not be there to import.
vars(pytest_ignore_collect)["pytest_impl"] = {"tryfirst": True}
