"""The commits, trees and files that are under review, named by hash so that they cannot change meanwhile."""

from typing import Literal

from demur.core.record import Record

REGULAR, EXECUTABLE, SYMLINK, SUBMODULE = "100644", "100755", "120000", "160000"
PAPERWORK, LINE_ENDINGS = "paperwork", "only its line endings changed"  # reasons for not being reviewed

Kind = Literal["code", "config", "test", "prose", "asset", "lock", "unknown"]


class Pin(Record, frozen=True):
    root: str
    base: str
    head: str
    tree: str
    patch: str
    """A hash of the diff that ignores line numbers, and so survives a clean rebase."""
    policy: str = ""
    contract: str | None = None
    authors: tuple[str, ...] = ()
    artifact: str | None = None
    """The name of the file or folder under review, when that is not a change in git."""


class ChangedFile(Record, frozen=True):
    path: str
    change: Literal["added", "modified", "deleted", "renamed", "type_changed"]
    kind: Kind
    old_path: str | None = None
    """Where it stood in the base; None for an added file."""
    old_mode: str | None = None
    mode: str | None = None
    old_blob: str | None = None
    blob: str | None = None
    added: int = 0
    removed: int = 0
    not_reviewed: str | None = None
    """Why no reviewer reads it."""


class Edit(Record, frozen=True):
    """One file laid over a tree. No content removes it; no mode keeps the one that it had."""

    path: str
    content: bytes | None
    mode: str | None = None


class Tree(Record, frozen=True):
    """A git tree (or a commit) with edits on top. A replay, a reproduction, a fix and a mutant are each one."""

    hash: str
    edits: tuple[Edit, ...] = ()

    def edited(self, *edits: Edit) -> "Tree":
        return Tree(self.hash, self.edits + edits)


class ShownCode(Record, frozen=True):
    """The code that a report shows, by path, with its secrets masked."""

    diffs: dict[str, str]
    sources: dict[str, str]
    """The whole of each file that an objection or a finding points into."""
