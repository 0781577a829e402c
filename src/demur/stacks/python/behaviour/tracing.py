"""Follow one program as it runs: how much work it does, which way it takes, and what arrives at the edit."""

from __future__ import annotations

import dis
import os
from collections.abc import Callable, Mapping
from functools import cache
from types import CodeType, FrameType
from typing import Any, NamedTuple
from zlib import crc32

from .project import FOLDER, LINES, ROOT, WATCHED, functions_of, is_own, start_of

_LINES_FOR_A_CALL, _LINES_FOR_A_LOOK = 2, 10  # each takes about as long as running that many
_MOST_LOOKS, _LONGEST_TEXT = 60, 80
_SIZED = (str, bytes, list, tuple, dict, set)

Probes = Mapping[int, "tuple[str, ...]"]
"""For lines at or just before the edit, the variables that they use, such as `self.size`."""


class _Code(NamedTuple):
    code: CodeType
    """Kept, so that its address is not used again."""
    functions: list[int]
    is_followed: bool
    """Line by line, which is slow."""


class _File(NamedTuple):
    cost: int
    """Of a call into it."""
    number: int
    """0 unless it is the project's."""
    start: int | None
    """Where the numbers of its lines start, if it is edited."""


@cache
def _file(path: str) -> _File:
    """The work of the import system, whose modules may have no file, depends on the machine."""
    is_counted = path and not path.startswith(str(FOLDER)) and "/importlib/" not in path
    return _File(
        _LINES_FOR_A_CALL if is_counted else 0,
        crc32(os.fsencode(path.removeprefix(str(ROOT)))) * is_own(path),
        start_of(path),
    )


class Tracer:
    is_old = False
    _known: dict[int, _Code] = {}  # noqa: RUF012 (shared on purpose)

    def __init__(self, most_lines: int, probes: Probes, stop: Callable[[], None]) -> None:
        """`stop` is called when the project's code has run more than `most_lines`."""
        self.lines = self.other_lines = 0
        self.entered: set[int] = set()
        """The job's functions that ran."""
        self.called: set[int] = set()
        """A number for each function of the project that ran."""
        self.branches: set[int] = set()
        self.states: set[tuple[int, str]] = set()
        """For the probes' lines, each kind of values that came to one, and each part of it that ran."""
        self.texts: dict[str, None] = {}
        """The strings among those values."""
        self._most_lines, self._probes, self._stop, self._looks = most_lines, probes, stop, _MOST_LOOKS

    def on_call(self, frame: FrameType, event: str, argument: object) -> Any:
        cost, file, start = _file(frame.f_globals.get("__file__") or "")  # reading the frame's code takes far longer
        if not file:
            self.other_lines += cost
            return None
        self.lines += cost
        self.called.add(file + frame.f_lineno)
        code = start is not None and (self._known.get(id(frame.f_code)) or self._learned(frame.f_code, start))
        if start is None or not code or not code.is_followed:
            return self._stop() if self.lines > self._most_lines else None
        self.entered.update(code.functions)
        last, add, probes = 0, self.branches.add, self._probes

        def on_line(frame: FrameType, event: str, argument: object) -> Any:
            nonlocal last
            self.lines += 1
            if event == "opcode":
                self.states.add((last, str(frame.f_lasti)))
                return on_line
            add(last * LINES + (last := start + (frame.f_lineno or 0)))
            frame.f_trace_opcodes = last in probes and event == "line" and self._look(last, frame)
            return self._stop() if self.lines > self._most_lines else on_line

        return on_line

    def _learned(self, code: CodeType, start: int) -> _Code:
        functions, lines = functions_of(code, self.is_old), (line for _, line in dis.findlinestarts(code) if line)
        is_watched = start_of(code.co_filename) == start and any((self.is_old, start + it) in WATCHED for it in lines)
        self._known[id(code)] = found = _Code(code, functions, bool(functions) or is_watched)
        return found

    def _look(self, line: int, frame: FrameType) -> bool:
        """False once a program has had its share."""
        if not self._looks:
            return False
        self._looks -= 1
        self.other_lines += _LINES_FOR_A_LOOK
        variables = frame.f_locals
        values = [_value(name, variables) for name in self._probes[line]]
        self.states.add((line, " ".join(map(_kind, values))))
        self.texts.update((each, None) for each in values if type(each) is str and 0 < len(each) < _LONGEST_TEXT)
        return True


def _value(name: str, variables: Mapping[str, Any]) -> Any:
    """Without running any code of the project's."""
    variable, _, attribute = name.partition(".")
    value = variables.get(variable)
    try:
        return object.__getattribute__(value, "__dict__").get(attribute) if attribute else value
    except AttributeError:
        return None


def _kind(value: Any) -> str:
    kind = type(value)
    if kind is bool:
        return str(value)
    if kind in (int, float):
        return f"{kind.__name__}{(value > 0) - (value < 0)}"
    return f"{kind.__name__}{min(len(value), 2)}" if kind in _SIZED else kind.__name__
