"""Code and diffs as rows for a page."""

from difflib import SequenceMatcher
from itertools import takewhile
from typing import NamedTuple

from demur.core.pin import ShownCode
from demur.repo.diff import diff_lines

_AROUND = 6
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

    def __init__(self, code: ShownCode, path: str) -> None:
        self._changed = diff_rows(code.diffs.get(path, ""))
        source = code.sources[path].removesuffix("\n").split("\n") if path in code.sources else []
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
    for action, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        rows += [Row("same" if action == "equal" else "removed", text) for text in old[start:end]]
        rows += [Row("added", text) for text in new[new_start:new_end] if action != "equal"]
    return rows
