"""Runs as any Python starts outside the sandbox, and takes the checkouts off its path.

An editable install puts the project there, where a new `msvcrt.py` would answer an import of the standard library.
"""

# ruff: noqa: PTH120 (pathlib is not loaded yet, and would slow every start)
import os
import sys

_DROPPED = [os.path.dirname(os.path.realpath(__file__)), *os.environ.get("DEMUR_CHECKOUTS", "").split(os.pathsep)]


def _is_kept(folder: str) -> bool:
    is_own = folder.startswith((sys.prefix, sys.base_prefix))
    real = os.path.realpath(folder) + os.sep
    return real != _DROPPED[0] + os.sep and (is_own or not any(real.startswith(at + os.sep) for at in _DROPPED if at))


class _FindsNothing:
    def find_spec(self, *_: object) -> None:
        return None


sys.path[:] = filter(_is_kept, sys.path)
# A reviewer starts in its snapshot, which `-m` and `-c` put on the path only after this has run.
if _snapshot := os.environ.get("DEMUR_TREE"):
    sys.path_importer_cache[os.path.realpath(_snapshot)] = _FindsNothing()
# The interpreter's own module of this name comes next. Python ignores the error that says there is none.
del sys.modules["sitecustomize"]
__import__("sitecustomize")
