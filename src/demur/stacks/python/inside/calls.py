"""Log which tests call each function of the tree. `lines.py` starts it if `DEMUR_CALLS` says where the logs go.

A row `test NAME` is followed by a row `+ LINE PATH` for each function that the test calls. NAME is that of its class,
if it has one. A row `* LINE PATH` says that any test may depend on the function, or with line 0 on the file. A row
`+ 0 ` says that the test may call anything.
"""

import builtins
import opcode
import os
import re
import sys
from builtins import open as open_file
from os import close, getpid, write
from os import open as open_descriptor  # tests may replace what is in `os`

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

_LOG = os.environ.get("DEMUR_CALLS", "")
_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT
_NAMING = (b"PYTEST_CURRENT_TEST", b"DEMUR_CURRENT_TEST")
_STARTING = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.forkpty")
_DECORATORS = re.compile(rb"(?m)^(?:[ \t]*@.*\n)+")
_STORE_GLOBAL = opcode.opmap["STORE_GLOBAL"]
_MOST_TESTS = 200
_PROBE = "__demur_called__"


class Calls(dict):  # type: ignore[type-arg]
    """Looking up a path and a function's first line logs them, the first time in each test."""

    def __init__(self) -> None:
        self._test = self._logged = ""
        self._callers: dict[tuple[str, int], set[str]] = {}
        self._shared: set[tuple[str, int]] = set()
        self._memoised: dict[str, set[int]] = {}
        self._keeping: dict[tuple[str, int], bool] = {}
        setattr(builtins, _PROBE, self)
        sys.addaudithook(self._audit)
        os.register_at_fork(after_in_child=self._forked)

    def __missing__(self, place: "tuple[str, int]") -> None:
        self[place] = None
        callers = self._callers.setdefault(place, set())
        if self._test in callers or len(callers) > _MOST_TESTS:
            return
        callers.add(self._test)
        if self._test:
            self._log("+", *place)
        is_shared = place in self._shared
        if not is_shared and (not self._test or len(callers) > _MOST_TESTS or self._outlasts(sys._getframe())):
            self.share(*place)

    def share(self, path: str, line: int = 0) -> None:
        self._shared.add((path, line))
        self._log("*", path, line)

    def loaded(self, filename: str) -> None:
        try:
            with open_file(filename, "rb") as file:  # noqa: PTH123
                source = file.read()
        except OSError:
            return
        blocks = (block for block in _DECORATORS.finditer(source) if re.search(rb"cache(?!d_prop)|memo", block[0]))
        self._memoised[filename] = {source.count(b"\n", 0, block.start()) + 1 for block in blocks}

    def add_probes(self, tree: "Any", path: str) -> None:
        """To each function that is in no other."""
        import ast

        for node in ast.iter_child_nodes(tree):
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
                line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
                if any("jit" in ast.dump(decorator) for decorator in node.decorator_list):  # it could not compile one
                    self.share(path, line)
                    continue
                probe = ast.parse(f"{_PROBE}[{path!r}, {line}]").body[0]
                at = int(ast.get_docstring(node, clean=False) is not None)
                for part in ast.walk(probe):
                    ast.copy_location(part, node.body[min(at, len(node.body) - 1)])
                node.body.insert(at, probe)
            elif not isinstance(node, ast.expr):
                self.add_probes(node, path)

    def _outlasts(self, frame: "FrameType | None") -> bool:
        """Whether later tests may get the result without a call: from an import, a shared fixture or a cache."""
        while frame:
            code = frame.f_code
            if code.co_name == "_find_and_load" or (code.co_filename in self._memoised and self._keeps(frame)):
                return True
            fixture = frame.f_locals.get("fixturedef") if code.co_name == "pytest_fixture_setup" else None
            if fixture and fixture.scope not in ("function", "class"):
                return True
            frame = frame.f_back
        return False

    def _keeps(self, frame: "FrameType") -> bool:
        """Whether a function of the tree is memoised, sets a global, or uses a global dictionary as a cache."""
        code = frame.f_code
        if (place := (code.co_filename, code.co_firstlineno)) not in self._keeping:
            caches = (frame.f_globals.get(name) for name in code.co_names if re.search("(?i)cache|memo", name))
            has_state = _STORE_GLOBAL in code.co_code[::2] or any(isinstance(each, dict) for each in caches)
            self._keeping[place] = place[1] in self._memoised[place[0]] or (has_state and code.co_name != "<module>")
        return self._keeping[place]

    def _audit(self, event: str, arguments: "tuple[Any, ...]") -> None:
        if event == "os.putenv" and arguments[0] in _NAMING:
            if self._test and arguments[1].endswith(b"(setup)"):  # a test that runs pytest
                self._log("+", "", 0)
            self._enter(arguments[1].decode(errors="replace").partition("::")[2].partition(":")[0])
        elif event == "os.unsetenv" and arguments[0] in _NAMING:
            self._enter("")
        elif event in _STARTING and self._test:
            self._log("+", "", 0)

    def _enter(self, name: str) -> None:
        if (name := name.partition("[")[0].partition(" (")[0]) != self._test:
            self._test = name
            self.clear()
            if hasattr(sys, "monitoring"):
                sys.monitoring.restart_events()

    def _forked(self) -> None:
        self._logged = ""
        self._enter("")

    def _log(self, event: str, path: str, line: int) -> None:
        """Processes that run no test share one file."""
        row, file = f"{event} {line} {path}\n", getpid() if self._test else 0
        if self._test and self._test != self._logged:
            row, self._logged = f"test {self._test}\n{row}", self._test
        try:
            log = open_descriptor(f"{_LOG}{file}.lines", _FLAGS, 0o600)
            write(log, row.encode(errors="replace"))
            close(log)
        except OSError:
            pass
