"""Pin a report, a design or a folder of them, inside git or not: as a change that adds it to nothing."""

import dataclasses
import os
import re
from pathlib import Path

from msgspec.structs import replace

from demur.core.errors import UsageError
from demur.core.pin import REGULAR
from demur.core.rules.paths import is_private
from demur.repo.git import Repository
from demur.repo.limits import limit_bytes
from demur.repo.pin import Change, pin_change

_MOST_FILES = 2000
# Fixed, so that the same content is always the same commit.
_COMMIT = "tree {}\n{}author demur <> 0 +0000\ncommitter demur <> 0 +0000\n\nArtifact\n"


def find_artifact(folder: Path, given: str) -> Path:
    if re.match(r"\w+://", given):
        raise UsageError("A URL says where an artifact came from, but cannot be pinned.", "Save it, and name the file.")
    if not (folder / given).exists():
        raise UsageError(f"{given} does not exist.", "Give --artifact the path of a file or a folder.")
    if not ((folder / given).is_file() or (folder / given).is_dir()):
        raise UsageError(f"{given} is neither a file nor a folder.", "Save its content, and name the file.")
    return (folder / given).resolve()


def pin_artifact(store: Repository, artifact: Path) -> Change:
    """`store` is a repository of demur's own, which only holds the content."""
    tree, empty = _tree_of(store, artifact), store.line("mktree")
    base = _commit(store, _COMMIT.format(empty, ""))
    change = pin_change(store, base, _commit(store, _COMMIT.format(tree, f"parent {base}\n")))
    pin = replace(change.pin, root=str(artifact.parent), artifact=artifact.name)
    return dataclasses.replace(change, pin=pin, current_tree=lambda: _tree_of(store, artifact))


def _commit(store: Repository, text: str) -> str:
    return store.line("hash-object", "-t", "commit", "-w", "--stdin", stdin=text.encode())


def _tree_of(store: Repository, artifact: Path) -> str:
    within = (
        path
        for path in artifact.rglob("*")
        if not is_private(path.name) and not any(part[0] == "." for part in path.relative_to(artifact).parts)
    )
    paths = [path for path in (within if artifact.is_dir() else [artifact]) if path.is_file() and not path.is_symlink()]
    if len(paths) > _MOST_FILES:
        raise UsageError(f"{artifact} holds more than {_MOST_FILES} files.", "Name the folder or file to be reviewed.")
    limit_bytes({str(path): path.stat().st_size for path in paths})
    blobs = store.line("hash-object", "-w", "--no-filters", "--", *map(str, paths)).split() if paths else []
    rows = (f"{REGULAR} {blob}\t{path.relative_to(artifact.parent)}\0" for blob, path in zip(blobs, paths, strict=True))
    with store.private_index() as index:
        store.run("update-index", "-z", "--index-info", stdin=os.fsencode("".join(rows)), index=index)
        return store.line("write-tree", index=index)
