"""A tree's files, and the projects in it."""

import posixpath
import re
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, Protocol

from demur.core.pin import Tree
from demur.core.rules.paths import is_within


class Repository(Protocol):
    def modes(self, tree: Tree) -> dict[str, str]: ...

    def text(self, tree: Tree, path: str) -> str | None: ...


class Sources:
    """The files of one tree, by their paths from its root."""

    def __init__(self, repository: Repository, tree: Tree) -> None:
        self._repository, self.tree = repository, tree

    @cached_property
    def paths(self) -> Mapping[str, str]:
        return self._repository.modes(self.tree)

    def files_named(self, *names: str) -> tuple[str, ...]:
        """In any folder, and never a link."""
        named = (path for path in self.paths if path.rpartition("/")[2] in names)
        return tuple(sorted(path for path in named if self.paths[path].startswith("100")))

    def text(self, path: str) -> str:
        """Empty for a file that is not there."""
        return (self._repository.text(self.tree, path) or "") if path in self.paths else ""


class Project(NamedTuple):
    """A folder with one of a stack's manifests, or the tree's root."""

    sources: Sources
    folder: str
    files: tuple[str, ...] = ()
    """Relative to the folder, without samples and the files of `inner`."""
    inner: tuple[str, ...] = ()
    """The folders of the same stack's projects within it, relative to it."""

    @classmethod
    def at(cls, sources: Sources, folder: str) -> "Project":
        """With all the files under the folder."""
        files = (path.removeprefix(f"{folder}/") for path in sources.paths if is_within(path, folder))
        return cls(sources, folder, tuple(files))

    def path(self, name: str) -> str:
        """From the tree's root."""
        return posixpath.normpath(f"{self.folder}/{name}")

    def has(self, name: str) -> bool:
        return self.path(name) in self.sources.paths

    def text(self, *names: str) -> str:
        return "\n".join(self.sources.text(self.path(name)) for name in names if self.has(name))

    def having(self, pattern: str) -> list[str]:
        return list(filter(re.compile(pattern).search, self.files))
