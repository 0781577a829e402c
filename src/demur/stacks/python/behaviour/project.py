"""The job, and which files are the project's own."""

from __future__ import annotations

import json
import os
import re
import sys
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

FOLDER = Path(__file__).resolve().parent
JOB: dict[str, Any] = json.loads((FOLDER / "job.json").read_bytes())
ROOT = Path(os.environ.setdefault("DEMUR_BEHAVIOUR_ROOT", os.path.realpath(JOB["root"])))
"""The snapshot. A variable passes it on to processes that start in other folders."""
IS_WIDE = JOB["calls"] >= 1000
"""Whether thoroughness counts for more than speed."""
_NESTED = 0x10  # `inspect.CO_NESTED`, whose module is slow to import
_TEST = r"(^|/)(tests?/|(test_[^/]*|[^/]*_test|tests?|conftest)\.py$)"


@cache
def _in_snapshot(file: str) -> str:
    """Its path from the root. Empty for a file that is elsewhere or installed."""
    path = os.path.realpath(file) if file.endswith(".py") else ""
    is_installed = "-packages/" in path or path.startswith((f"{FOLDER}/", f"{sys.base_prefix}/lib/"))
    return path[len(str(ROOT)) + 1 :] if path.startswith(f"{ROOT}/") and not is_installed else ""


@cache
def is_test(file: str) -> bool:
    return bool(re.search(_TEST, _in_snapshot(file)))


@cache
def is_own(file: str) -> bool:
    return bool(_in_snapshot(file)) and not is_test(file)


LINES = 1 << 32
"""More than the edited files have, of which each has its own range of line numbers."""
STARTS = {path: number << 17 for number, path in enumerate([*JOB["old"], *JOB["added"]])}
WATCHED = {
    (each["is_old"], STARTS[each["path"]] + line): number
    for number, each in enumerate(JOB["statements"])
    for line in range(each["lines"][0], each["lines"][1] + 1)
}
"""For a version and such a line of it, the number of the job's statement that has it."""


@cache
def start_of(file: str) -> int | None:
    """Where its range of line numbers starts, if it is edited."""
    return STARTS.get(_in_snapshot(file))


def functions_of(code: CodeType, is_old: bool) -> list[int]:
    """The numbers of the job's functions that this code is, or is nested in."""
    path, lines = ("old_path", "old_lines") if is_old else ("path", "lines")
    is_nested = code.co_flags & _NESTED or code.co_name == "<lambda>"
    return [
        number
        for number, each in enumerate(JOB["functions"])
        if each[path] == _in_snapshot(code.co_filename) and each[lines]
        if each[lines][0] <= code.co_firstlineno <= each[lines][1]
        if is_nested or code.co_name == each["name"].rpartition(".")[2]
    ]


def is_private(name: str) -> bool:
    return any(part.startswith("_") and not part.endswith("__") for part in name.split("."))


def starting(module: str, function: str) -> str:
    """Python that calls a function of this package, which is on no search path."""
    return (
        f"import sys; sys.path.insert(0, {str(FOLDER.parent)!r}); import {FOLDER.name}.{module} as module; "
        f"del sys.path[0]; module.{function}()"
    )


def module_of(path: str) -> tuple[str, str]:
    """The likeliest name of the module in a file, and the folder from which that is imported."""
    file = ROOT / path
    start = next(folder for folder in file.parents if folder == ROOT or not (folder / "__init__.py").exists())
    above = [folder for folder in (start, *start.parents) if folder.name in ("src", "lib") or folder == Path.cwd()]
    if above and above[0].is_relative_to(ROOT) and all(map(str.isidentifier, start.relative_to(above[0]).parts)):
        start = above[0]
    return ".".join(file.relative_to(start).with_suffix("").parts).removesuffix(".__init__"), str(start)
