"""Every changed file between two trees, with its hunks or the reason why it has none."""

import posixpath
import re
from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from demur.change.git import Repository, decode
from demur.kernel.paths import kind_of
from demur.records.pin import SUBMODULE, ChangedFile

MAX_FILE_BYTES = 2_000_000
BINARY, TOO_LARGE = "binary", f"larger than {MAX_FILE_BYTES // 1_000_000} MB"

_CHANGES: dict[str, Literal["added", "modified", "deleted", "renamed", "type_changed"]] = {
    "A": "added",
    "M": "modified",
    "D": "deleted",
    "R": "renamed",
    "T": "type_changed",
}
_DIFF = ("diff-tree", "-r", "-M", "-l2000", "--no-abbrev", "--ignore-submodules=none")
_PATCH = ("-p", "--text", "--full-index", "--no-ext-diff", "--no-textconv", "--indent-heuristic")
_SECTION = re.compile(rb"^index (\w+)\.\.(\w+).*\n--- .*\n\+\+\+ .*\n((?:[-+ @\\].*\n)+)", re.MULTILINE)
_HUNK_HEADER = re.compile(r"^(@@ -(\d+)\S* \+(\d+)\S* @@).*", re.MULTILINE)


def changed_files(repository: Repository, base: str, tree: str) -> tuple[list[ChangedFile], dict[str, str]]:
    """The files, and the hunks of each one that is text."""
    files = list(_listed(repository, base, tree))
    large = _large_blobs(repository, files)
    skipped = [path for file in files if {file.old_blob, file.blob} & large for path in {file.old_path, file.path}]
    excluded = [f":(exclude,literal){path}" for path in skipped if path]
    patch = repository.run(*_DIFF, *_PATCH, base, tree, "--", *excluded)
    sections = {(_known(old.decode()), _known(new.decode())): body for old, new, body in _SECTION.findall(patch)}
    generated = _generated(repository, base, [file.path for file in files])

    described, diffs = [], {}
    for file in files:
        body = sections.get((file.old_blob, file.blob), b"")
        if not body and file.old_blob != file.blob:  # git shows a change of type as a removal and an addition
            body = sections.get((file.old_blob, None), b"") + sections.get((None, file.blob), b"")
        reason = "generated" if file.path in generated else "lock file" if file.kind == "lock" else None
        if SUBMODULE in (file.mode, file.old_mode):
            reason = "submodule"
        elif {file.old_blob, file.blob} & large:
            start = (repository.blob(file.blob) or b"")[:8000] if file.blob and file.kind == "unknown" else b""
            reason = reason or (BINARY if file.kind == "asset" or b"\0" in start else TOO_LARGE)
        elif b"\0" in body:
            reason = reason or BINARY
        else:
            # The text after a hunk's range depends on attributes.
            diffs[file.path] = _HUNK_HEADER.sub(r"\1", decode(body))
        hunks = diffs.get(file.path, "")
        described.append(replace(file, added=hunks.count("\n+"), removed=hunks.count("\n-"), not_reviewed=reason))
    return described, diffs


def added_lines(hunks: str) -> dict[int, str]:
    """The lines that hunks add, by their number in the new file."""
    added, number = {}, 0
    for line in hunks.split("\n"):
        if header := _HUNK_HEADER.match(line):
            number = int(header[3])
        elif line.startswith(("+", " ")):
            if line[0] == "+":
                added[number] = line[1:].removesuffix("\r")
            number += 1
    return added


def without_positions(hunks: str) -> str:
    return _HUNK_HEADER.sub("@@", hunks)


def _known(value: str) -> str | None:
    """git writes zeros for the mode and blob of a side that does not exist."""
    return value if value.strip("0") else None


def _listed(repository: Repository, base: str, tree: str) -> Iterator[ChangedFile]:
    fields = iter(decode(repository.run(*_DIFF, "-z", base, tree)).split("\0")[:-1])
    for meta in fields:
        *sides, status = meta[1:].split()
        old_path = next(fields)
        path = next(fields) if status[0] == "R" else old_path
        old_mode, mode, old_blob, blob = map(_known, sides)
        source = old_path if old_blob else None
        yield ChangedFile(path, _CHANGES[status[0]], kind_of(path), source, old_mode, mode, old_blob, blob)


def _large_blobs(repository: Repository, files: list[ChangedFile]) -> set[str]:
    blobs = "".join(f"{blob}\n" for file in files for blob in (file.old_blob, file.blob) if blob)
    rows = (
        row.split() for row in decode(repository.run("cat-file", "--batch-check", stdin=blobs.encode())).split("\n")
    )
    return {row[0] for row in rows if len(row) == 3 and int(row[2]) > MAX_FILE_BYTES}


def _generated(repository: Repository, base: str, paths: list[str]) -> set[str]:
    """The paths that the base's own attributes call generated."""
    folders = {path[:end] for path in paths if path.isprintable() for end, char in enumerate(path) if char == "/"}
    attributes = (repository.blob(f"{base}:{posixpath.join(folder, '.gitattributes')}") for folder in {"", *folders})
    if not any(b"linguist-generated" in (text or b"") for text in attributes):
        return set()
    with repository.private_index() as index:
        repository.run("read-tree", base, index=index)
        query = ("check-attr", "--cached", "-z", "--stdin", "linguist-generated")
        fields = decode(repository.run(*query, stdin="\0".join(paths).encode(), index=index)).split("\0")
    return {path for path, value in zip(fields[::3], fields[2::3], strict=False) if value in ("set", "true")}
