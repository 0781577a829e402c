"""Code and diffs as rows for a page, and an old and a new text side by side for a terminal."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby, takewhile, zip_longest
from typing import NamedTuple

from click import style

from demur.core.pin import ShownCode
from demur.repo.diff import diff_lines
from demur.views.text import inert

_AROUND = 6
_NARROWEST = 70
_MARKS = {"removed": ("-", "red"), "added": ("+", "green")}
_SIGNS = {"+": "added", "-": "removed", " ": "same"}


class Row(NamedTuple):
    kind: str
    """added, removed, same, or the gap between two hunks."""
    text: str
    old: int | None = None
    new: int | None = None
    cited: bool = False


def diff_rows(hunks: str) -> list[Row]:
    rows: list[Row] = []
    for sign, text, old, new in diff_lines(hunks):
        if sign != "@":
            rows.append(Row(_SIGNS[sign], text, None if sign == "+" else old, None if sign == "-" else new))
        elif rows:
            rows.append(Row("gap", ""))
    return rows


class Listing:
    """One file, read once however many objections point into it."""

    def __init__(self, exhibits: ShownCode, path: str) -> None:
        self._changed = diff_rows(exhibits.diffs.get(path, ""))
        source = exhibits.sources[path].removesuffix("\n").split("\n") if path in exhibits.sources else []
        self._whole = [Row("same", text.removesuffix("\r"), None, number) for number, text in enumerate(source, 1)]
        self._new = {row.new: at for at, row in enumerate(self._changed)}
        self._old = {row.old: at for at, row in enumerate(self._changed)}

    def around(self, line: int, quote: str = "") -> list[Row]:
        """The diff around a line, or else the file. Only its quote tells that a citation is of removed code."""
        places = [(self._changed, self._new[line])] if line in self._new else []
        places += [(self._whole, line - 1)] if 0 < line <= len(self._whole) else []
        if words := quote.strip().partition("\n")[0].strip():
            if line in self._old and words in self._changed[self._old[line]].text:
                places.append((self._changed, self._old[line]))
            places.sort(key=lambda place: words not in place[0][place[1]].text)
        if not places:
            return []
        rows, at = places[0]
        above = _in_the_hunk(rows[max(at - _AROUND, 0) : at][::-1])
        return [*above[::-1], rows[at]._replace(cited=True), *_in_the_hunk(rows[at + 1 : at + 1 + _AROUND])]


def _in_the_hunk(rows: list[Row]) -> list[Row]:
    return list(takewhile(lambda row: row.kind != "gap", rows))


def compared(before: str, after: str) -> list[Row]:
    old, new = before.splitlines(), after.splitlines()
    rows = []
    for action, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        rows += [Row("same" if action == "equal" else "removed", text) for text in old[start:end]]
        rows += [Row("added", text) for text in new[new_start:new_end] if action != "equal"]
    return rows


def side_by_side(before: str, after: str, width: int) -> str:
    if before == after:
        return inert(before)
    old, new = (inert(text).expandtabs(4) for text in (before, after or "(gone)"))
    rows = compared(old, new)
    if width >= _NARROWEST:
        return "\n".join(_two_columns(rows, width - 9))
    return "\n".join(f"  {_cell(piece, row.kind)}" for row in rows for piece in _folded([row], max(width - 4, 10)))


def _two_columns(rows: list[Row], room: int) -> Iterator[str]:
    longest = max((len(row.text) for row in rows if row.kind != "added"), default=0)
    left_width = max(min(longest, room // 2), 20)
    yield style(f"    {'Before':{left_width}} │   After", bold=True)
    for is_same, group in groupby(rows, lambda row: row.kind == "same"):
        block, (left_kind, right_kind) = list(group), ("same", "same") if is_same else ("removed", "added")
        left = _folded([row for row in block if row.kind == left_kind], left_width)
        right = _folded([row for row in block if row.kind == right_kind], max(room - left_width, 20))
        for one, other in zip_longest(left, right):
            yield f"  {_cell(one, left_kind, left_width)} │ {_cell(other, right_kind)}"


def _folded(rows: list[Row], width: int) -> Iterator[str]:
    return (row.text[start : start + width] for row in rows for start in range(0, len(row.text) or 1, width))


def _cell(line: str | None, kind: str, width: int = 0) -> str:
    if line is None or kind == "same":
        return f"  {(line or '').ljust(width)}"
    sign, colour = _MARKS[kind]
    return style(f"{sign} {line.ljust(width)}", fg=colour)
