"""A tree's files, and the projects in it."""

import posixpath
import re
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, Protocol

from demur.core.pin import Tree
from demur.core.rules.paths import folders_above, is_within


class TreeReader(Protocol):
    """What the stacks are handed in order to look at a repository and at the machine that it is on."""

    def modes(self, tree: Tree) -> dict[str, str]: ...

    def text(self, tree: Tree, path: str) -> str | None: ...

    def which(self, program: str) -> str | None: ...


class Sources:
    """The files of one tree, by their paths from its root."""

    def __init__(self, repository: TreeReader, tree: Tree) -> None:
        self._repository, self.tree = repository, tree

    @cached_property
    def paths(self) -> Mapping[str, str]:
        """Each file's path, with its mode in git."""
        return self._repository.modes(self.tree)

    def files_named(self, *names: str) -> tuple[str, ...]:
        """The files with one of these names in any folder, without links."""
        named = (path for path in self.paths if path.rpartition("/")[2] in names)
        return tuple(sorted(path for path in named if self.paths[path].startswith("100")))

    def text(self, path: str) -> str:
        """A file's text, with every line ending as LF. Empty for a file that is not there."""
        return re.sub(r"\r\n?", "\n", self._repository.text(self.tree, path) or "") if path in self.paths else ""

    def which(self, program: str) -> str | None:
        """Where the user has a program installed, if anywhere."""
        return self._repository.which(program)


class Project(NamedTuple):
    """A folder with one of a stack's manifests, or the tree's root. Its methods take paths from that folder."""

    sources: Sources
    folder: str
    files: tuple[str, ...] = ()
    """Its own files: not those of samples, nor those of the `inner` projects."""
    inner: tuple[str, ...] = ()
    """The folders of the same stack's projects within it, relative to it."""

    @classmethod
    def at(cls, sources: Sources, folder: str) -> "Project":
        """The project in a folder, with all the files under it."""
        files = (path.removeprefix(f"{folder}/") for path in sources.paths if is_within(path, folder))
        return cls(sources, folder, tuple(files))

    def path(self, name: str) -> str:
        """A path from the project's folder, as a path from the tree's root."""
        return posixpath.normpath(f"{self.folder}/{name}")

    def above(self) -> list["Project"]:
        """This folder and each one above it, the nearest first. They do not list their `files`."""
        return [Project(self.sources, folder) for folder in folders_above(self.folder)]

    def has(self, *names: str) -> bool:
        """Whether any of these files exists."""
        return any(self.path(name) in self.sources.paths for name in names)

    def text(self, *names: str) -> str:
        """The text of those of these files that exist, joined."""
        return "\n".join(self.sources.text(self.path(name)) for name in names if self.has(name))

    def having(self, pattern: str) -> list[str]:
        """Those of `files` in whose path the pattern is found."""
        return list(filter(re.compile(pattern).search, self.files))
