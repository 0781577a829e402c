"""Keep a file's line endings and byte-order mark when a model, which sees neither, rewrites it."""

from codecs import BOM_UTF8

from demur.core.pin import EXECUTABLE, REGULAR, Edit
from demur.repo.commits import write_tree
from demur.repo.git import Repository


def line_ending(text: str) -> str:
    """That of most of its lines."""
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"


def with_old_endings(repository: Repository, old_tree: str, new_tree: str) -> str:
    """The new tree, with each edited text file saved as it was before."""
    before, edits = repository.entries(old_tree), []
    for path, entry in repository.entries(new_tree).items():
        if path in before and before[path].blob != entry.blob and entry.mode in (REGULAR, EXECUTABLE):
            old, new = (repository.blob(each.blob) or b"" for each in (before[path], entry))
            if b"\0" not in old + new and (saved := _saved_like(old, new)) != new:
                edits.append(Edit(path, saved, entry.mode))
    return write_tree(repository, edits, new_tree) if edits else new_tree


def _saved_like(old: bytes, new: bytes) -> bytes:
    """Mixed endings are left as they are, since they may be meant."""
    if b"\n" in old and old.count(b"\r\n") == old.count(b"\n"):
        new = new.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    elif b"\n" in old and b"\r\n" not in old:
        new = new.replace(b"\r\n", b"\n")
    return BOM_UTF8 + new.removeprefix(BOM_UTF8) if old.startswith(BOM_UTF8) else new
