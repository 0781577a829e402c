"""An old and a new text, side by side."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest

from click import style

from demur.views.listing import compared
from demur.views.text import inert

_NARROWEST = 70
_MARKS = {"removed": ("-", "red"), "added": ("+", "green")}


def side_by_side(before: str, after: str, width: int) -> str:
    if before == after:
        return inert(before)
    old, new = (inert(text).expandtabs(4) for text in (before, after or "(gone)"))
    rows = _one_column(old, new, width) if width < _NARROWEST else _two_columns(old, new, width)
    return "\n".join(rows)


def _one_column(old: str, new: str, width: int) -> Iterator[str]:
    for row in compared(old, new):
        yield from (f"  {_cell(piece, row.kind)}" for piece in _folded([row.text], max(width - 4, 10)))


def _two_columns(old_text: str, new_text: str, width: int) -> Iterator[str]:
    old, new = old_text.splitlines(), new_text.splitlines()
    longest, room = max(map(len, old), default=0), width - 9
    left_width = max(min(longest, room // 2), 20)
    yield style(f"    {'Before':{left_width}} │   After", bold=True)
    for action, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        left_kind, right_kind = ("same", "same") if action == "equal" else ("removed", "added")
        left, right = _folded(old[start:end], left_width), _folded(new[new_start:new_end], max(room - left_width, 20))
        for one, other in zip_longest(left, right):
            yield f"  {_cell(one, left_kind, left_width)} │ {_cell(other, right_kind)}"


def _folded(lines: list[str], width: int) -> Iterator[str]:
    return (line[start : start + width] for line in lines for start in range(0, len(line) or 1, width))


def _cell(line: str | None, kind: str, width: int = 0) -> str:
    if line is None or kind == "same":
        return f"  {(line or '').ljust(width)}"
    sign, colour = _MARKS[kind]
    return style(f"{sign} {line.ljust(width)}", fg=colour)
