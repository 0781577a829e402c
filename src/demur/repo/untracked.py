"""Which untracked files join a change. One that is private, or that the base ignores, never does."""

import os
import posixpath
from typing import TYPE_CHECKING, NamedTuple

from demur.core.pin import Tree
from demur.core.rules.paths import is_private
from demur.repo.scratch import scratch_folder

if TYPE_CHECKING:
    from demur.repo.git import Repository


class Untracked(NamedTuple):
    """The files that `git add -A` would add."""

    joining: tuple[str, ...] = ()
    private: tuple[str, ...] = ()
    """They hold settings or keys by their name, and the base does not ignore them."""
    exposed: tuple[str, ...] = ()
    """The base ignores them, and the change no longer does."""


def sort_untracked(repository: "Repository", base: str, paths: list[str]) -> Untracked:
    ignored = ignored_by(repository, base, paths) if _has_other_rules(repository, base, paths) else set()
    private = {path for path in paths if is_private(path)} - ignored
    joining = (path for path in paths if path not in ignored and path not in private)
    return Untracked(tuple(joining), tuple(sorted(private)), tuple(sorted(ignored)))


def ignored_by(repository: "Repository", base: str, paths: list[str]) -> set[str]:
    """Git answers, in a folder that holds nothing but the base's ignore files."""
    with scratch_folder("ignore") as folder:
        for name, content in _rules(repository, base, paths).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        place = ("-C", str(folder), f"--git-dir={repository.git_dir}", "--work-tree=.")
        asked = os.fsencode("".join(f"./{path}\0" for path in paths))  # or a leading colon would be pathspec magic
        answer = repository.run(*place, "check-ignore", "--no-index", "-z", "--stdin", stdin=asked, fine=(0, 1))
    return {path.removeprefix("./") for path in os.fsdecode(answer).split("\0")[:-1]}


def _has_other_rules(repository: "Repository", base: str, paths: list[str]) -> bool:
    for name in _ignore_files(paths):
        old, file = _stored(repository, base, name), repository.root / name
        if file.is_symlink() or not file.is_file():
            if old:
                return True
        elif file.stat().st_size != len(old) or file.read_bytes() != old:
            return True
    return False


def _rules(repository: "Repository", base: str, paths: list[str]) -> dict[str, bytes]:
    return {name: content for name in _ignore_files(paths) if (content := _stored(repository, base, name))}


def _stored(repository: "Repository", base: str, name: str) -> bytes:
    return repository.read(Tree(base), name) or b""


def _ignore_files(paths: list[str]) -> set[str]:
    folders = {path[:end] for path in paths for end, char in enumerate(path) if char == "/"}
    return {posixpath.join(folder, ".gitignore") for folder in {"", *folders}} if paths else set()
