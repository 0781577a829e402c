"""Give a snapshot the ignored files that the policy lists in `tests.carry`."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path

from demur.core.errors import UsageError
from demur.core.rules.paths import stays_inside
from demur.repo.git import Repository
from demur.sandbox.sandboxes import Cell
from demur.stacks import is_stale_output

_LONG_AGO = 1_000_000_000


def carried_files(repository: Repository, patterns: Iterable[str]) -> dict[str, Path]:
    """Where each is. A linked worktree that has nothing for a pattern gets what the main checkout has."""
    carried: dict[str, Path] = {}
    ignored = cache(repository.ignored)
    for pattern in patterns:
        if not stays_inside(plain := pattern.removeprefix("./").strip("/")):
            raise UsageError(f"tests.carry names {pattern!r}.", "Give a path or glob from the repository's root.")
        found = ({name: root / name for name in ignored_files(root, plain, ignored)} for root in repository.checkouts)
        carried |= next(filter(None, found), {})
    return dict(sorted(carried.items()))


def ignored_files(root: Path, pattern: str, ignored: Callable[[Path], list[str]]) -> list[str]:
    """Only ignored files are carried: the tree alone says which others exist."""
    paths = (path for match in root.glob(pattern) for path in (match, *match.rglob("*")))
    files = {path.relative_to(root) for path in paths if path.is_file()}
    entries = set(map(Path, ignored(root))) if files else set()
    return sorted(str(file) for file in files if entries & {file, *file.parents} and not is_stale_output(str(file)))


def carry(files: Mapping[str, Path], cell: Cell) -> None:
    """Copies, so that a command may generate them afresh. They are dated long ago, so that a build tool does."""
    for name in filter(cell.is_vacant, files):
        (cell.snapshot / name).parent.mkdir(parents=True, exist_ok=True)
        os.utime(shutil.copy(files[name], cell.snapshot / name), (_LONG_AGO, _LONG_AGO))


def is_as_carried(cell: Cell, name: str) -> bool:
    """Whether the snapshot has a carried file there, which no command has written since."""
    return os.path.lexists(path := cell.snapshot / name) and path.lstat().st_mtime == _LONG_AGO
