"""Split a large diff into parts that fit a model. Nothing is ever cut off."""

import posixpath
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from demur.core.pin import ChangedFile
from demur.core.rules.paths import words_of
from demur.repo.pin import Change

_ONE_PART = 120_000


@dataclass
class Part:
    number: int = 1
    paths: list[str] = field(default_factory=list)
    diff: str = ""


def split(files: Sequence[ChangedFile], diffs: Mapping[str, str], limit: int) -> list[Part]:
    """A file stays with those that share its subject, such as its tests, and near those of its folder."""
    folders: dict[str, str] = {}
    for file in sorted(files, key=lambda file: file.kind == "test"):
        folders.setdefault(_subject(file), posixpath.dirname(file.path))
    ordered = sorted(files, key=lambda file: (folders[_subject(file)], _subject(file), file.kind == "test"))
    parts = [Part()]
    for _, related in groupby(ordered, _subject):
        pieces = [(file.path, piece) for file in related for piece in _pieces(file, diffs[file.path], limit)]
        if parts[-1].diff and len(parts[-1].diff) + sum(len(piece) for _, piece in pieces) > limit:
            parts.append(Part(len(parts) + 1))
        for path, piece in pieces:
            if parts[-1].diff and len(parts[-1].diff) + len(piece) > limit:
                parts.append(Part(len(parts) + 1))
            parts[-1].diff += piece
            parts[-1].paths.append(path)
    return parts


def part_about(change: Change, files: Sequence[ChangedFile], path: str | None = None, quote: str = "") -> Part:
    """For a verifier or a judge, who is shown one part and can read the rest in the snapshot."""
    parts = split([file for file in files if not file.not_reviewed], change.diffs, _ONE_PART)
    return max(parts, key=lambda part: (path in part.paths, quote in part.diff))


def whole_diff(files: Sequence[ChangedFile], diffs: Mapping[str, str]) -> str:
    return "".join(piece for file in files for piece in _pieces(file, diffs.get(file.path, ""), sys.maxsize))


def _subject(file: ChangedFile) -> str:
    words = words_of(posixpath.basename(file.path).lstrip(".").partition(".")[0])
    subject = " ".join(word for word in words if word not in ("test", "tests", "spec"))
    return posixpath.dirname(file.path) if subject in ("", "init", "index", "mod", "main") else subject


def _pieces(file: ChangedFile, hunks: str, limit: int) -> Iterator[str]:
    origin = f" from {file.old_path!r}" if file.change == "renamed" else ""
    mode = f", mode {file.old_mode} to {file.mode}" if file.old_mode and file.mode not in (None, file.old_mode) else ""
    header = f"=== {file.path!r} ({file.change}{origin}{mode})"
    room = max(limit - len(header) - len(", continued\n"), 1000)
    while len(hunks) > room:
        end = hunks.rfind("\n@@ ", room // 2, room) + 1 or hunks.rfind("\n", 0, room) + 1 or room
        yield f"{header}\n{hunks[:end]}"
        header, hunks = header.removesuffix(", continued") + ", continued", hunks[end:]
    yield f"{header}\n{hunks}"
