"""Every changed file between two trees, with its hunks or the reason why it has none."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Literal, NamedTuple

from msgspec.structs import replace

from demur.core.pin import LINE_ENDINGS, SUBMODULE, ChangedFile, Edit, Tree
from demur.repo.commits import write_tree
from demur.repo.files import decode, files_above
from demur.repo.git import Repository
from demur.repo.limits import MAX_FILE_BYTES, limit_bytes, limit_files
from demur.repo.scratch import scratch_folder
from demur.stacks import kind_of

BINARY, TOO_LARGE = "binary", f"larger than {MAX_FILE_BYTES // 1_000_000} MB"

_CHANGES: dict[str, Literal["added", "modified", "deleted", "renamed", "type_changed"]] = {
    "A": "added",
    "M": "modified",
    "D": "deleted",
    "R": "renamed",
    "T": "type_changed",
}
_KEPT_BYTES = 32_000_000
_DIFF = ("diff-tree", "-r", "--no-abbrev", "--ignore-submodules=none")
_RENAMES = ("-M", "-l2000")
_PATCH = ("-p", "--text", "--full-index", "--no-ext-diff", "--no-textconv", "--indent-heuristic")
_SECTION = re.compile(rb"^index (\w+)\.\.(\w+).*\n--- .*\n\+\+\+ .*\n((?:[-+ @\\].*\n)+)", re.MULTILINE)
_HUNK_HEADER = re.compile(r"^(@@ -(\d{1,18}+)\S* \+(\d{1,18}+)\S* @@).*", re.MULTILINE)


def changed_files(repository: Repository, base: str, tree: str) -> tuple[list[ChangedFile], dict[str, str]]:
    """The files, and the hunks of each one that is text."""
    files = list(_listed(repository, base, tree, "--no-renames"))  # finding renames reads the files
    sizes = Counter[str | None](repository.sizes(blob for file in files for blob in (file.old_blob, file.blob) if blob))
    limit_bytes(dict(_weights(files, sizes)))
    if {"added", "deleted"} <= {file.change for file in files}:
        files = list(_listed(repository, base, tree, *_RENAMES))
    large = {blob for blob, size in sizes.items() if size > MAX_FILE_BYTES}
    small = [blob for blob in sizes if blob and blob not in large]
    totals = accumulate(sizes[blob] for blob in small)
    repository.objects.load([blob for blob, total in zip(small, totals, strict=True) if total <= _KEPT_BYTES])
    skipped = [path for file in files if {file.old_blob, file.blob} & large for path in {file.old_path, file.path}]
    excluded = [f":(exclude,literal){path}" for path in skipped if path]
    sections = _sections(repository.run(*_DIFF, *_RENAMES, *_PATCH, base, tree, "--", *excluded))
    flipped = {
        sides for sides, body in sections.items() if b"\r\n" in body and b"\0" not in body and flip(repository, *sides)
    }
    if flipped:
        rest = _sections(repository.run(*_DIFF, *_RENAMES, *_PATCH, "--ignore-cr-at-eol", base, tree, "--", *excluded))
        sections |= {sides: rest.get(sides, b"") for sides in flipped}
    generated = _generated(repository, base, [file.path for file in files])

    described, diffs = [], {}
    for file in files:
        sides = [(file.old_blob, file.blob)]
        if sides[0] not in sections and file.old_blob != file.blob:
            sides = [(file.old_blob, None), (None, file.blob)]  # as git shows a change of type
        body = b"".join(sections[side] for side in sides if side in sections)
        reason = "generated" if file.path in generated else "lock file" if file.kind == "lock" else None
        if SUBMODULE in (file.mode, file.old_mode):
            reason = "submodule"
        elif {file.old_blob, file.blob} & large:
            start = next(repository.pieces(file.blob))[:8000] if file.blob and file.kind == "unknown" else b""
            reason = reason or (BINARY if file.kind == "asset" or b"\0" in start else TOO_LARGE)
        elif b"\0" in body:
            reason = reason or BINARY
        else:
            reason = reason or (LINE_ENDINGS if sides[0] in flipped and not body else None)
            # The text after a hunk's range depends on attributes.
            diffs[file.path] = _HUNK_HEADER.sub(r"\1", decode(body))
        hunks = diffs.get(file.path, "")
        described.append(replace(file, added=hunks.count("\n+"), removed=hunks.count("\n-"), not_reviewed=reason))
    return described, diffs


def flip(repository: Repository, old_blob: str | None, blob: str | None) -> str | None:
    """Such as `CRLF to LF`, if every line of a file changes its ending."""
    contents = [repository.blob(each) or b"" if each else b"" for each in (old_blob, blob)]
    old, new = (set(re.findall(rb"\r?\n", content)) for content in contents)
    if len(old) == len(new) == 1 and old != new:
        return "CRLF to LF" if b"\n" in new else "LF to CRLF"
    return None


def _sections(patch: bytes) -> dict[tuple[str | None, str | None], bytes]:
    """The hunks between each pair of blobs."""
    return {(_known(found[1].decode()), _known(found[2].decode())): found[3] for found in _SECTION.finditer(patch)}


class DiffLine(NamedTuple):
    sign: str
    """`+`, `-`, a space for an unchanged line, or `@` for the start of a hunk."""
    text: str
    old: int
    new: int
    """Its number in each file. In a file that lacks the line, that of the line which follows."""


def diff_lines(hunks: str) -> Iterator[DiffLine]:
    old = new = 0
    for line in hunks.split("\n"):
        if header := _HUNK_HEADER.match(line):
            old, new = int(header[2]), int(header[3])
            yield DiffLine("@", "", old, new)
        elif (sign := line[:1]) in ("+", "-", " "):
            yield DiffLine(sign, line[1:].removesuffix("\r"), old, new)
            old, new = old + (sign != "+"), new + (sign != "-")


def added_lines(hunks: str) -> dict[int, str]:
    """The lines that hunks add, by their number in the new file."""
    return {line.new: line.text for line in diff_lines(hunks) if line.sign == "+"}


def removed_lines(hunks: str) -> list[str]:
    return [line.text for line in diff_lines(hunks) if line.sign == "-"]


def changed_paths(repository: Repository, old: str, new: str) -> list[str]:
    listing = repository.run(*_DIFF, "-z", "--name-only", "--no-renames", old, new) if old != new else b""
    return decode(listing).split("\0")[:-1]


def patch_between(before: Iterable[Edit], after: Iterable[Edit], context: int) -> bytes:
    """A patch for `git apply`. Git writes it, in a scratch repository: it knows its quoting and line endings best."""
    with scratch_folder("patch") as folder, Repository.create(folder) as scratch:
        trees = write_tree(scratch, before), write_tree(scratch, after)
        return scratch.run("diff-tree", "-p", "--text", f"-U{context}", *trees)


def without_positions(hunks: str) -> str:
    return _HUNK_HEADER.sub("@@", hunks)


def _known(value: str) -> str | None:
    """git writes zeros for the mode and blob of a side that does not exist."""
    return value if value.strip("0") else None


def _listed(repository: Repository, base: str, tree: str, *flags: str) -> Iterator[ChangedFile]:
    listing = repository.run(*_DIFF, *flags, "-z", base, tree)
    limit_files(listing.count(b"\0") // 2)
    fields = iter(decode(listing).split("\0")[:-1])
    for meta in fields:
        *sides, status = meta[1:].split()
        old_path = next(fields)
        path = next(fields) if status[0] == "R" else old_path
        old_mode, mode, old_blob, blob = map(_known, sides)
        source = old_path if old_blob else None
        yield ChangedFile(path, _CHANGES[status[0]], kind_of(path), source, old_mode, mode, old_blob, blob)


def _weights(files: list[ChangedFile], sizes: Counter[str | None]) -> Iterator[tuple[str, int]]:
    """Both sides of each file, but for what nobody reads: a file that only moves, or a large one that is deleted."""
    added = Counter(file.blob for file in files if file.change == "added")
    moved = added & Counter(file.old_blob for file in files if file.change == "deleted")
    moves = {"added": moved, "deleted": moved.copy()}
    for file in files:
        if file.change in moves and moves[file.change][blob := file.blob or file.old_blob]:
            moves[file.change][blob] -= 1
        elif file.blob or sizes[file.old_blob] <= MAX_FILE_BYTES:
            yield file.path, sizes[file.old_blob] + sizes[file.blob]


def _generated(repository: Repository, base: str, paths: list[str]) -> set[str]:
    """The paths that the base's own attributes call generated."""
    attributes = (repository.read(Tree(base), name) for name in files_above(paths, ".gitattributes"))
    if not any(b"linguist-generated" in (text or b"") for text in attributes):
        return set()
    with repository.private_index(base) as index:
        values = repository.attribute("linguist-generated", paths, index)
    return {path for path, value in values.items() if value in ("set", "true")}
