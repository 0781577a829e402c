"""Turn the working tree into a git tree, without touching the user's index.

An untracked file joins it unless its name says that it is private, the base ignores it, or it is not this work's: it
lies in another worktree, or stands in for a file that an agent's sandbox hides.
"""

import os
import re
import shutil
import stat
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from demur.core.errors import UsageError
from demur.core.pin import Tree
from demur.core.rules.paths import is_private
from demur.repo.files import files_above
from demur.repo.fingerprint import FOREIGN_MARKS
from demur.repo.git import Repository, working_in
from demur.repo.limits import MAX_CHANGE_BYTES, limit_bytes, limit_files
from demur.repo.scratch import scratch_folder

# To mount over one of these where there is none, an agent's sandbox leaves an empty file while it runs.
_MOUNT_POINTS = re.compile(
    r"\.(bashrc|bash_profile|zshrc|zprofile|profile|gitconfig|gitmodules|ripgreprc|mcp\.json|vscode|idea"
    r"|codex|agents|claude(/[^/]+)?)"
)


class Untracked(NamedTuple):
    """What the working tree has and the index lacks."""

    joining: tuple[str, ...] = ()
    private: tuple[str, ...] = ()
    """They hold settings or keys by their name, and the base does not ignore them."""
    exposed: tuple[str, ...] = ()
    """The base ignores them, and the change no longer does."""
    nested: tuple[str, ...] = ()
    """The submodules that are checked out. Only their commits are part of the tree."""


class _Look(NamedTuple):
    tree: str
    private_index: Path
    staged: object
    """Changes whenever the user's own index does."""
    is_plain: bool
    """It met nothing that `git add` would take for a change, or fail on."""


class WorkingTree:
    """It keeps the index of its last look, which halves the time of the next."""

    def __init__(self, repository: Repository, base: str = "HEAD") -> None:
        self._repository, self._base = repository, base
        self._looking = threading.Lock()
        self._last: _Look | None = None
        self.untracked = Untracked()
        """As of the last look."""

    def tree(self) -> str:
        """What `git add -A` would give now, less the untracked files that do not join."""
        repository, own = self._repository, self._repository.git_dir / "index"
        with self._looking:
            staged, last = own.exists() and (own.stat().st_ino, own.stat().st_ctime_ns), self._last
            is_alike = last and last.staged == staged and last.is_plain
            if last and is_alike and not repository.run("add", "--all", "--dry-run", index=last.private_index):
                return last.tree
            index, nested = repository.cleanup.enter_context(repository.private_index()), list[str]()
            if staged:  # with its time kept, so that git still looks again at files written in the same instant as it
                shutil.copy2(own, index)
                nested = _nested(repository, index)
                _update(repository, index, nested)
            # `git add` would run `git status` in each nested repository, with its filters.
            _update(repository, index, nested, "--assume-unchanged")
            new, edited = _new_and_edited(repository, index)
            strangers = _strangers(repository, new, edited)
            _update(repository, index, [path for path in edited if path in strangers], "--assume-unchanged")
            new = [path for path in new if path not in strangers]
            self.untracked = _untracked(repository, self._base, new, edited)._replace(nested=tuple(nested))
            repository.run("add", "--update", index=index)
            _update(repository, index, self.untracked.joining, "--add", "--remove", "--replace")
            is_plain = not (nested or strangers or any(path.endswith("/") for path in new))
            self._last = _Look(repository.line("write-tree", index=index), index, staged, is_plain)
            return self._last.tree


def _update(repository: Repository, index: Path, paths: Sequence[str], *flags: str) -> None:
    if names := "".join(f"{path.removesuffix('/')}\0" for path in paths):
        repository.run("update-index", *flags, "-z", "--stdin", stdin=os.fsencode(names), index=index)


def _nested(repository: Repository, index: Path) -> list[str]:
    listing = os.fsdecode(repository.run("ls-files", "-z", "--stage", index=index))
    paths = re.findall(r"(?:^|\0)160000 \w+ 0\t([^\0]+)", listing)
    return [path for path in paths if (repository.root / path / ".git").exists()]


def _new_and_edited(repository: Repository, index: Path) -> tuple[list[str], list[str]]:
    listing = repository.run("ls-files", "-z", "-t", "--modified", "--others", "--exclude-standard", index=index)
    rows = os.fsdecode(listing).split("\0")[:-1]
    return [row[2:] for row in rows if row[0] == "?"], [row[2:] for row in rows if row[0] == "C"]


def _strangers(repository: Repository, new: list[str], edited: list[str]) -> set[str]:
    """Those of the paths that belong to another worktree, or that a sandbox hides."""
    root = repository.root
    folders = {path[: end + 1] for path in new for end, char in enumerate(path) if char == "/"}
    others = tuple(folder for folder in folders if _is_other_worktree(repository, root / folder))
    found = {path for path in new if path.startswith(others)}
    found |= {path for path in new if _MOUNT_POINTS.fullmatch(path) and not (root / path).lstat().st_size}
    return found | {path for path in (*new, *edited) if _is_hidden(root, path)}


def _is_other_worktree(repository: Repository, folder: Path) -> bool:
    link = folder / ".git"
    if link.is_file():
        git_dir = folder / os.fsdecode(link.read_bytes()).removeprefix("gitdir:").strip()
        return git_dir.resolve().parent == repository.common_dir / "worktrees"
    return any((folder / mark).is_dir() for mark in FOREIGN_MARKS)


def _is_hidden(root: Path, path: str) -> bool:
    """Whether /dev/null is mounted over the file, or that or an empty folder over a dot folder that holds it."""
    file = root / path
    if os.path.lexists(file):
        return stat.S_ISCHR(file.lstat().st_mode)
    return path.startswith(".") and any(os.path.ismount(root / folder) for folder in Path(path).parents[:-1])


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


def _untracked(repository: Repository, base: str, new: list[str], edited: list[str]) -> Untracked:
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
    return {name: repository.read(Tree(base), name) or b"" for name in files_above(paths, ".gitignore")}


def _holds(file: Path, content: bytes) -> bool:
    if file.is_symlink() or not file.is_file():  # git follows no link to an ignore file
        return not content
    return file.stat().st_size == len(content) and file.read_bytes() == content
