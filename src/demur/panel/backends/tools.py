"""What a model with no shell may do with its snapshot: list, read and search it."""

import inspect
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from pathlib import Path

from demur.panel.backends import Call, Tool, ToolError

_MAX_READ_CHARACTERS = 300_000
_MAX_RESULT_CHARACTERS = 40_000
_MAX_LINE_CHARACTERS = 2_000
_MAX_FILE_BYTES = 20_000_000


class SnapshotTools:
    """The docstrings of the three tools are what the model is told about them."""

    def __init__(self, call: Call) -> None:
        self.successes: list[bool] = []
        """Whether each use so far has worked."""
        self._root, self._packages = call.snapshot.resolve(), call.readable
        self._deadline, self._read = time.monotonic() + call.timeout, 0

    @property
    def is_spent(self) -> bool:
        return self._read >= _MAX_READ_CHARACTERS

    def offered(self) -> list[Callable[..., str]]:
        return [self._guarded(tool) for tool in (self.list_files, self.read_file, self.search)]

    def for_a_server(self) -> list[Tool]:
        return [_as_tool(tool) for tool in (self.list_files, self.read_file, self.search)]

    def adopted(self, tool: Tool) -> Callable[..., str]:
        """Another tool as a function, under the same cap."""
        return self._guarded(lambda **arguments: tool.use(json.dumps(arguments).encode()))

    def list_files(self, path: str = ".") -> str:
        """List the files and folders in one folder of the repository."""
        entries = sorted(self._inside(path).iterdir())
        names = (entry.name + "/" * (not entry.is_symlink() and entry.is_dir()) for entry in entries)
        return _bounded(names, "Use search to find a file.")

    def read_file(self, path: str, first_line: int = 1) -> str:
        """Read a text file of the repository, with line numbers."""
        numbered = enumerate(_lines(self._inside(path)), 1)
        lines = (f"{number}\t{line}" for number, line in numbered if number >= first_line)
        return _bounded(lines, "Read on with first_line.")

    def search(self, text: str, path: str = ".") -> str:
        """Find literal text, in any letter case, in the names and lines of the files under a path."""
        # Not a regular expression: a slow one cannot be interrupted at the deadline.
        return _bounded(self._matches(text.lower(), self._inside(path)), "Narrow the text or the path.")

    def _guarded(self, tool: Callable[..., str]) -> Callable[..., str]:
        """Count what the tool returns towards the cap, and tell the model of its mistakes so that it can go on."""

        @wraps(tool)
        def use(**arguments: object) -> str:
            has_worked = False
            try:
                result, has_worked = "Not run." if self.is_spent else tool(**arguments), True
            except ToolError as error:
                result = str(error)
            except OSError as error:
                result = f"Error: {error.strerror}."
            except (ValueError, RuntimeError) as error:
                result = f"Error: {error}."
            self.successes.append(has_worked)
            self._read += len(result)
            return result

        return use

    def _inside(self, path: str) -> Path:
        target = (self._root / path).resolve()
        if not any(target.is_relative_to(top.resolve()) for top in (self._root, *self._packages)):
            raise ValueError("that path is outside the repository")
        target.stat()
        return target

    def _matches(self, text: str, top: Path) -> Iterator[str]:
        below = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
        for file in sorted(below) if top.is_dir() else [top]:
            name = str(file).removeprefix(f"{self._root}/")
            if time.monotonic() > self._deadline:
                return
            if text in name.lower():
                yield name
            try:
                lines = [] if file.is_symlink() else _lines(file)
            except ValueError:
                continue
            yield from (f"{name}:{number}:{line}" for number, line in enumerate(lines, 1) if text in line.lower())


def _as_tool(function: Callable[..., str]) -> Tool:
    parameters = inspect.signature(function).parameters.values()
    types = {each.name: {"type": "integer" if each.annotation is int else "string"} for each in parameters}
    required = [each.name for each in parameters if each.default is each.empty]
    schema = {"type": "object", "properties": types, "required": required}
    return Tool(function.__name__, function.__doc__ or "", schema, lambda request: function(**json.loads(request)))


def _lines(file: Path) -> list[str]:
    if not file.is_file() or file.stat().st_size > _MAX_FILE_BYTES or b"\0" in (content := file.read_bytes()):
        raise ValueError(f"that is not a text file of at most {_MAX_FILE_BYTES:,} bytes")
    # Only a line feed ends a line, as in git, so that line numbers agree with the diff.
    return [line.removesuffix("\r") for line in content.decode("utf-8-sig", "replace").removesuffix("\n").split("\n")]


def _bounded(lines: Iterable[str], advice: str) -> str:
    kept, size = [], 0
    for line in lines:
        if size > _MAX_RESULT_CHARACTERS:
            kept.append(f"[There is more. {advice}]")
            break
        kept.append(line if len(line) <= _MAX_LINE_CHARACTERS else f"{line[:_MAX_LINE_CHARACTERS]} [line cut]")
        size += len(kept[-1]) + 1
    return "\n".join(kept).encode(errors="replace").decode() or "Nothing."
