"""An old and a new text, side by side."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest

from click import style

from demur.views.text import inert

_NARROWEST = 70


def side_by_side(before: str, after: str, width: int) -> str:
    if before == after:
        return inert(before)
    old, new = (inert(text).expandtabs(4).splitlines() for text in (before, after or "(gone)"))
    if width < _NARROWEST:
        return "\n".join(_interleaved(old, new, max(width - 4, 10)))
    column = max(min(max(map(len, old), default=0), (width - 9) // 2), 20)
    rows = [style(f"    {'Before':{column}} │   After", bold=True)]
    for action, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        left, right = _folded(old[start:end], column), _folded(new[new_start:new_end], max(width - column - 9, 20))
        for one, other in zip_longest(left, right):
            changed = action != "equal"
            rows.append(f"  {_cell(one, '-', 'red', changed, column)} │ {_cell(other, '+', 'green', changed, 0)}")
    return "\n".join(rows)


def _interleaved(old: list[str], new: list[str], width: int) -> Iterator[str]:
    """With no room for two columns."""
    for action, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        changed = action != "equal"
        yield from (f"  {_cell(line, '-', 'red', changed, 0)}" for line in _folded(old[start:end], width))
        if changed:
            yield from (f"  {_cell(line, '+', 'green', True, 0)}" for line in _folded(new[new_start:new_end], width))


def _folded(lines: list[str], width: int) -> Iterator[str]:
    return (line[start : start + width] for line in lines for start in range(0, len(line) or 1, width))


def _cell(line: str | None, sign: str, colour: str, changed: bool, width: int) -> str:
    return (
        style(f"{sign} {line.ljust(width)}", fg=colour)
        if changed and line is not None
        else f"  {(line or '').ljust(width)}"
    )
