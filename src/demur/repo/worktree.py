"""Turn the working tree into a git tree, without touching the user's index.

An untracked file joins it unless its name says that it is private, or the base ignores it.
"""

import os
import posixpath
import re
import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from demur.core.errors import UsageError
from demur.core.pin import Tree
from demur.core.rules.paths import is_private
from demur.repo.git import Repository, working_in
from demur.repo.limits import MAX_CHANGE_BYTES, limit_bytes, limit_files
from demur.repo.scratch import scratch_folder


class Untracked(NamedTuple):
    """The files that `git add -A` would add."""

    joining: tuple[str, ...] = ()
    private: tuple[str, ...] = ()
    """They hold settings or keys by their name, and the base does not ignore them."""
    exposed: tuple[str, ...] = ()
    """The base ignores them, and the change no longer does."""


class _Look(NamedTuple):
    tree: str
    private_index: Path
    staged: object
    """Changes whenever the user's own index does."""


class WorkingTree:
    """It keeps the index of its last look, which halves the time of the next."""

    def __init__(self, repository: Repository, base: str = "HEAD") -> None:
        self._repository, self._base = repository, base
        self._looking = threading.Lock()
        self._last: _Look | None = None
        self._has_nested = False
        self.untracked = Untracked()
        """As of the last look."""

    def tree(self) -> str:
        """What `git add -A` would give now, less the untracked files that do not join."""
        repository, own = self._repository, self._repository.git_dir / "index"
        with self._looking:
            staged, last = own.exists() and (own.stat().st_ino, own.stat().st_ctime_ns), self._last
            is_alike = last and last.staged == staged and not self._has_nested
            if last and is_alike and not repository.run("add", "--all", "--dry-run", index=last.private_index):
                return last.tree
            index = repository.cleanup.enter_context(repository.private_index())
            if staged:  # with its time kept, so that git still looks again at files written in the same instant as it
                shutil.copy2(own, index)
                self._pass_over_nested(index)
            self.untracked = _untracked(repository, self._base)
            repository.run("add", "--update", index=index)
            if joining := "".join(f"{path.removesuffix('/')}\0" for path in self.untracked.joining):
                adding = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
                repository.run(*adding, stdin=os.fsencode(joining), index=index)
                self._has_nested |= any(path.endswith("/") for path in self.untracked.joining)
            self._last = _Look(repository.line("write-tree", index=index), index, staged)
            return self._last.tree

    def _pass_over_nested(self, index: Path) -> None:
        """Take the commits of nested repositories now. `git add` would run `git status` in each, with its filters."""
        run, root = self._repository.run, self._repository.root
        rows = re.findall(rb"(?:^|\0)160000 \w+ 0\t([^\0]+)", run("ls-files", "-z", "--stage", index=index))
        if nested := b"".join(path + b"\0" for path in rows if (root / os.fsdecode(path) / ".git").exists()):
            for flags in ((), ("--assume-unchanged",)):
                run("update-index", *flags, "-z", "--stdin", stdin=nested, index=index)
            self._has_nested = True


def refuse_merge_in_progress(repository: Repository) -> None:
    if (repository.git_dir / "MERGE_HEAD").exists() or repository.run("ls-files", "--unmerged"):
        remedy = "Resolve and commit it, abort it, or review a commit with `--head HEAD`."
        raise UsageError("A merge is in progress in the working tree.", remedy)


def staged_tree(repository: Repository) -> str:
    """What git is about to commit, when it calls a pre-commit hook."""
    index = os.environ.get("GIT_INDEX_FILE")  # `git commit -a` stages into one of its own
    return repository.line("write-tree", index=Path(index).resolve() if index else None)


def ignored_by(repository: Repository, base: str, paths: list[str]) -> set[str]:
    """Those that the base ignores. Git answers, in a folder that holds nothing but the base's ignore files."""
    with scratch_folder("ignore") as folder:
        for name, content in _ignore_files(repository, base, paths).items():
            if content:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
        query = (*working_in(folder, repository.git_dir), "check-ignore", "--no-index", "-z", "--stdin")
        asked = os.fsencode("".join(f"./{path}\0" for path in paths))  # or a leading colon would be pathspec magic
        answer = repository.run(*query, stdin=asked, no=(1,))
    return {path.removeprefix("./") for path in os.fsdecode(answer).split("\0")[:-1]}


def _untracked(repository: Repository, base: str) -> Untracked:
    listing = repository.run("ls-files", "-z", "-t", "--modified", "--others", "--exclude-standard")
    rows = os.fsdecode(listing).split("\0")[:-1]
    new, edited = ([row[2:] for row in rows if row[0] == tag] for tag in "?C")
    rules = _ignore_files(repository, base, new)
    are_unchanged = all(_holds(repository.root / name, content) for name, content in rules.items())
    ignored = set() if are_unchanged else ignored_by(repository, base, new)
    private = set(filter(is_private, new)) - ignored
    joining = [path for path in new if path not in ignored and path not in private]
    limit_files(len(joining))
    _limit_size(repository, [*joining, *edited])
    return Untracked(tuple(joining), tuple(sorted(private)), tuple(sorted(ignored)))


def _limit_size(repository: Repository, paths: list[str]) -> None:
    """Before git hashes the files, which for a gigabyte takes a minute."""
    sizes = {}
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError):
            sizes[path] = (repository.root / path).lstat().st_size
    if sum(sizes.values()) > MAX_CHANGE_BYTES:  # unless a filter, such as Git LFS, stores something smaller
        filters = repository.attribute("filter", sizes)
        limit_bytes({path: size for path, size in sizes.items() if filters[path] in ("unspecified", "unset")})


def _ignore_files(repository: Repository, base: str, paths: list[str]) -> dict[str, bytes]:
    """What the base has in each ignore file that could concern these paths."""
    folders = {path[:end] for path in paths for end, char in enumerate(path) if char == "/"}
    names = {posixpath.join(folder, ".gitignore") for folder in {"", *folders}} if paths else ()
    return {name: repository.read(Tree(base), name) or b"" for name in names}


def _holds(file: Path, content: bytes) -> bool:
    if file.is_symlink() or not file.is_file():  # git follows no link to an ignore file
        return not content
    return file.stat().st_size == len(content) and file.read_bytes() == content
