"""The old and the new code, each in a worker. The snapshot's files are swapped to those of the one that runs."""

from __future__ import annotations

import os
import pickle
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .project import FOLDER, ROOT, starting
from .worker import Ran, Request

NEW, OLD = -1, 0
"""A side above 0 is the old code again, with another clock, random seed and order of sets."""
_OTHER_TIME = 400 * 86400 + 7 * 3600 + 1234.5


class CannotCompare(Exception):
    """Its message says why."""


class Sides:
    def __init__(self, job: dict[str, Any], deadline: float) -> None:
        self.imports: Mapping[str, str] = {}
        """For each name that a program may use, the statement that defines it."""
        self.old_imports: dict[str, str] = {}
        """Those that differ in the old code, since what they name has moved."""
        self.first: list[str] = []
        """Statements that every program needs before it."""
        self.folders: list[str] = []
        self.entered: dict[str, frozenset[int]] = {}
        """For each program that was tried as a seed, the job's functions that it ran."""
        self.makers: dict[str, list[str]] = {}
        """For each class, those of these programs that are one expression and give an instance of it."""
        self._paths, self._deadline, self._now = [*job["old"], *job["added"]], deadline, time.time() // 86400 * 86400
        self._workers: dict[int, subprocess.Popen[bytes]] = {}
        self._is_old = False
        for path in job["old"]:
            os.utime(FOLDER / "old" / path, (1, 1))  # so that neither version's bytecode passes for the other's

    def setup(self, text: str, side: int = NEW) -> list[str]:
        """The statements that define the names in a text."""
        imports = self.imports if side == NEW else {**self.imports, **self.old_imports}
        found: dict[str, None] = {}

        def add(code: str, within: frozenset[str]) -> None:
            for word in dict.fromkeys(re.findall(r"(?<![\w.])\w+", code)):
                if (statement := imports.get(word)) and word not in within and statement not in found:
                    add("" if statement.startswith(("from ", "import ")) else statement, within | {word})
                    found[statement] = None

        add(text, frozenset())
        return [*self.first, *found]

    def run(self, side: int, request: Request) -> list[Ran]:
        setup = self.setup(" ".join(statement for program in request.programs for statement in program), side)
        return self._ask(side, request._replace(setup=tuple(setup)))[0] if request.programs else []

    def load_error(self, side: int, name: str) -> str:
        setup = self.setup(name, side)
        errors = self._ask(side, Request([], 0, 0, setup=tuple(setup)))[1]
        return next(filter(None, (errors[statement] for statement in setup)), "")

    def close(self) -> None:
        for worker in self._workers.values():
            with suppress(OSError):
                os.killpg(worker.pid, signal.SIGKILL)
            worker.wait()
        self._workers.clear()
        self._show(False)

    def _ask(self, side: int, request: Request) -> tuple[list[Ran], dict[str, str]]:
        self._show(side != NEW)
        is_new, seed = side not in self._workers, max(side, 0)
        if is_new:
            command, env = (
                [sys.executable, "-c", starting("worker", "serve")],
                {**os.environ, "PYTHONHASHSEED": str(seed)},
            )
            self._workers[side] = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, start_new_session=True
            )
        worker = self._workers[side]
        assert worker.stdin and worker.stdout
        try:
            for message in ([(side != NEW, seed, self._now + seed * _OTHER_TIME, self.folders)] if is_new else []) + [
                request
            ]:
                worker.stdin.write(pickle.dumps(message))
            worker.stdin.flush()
            if not select.select([worker.stdout], [], [], max(self._deadline - time.monotonic(), 0))[0]:
                raise TimeoutError
            found, errors = pickle.load(worker.stdout)
        except (EOFError, BrokenPipeError):
            self.close()
            raise CannotCompare("loading its module ends the process") from None
        return list(map(pickle.loads, found)), errors

    def _show(self, is_old: bool) -> None:
        if is_old != self._is_old:
            away, back = (FOLDER / "new", FOLDER / "old") if is_old else (FOLDER / "old", FOLDER / "new")
            for source, target in ((ROOT, away), (back, ROOT)):
                for path in self._paths:
                    _move(source / path, target / path)
            self._is_old = is_old


def _move(source: Path, target: Path) -> None:
    if source.is_file() and not target.is_dir():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)
