"""Give a run the files that git ignores and the policy names, and tell which of them are stale.

A file is stale for a tree if it was built from other sources than that tree holds. A run that uses one proves nothing.
"""

import glob
import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from demur.core.errors import UsageError
from demur.core.pin import Tree
from demur.core.policy import Policy
from demur.core.rules.paths import stays_inside
from demur.repo.git import Repository
from demur.sandbox.sandbox import Sandbox
from demur.sandbox.variables import granted_paths
from demur.stacks import is_litter, is_stale_output, kind_of
from demur.stacks.common.preparation import HEADER_BYTES, built_from

_LONG_AGO = 1_000_000_000
_FEW_FILES = 100
_STARS_IN_A_NAME = r"(?<=[^/])\*{2,}|\*{2,}(?=[^/])"  # one star to a shell, and an error to Python before 3.13


class IgnoredFiles:
    """Those of `tests.carry`, and those under the paths of `sandbox.read` that lie in the repository."""

    def __init__(self, repository: Repository, policy: Policy, base: Tree, head: Tree) -> None:
        root, ignored = repository.root, cache(repository.ignored)
        names = filter(stays_inside, (os.path.relpath(path, root) for path in granted_paths(policy.sandbox, root)))
        self.granted = {name: _ignored_files(root, glob.escape(name), ignored) for name in names}
        self.carried = carried_files(repository, policy.tests.carry)
        files = [*self.carried, *(file for files in self.granted.values() for file in files)]
        self.stale = cache(lambda tree: _stale_files(repository, files, tree, base, head))

    def copy_to(self, sandbox: Sandbox, tree: Tree) -> None:
        """A granted path is copied too if something in it is stale, so that the run can build it again."""
        _copy(self.carried, sandbox)
        for files in self.granted.values():
            if not self.stale(tree).keys().isdisjoint(files):
                _copy({name: sandbox.root / name for name in files}, sandbox)


def carried_files(repository: Repository, patterns: Iterable[str]) -> dict[str, Path]:
    """The ignored files that match, and where each is. A linked worktree falls back on the main checkout's."""
    carried: dict[str, Path] = {}
    ignored = cache(repository.ignored)
    for pattern in patterns:
        if not stays_inside(plain := pattern.removeprefix("./").strip("/")):
            raise UsageError(f"tests.carry names {pattern!r}.", "Give a path or glob from the repository's root.")
        plain = re.sub(_STARS_IN_A_NAME, "*", plain)
        found = ({name: root / name for name in _ignored_files(root, plain, ignored)} for root in repository.checkouts)
        carried |= next(filter(None, found), {})
    return dict(sorted(carried.items()))


def _ignored_files(root: Path, pattern: str, ignored: Callable[[Path], list[str]]) -> list[str]:
    """Only ignored files are carried: the tree alone says which others exist."""
    paths = (path for match in root.glob(pattern) for path in (match, *match.rglob("*")))
    files = {path.relative_to(root) for path in paths if path.is_file()}
    entries = set(map(Path, ignored(root))) if files else set()
    return sorted(str(file) for file in files if entries & {file, *file.parents} and not is_stale_output(str(file)))


def _copy(files: Mapping[str, Path], sandbox: Sandbox) -> None:
    """Copies, so that a command may generate them afresh. They are dated long ago, so that a build tool does."""
    for name in filter(sandbox.is_vacant, files):
        (sandbox.snapshot / name).parent.mkdir(parents=True, exist_ok=True)
        os.utime(shutil.copy(files[name], sandbox.snapshot / name), (_LONG_AGO, _LONG_AGO))


def is_as_carried(sandbox: Sandbox, name: str) -> bool:
    """Whether the snapshot has a carried file there, which no command has written since."""
    return os.path.lexists(path := sandbox.snapshot / name) and path.lstat().st_mtime == _LONG_AGO


def _stale_files(repository: Repository, files: Iterable[str], tree: Tree, base: Tree, head: Tree) -> dict[str, str]:
    """Each stale file, with one of its sources that differs in the tree.

    A file counts as built from the source on disk if it is newer than that, and otherwise from the base's.
    """
    if not (files := [file for file in files if not any(map(is_litter, file.split("/")))]):
        return {}
    before, after = repository.entries(base.hash), [repository.entries(each.hash) for each in (tree, head)]
    changed = {path for entries in after for path, _ in before.items() ^ entries.items()}
    changed |= {edit.path for edit in tree.edits}
    sources = sorted(path for path in changed if kind_of(path) in ("code", "unknown", "config"))
    rules = _rules(repository, base, files) if sources and len(files) <= _FEW_FILES else []

    def is_stale(file: str, source: str) -> bool:
        used, on_disk = repository.read(base, source), repository.root / source
        with suppress(OSError):
            if on_disk.is_file() and on_disk.stat().st_mtime_ns <= (repository.root / file).stat().st_mtime_ns:
                used = on_disk.read_bytes()
        return (used or b"").splitlines() != (repository.read(tree, source) or b"").splitlines()

    stale = {}
    for file in files if sources else ():
        named = {word for rule in rules if PurePosixPath(file).name in rule for word in rule}
        with (repository.root / file).open("rb") as content:
            related = built_from(file, content.read(HEADER_BYTES), sources)
        related += [source for source in sources if PurePosixPath(source).name in named]
        if source := next((source for source in related if is_stale(file, source)), None):
            stale[file] = source
    return stale


def _rules(repository: Repository, base: Tree, files: list[str]) -> list[set[str]]:
    """The words of each line that seems to make one of the files: as a target, an output or a copy."""
    names = "|".join(re.sub(r"[^\w-]", ".", PurePosixPath(file).name) for file in files)
    making = rf"^([^ ]*/)?({names}) *:|(-o|>|--out[a-z-]*|(cp|install) .* )[ =]*([^ ]*/)?({names})( |$)"
    texts = (repository.text(base, path) or "" for path in repository.matching(base.hash, [making]))
    lines = (line for text in texts for line in text.splitlines() if re.search(making, line))
    return [set(re.findall(r"[\w.-]+", line)) for line in lines]
