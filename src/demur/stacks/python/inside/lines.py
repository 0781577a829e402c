"""Start-up code that logs which of the wanted statements run. Each is logged at once, so a killed process loses none.

From Python 3.12 it uses `sys.monitoring`. Before that, it puts a probe ahead of each wanted statement as its module is
imported. Either way other files run at full speed, and a project's own coverage tool keeps its hook.
If calls are recorded too, as `calls.py` tells, every function of the tree is watched in the same way.
"""

import builtins
import os
import sys
from importlib.machinery import SourceFileLoader
from os import close, write
from os import open as open_descriptor  # tests may replace what is in `os`

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

_HERE = __file__.rpartition("/")[0]
_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT
_TOOL = 4  # an id that Python reserves for no kind of tool
_PROBE = "__demur_ran__"
_paths: "dict[str, str]" = {}


def _read(name: str) -> bytes:
    with open(name, "rb") as file:  # noqa: PTH123 (pathlib is slow to import)
        return file.read()


_ROOT = os.fsdecode(_read(_HERE + "/root")) + "/"
_WANTED: "dict[str, dict[int, int]]" = eval(_read(_HERE + "/wanted"))
"""For each file, the first line of the statement that each line belongs to."""


def _log(event: str, path: str, *lines: int) -> None:
    try:
        log = open_descriptor(_HERE + "/log", _FLAGS)
        write(log, "".join(f"{event} {line} {path}\n" for line in lines or (0,)).encode(errors="replace"))
        close(log)
    except OSError:
        pass


class _Seen(dict):  # type: ignore[type-arg]
    """Looking up a path and a line logs them, the first time."""

    def __missing__(self, place: "tuple[str, int]") -> None:
        self[place] = None
        _log("ran", *place)


_seen = _Seen()
_calls: "Any" = None


def _path_of(filename: str) -> str:
    """A file's path in the tree, or nothing. The first time, it is logged as loaded."""
    if filename not in _paths:
        _paths[filename] = ""  # finding it may run further code
        path = _paths[filename] = "" if filename.startswith("<") else _find(filename)
        if path:
            _log("loaded", path)
            if _calls is not None:
                _calls.loaded(filename)
        if path in _WANTED:
            _log("code", path, *set(_WANTED[path].values()))
    return _paths[filename]


def _find(filename: str) -> str:
    _, installed, module = filename.replace("/.python/installed/", "-packages/").rpartition("-packages/")
    try:
        if installed:  # as by tox, or by a build that `generate.py` started
            namesakes = (path for path in _WANTED if f"/{path}".endswith(f"/{module}"))
            return next((path for path in namesakes if _read(_ROOT + path) == _read(filename)), "")
        real = os.path.realpath(filename)
        return real[len(_ROOT) :] if real.startswith(_ROOT) else ""
    except Exception:  # a test may have replaced any of these functions
        return ""


def _reached(code: "CodeType", line: int) -> None:
    path = _path_of(code.co_filename)
    if line in _WANTED[path]:
        _seen[path, _WANTED[path][line]]


def _monitor(monitoring: "Any") -> None:
    def started(code: "CodeType", offset: int) -> object:
        path = _path_of(code.co_filename)
        if path in _WANTED:
            monitoring.set_local_events(_TOOL, code, monitoring.events.LINE)
        if path and _calls is not None and "<" not in code.co_qualname:
            _calls[path, code.co_firstlineno]
        return monitoring.DISABLE

    def on_line(code: "CodeType", line: int) -> object:
        _reached(code, line)
        return monitoring.DISABLE

    monitoring.use_tool_id(_TOOL, "demur")
    monitoring.register_callback(_TOOL, monitoring.events.PY_START, started)
    monitoring.register_callback(_TOOL, monitoring.events.LINE, on_line)
    monitoring.set_events(_TOOL, monitoring.events.PY_START)


def _with_probes(filename: str, path: str) -> "CodeType":
    import ast

    def probed(statements: "list[Any]") -> "Any":
        for at, statement in enumerate(statements):
            is_docstring = at == 0 and isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
            if statement.lineno in _WANTED[path] and not is_docstring:
                probe = ast.parse(f"{_PROBE}[{path!r}, {_WANTED[path][statement.lineno]}]").body[0]
                for node in ast.walk(probe):
                    ast.copy_location(node, (getattr(statement, "decorator_list", None) or [statement])[0])
                yield probe
            yield statement

    tree = ast.parse(_read(filename), filename)
    for node in list(ast.walk(tree)) if path in _WANTED else ():
        for name, value in ast.iter_fields(node):
            if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                setattr(node, name, list(probed(value)))
    if _calls is not None:
        _calls.add_probes(tree, path)
    return compile(tree, filename, "exec", dont_inherit=True)


def _trace(frame: "FrameType", event: str, argument: object) -> "Any":
    if event == "line":
        _reached(frame.f_code, frame.f_lineno)
    return _trace if _paths.get(frame.f_code.co_filename) in _WANTED else None


def _probe_imports() -> None:
    usual, probed = SourceFileLoader.get_code, {}

    def get_code(loader: "Any") -> "Any":
        """A property, so that no traceback gains a frame."""
        path = _path_of(loader.path) if type(loader) is SourceFileLoader else ""
        if path in _WANTED or (path and _calls is not None):
            try:
                code = _with_probes(loader.path, path)
                probed[id(code)] = code
                if path not in _WANTED:  # its bytecode tells demur to compile it for later runs
                    usual(loader, loader.name)
                return lambda name: code
            except Exception:  # the usual way raises it again
                pass
        return usual.__get__(loader)

    def audit(event: str, arguments: "tuple[Any, ...]") -> None:
        """A script, or a module that another loader compiles, has no probes and has to be traced."""
        if event != "exec" or id(arguments[0]) in probed:
            return
        path = _path_of(getattr(arguments[0], "co_filename", "<"))
        if path and _calls is not None:
            _calls.share(path)
        if path in _WANTED:
            if sys.gettrace() in (None, _trace):
                sys.settrace(_trace)
                __import__("threading").settrace(_trace)
            else:
                _log("unseen", path)

    setattr(builtins, _PROBE, _seen)
    SourceFileLoader.get_code = property(get_code)  # type: ignore[assignment, method-assign]
    sys.addaudithook(audit)


def _start() -> None:
    global _calls
    if "DEMUR_CALLS" in os.environ and sys.version_info >= (3, 9):
        _calls = __import__("demur_calls").Calls()
    sys.path[:] = [path for path in sys.path if path != _HERE]
    if hasattr(sys, "monitoring"):
        _monitor(sys.monitoring)
    elif hasattr(sys, "addaudithook"):
        _probe_imports()
    # This file hides the next one of its name.
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = this


if __name__ == "sitecustomize":
    _start()
