"""What differs between two versions of a test, with the edits that are the same substitution said once."""

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from click import style

from demur.core.grouping import grouped
from demur.views.text import clipped, count, inert

_CONTEXT, _FEWEST_ALIKE, _MOST_WORDS = 2, 3, 400
_COLOURS = {"-": "red", "+": "green"}


class LineEdit(NamedTuple):
    old: tuple[str, ...]
    new: tuple[str, ...]
    above: tuple[str, ...]
    """The unchanged lines that lead up to it."""
    owner: str
    """The test that it is in."""


def edits_between(before: str, after: str, owner: str = "") -> Iterator[LineEdit]:
    """Lines that are replaced one for one are each an edit of their own."""
    old, new = (tuple(inert(text).expandtabs(4).splitlines()) for text in (before, after))
    above: tuple[str, ...] = ()
    for action, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if action == "equal":
            above = old[max(start, end - _CONTEXT) : end]
        elif end - start != new_end - new_start:
            yield LineEdit(old[start:end], new[new_start:new_end], above, owner)
        else:
            for at, (was, now) in enumerate(zip(old[start:end], new[new_start:new_end], strict=True)):
                yield LineEdit((was,), (now,), () if at else above, owner)


def alike(edits: Iterable[LineEdit]) -> list[list[LineEdit]]:
    """Grouped by what they substitute. The smallest groups come first, since an odd one out needs the closest look."""
    return sorted(grouped((_substitution(edit), edit) for edit in edits).values(), key=len)


def edits_text(edits: Iterable[LineEdit], width: int | None) -> str:
    """A diff, in which one example stands for each group of three or more."""
    groups = alike(listed := list(edits))
    many = [group for group in groups if len(group) >= _FEWEST_ALIKE]
    summed = {edit for group in many for edit in group}
    rows, owner = list[str](), ""
    for edit in (edit for edit in listed if edit not in summed):
        if edit.owner != owner:
            rows.append(style(edit.owner, bold=True))
        rows += _rows(edit._replace(above=()) if many else edit, width)
        owner = edit.owner
    for group in many:
        if rows:
            rows.append("")
        rows += [style(_title(group), bold=True), *_rows(group[0]._replace(above=()), width)]
    return "\n".join(rows)


def _substitution(edit: LineEdit) -> frozenset[tuple[str, str]]:
    old, new = (re.findall(r"\w+|\s+|\W", "\n".join(map(str.strip, lines))) for lines in (edit.old, edit.new))
    if max(len(old), len(new)) > _MOST_WORDS:
        return frozenset([("".join(old), "".join(new))])
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return frozenset(("".join(old[a:b]), "".join(new[c:d])) for action, a, b, c, d in steps if action != "equal")


def _title(group: list[LineEdit]) -> str:
    swaps = ", ".join(f"{old.strip() or '∅'} → {new.strip() or '∅'}" for old, new in sorted(_substitution(group[0])))
    owners = {edit.owner for edit in group}
    where = f" in {count(len(owners), 'test')}" if len(owners) > 1 else ""
    return f"{count(len(group), 'edit')} alike{where}: {clipped(' '.join(swaps.split()) or 'the indent', 50)}"


def _rows(edit: LineEdit, width: int | None) -> Iterator[str]:
    """A long line is folded and not cut, since what differs may be at its end."""
    for sign, lines in ((" ", edit.above), ("-", edit.old), ("+", edit.new)):
        for line in lines:
            room = max(width - 4, 20) if width else len(line) + 1
            for start in range(0, len(line) or 1, room):
                yield style(f"  {' ' if start else sign} {line[start : start + room]}", fg=_COLOURS.get(sign))
