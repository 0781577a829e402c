"""A criterion as people write it: an id, a level, a sentence and its evidence, of which any may be left out."""

import re
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple, cast

from msgspec.structs import replace

from demur.core.contract import Criterion, EvidenceKind, Level, Named
from demur.core.errors import UsageError

_SPAN = re.compile(r"(?<!`)(`++)(.+?)(?<!`)\1(?!`)")
_EVIDENCE = re.compile(r"\s*(test|command|rule|file)\s?:(?!//)(.*)", re.IGNORECASE)
_MARK = r"[*_]*+"  # emphasis
_SEP = rf"{_MARK}(?:\s*:|[.)](?=[\s*_])|\s*[\u2013\u2014]|\s-(?=\s)){_MARK}\s*"
_LEVEL = r"(MUST|SHOULD|MAY)"
# It takes a known prefix, a separator or a level to make an id: "UTF-8 is accepted" has none.
ID = re.compile(
    rf"""{_MARK}[\[(`]?(?=(?:AC|CRIT|REQ|N?FR)[- ]?\d | [A-Z]+-[\d.]+\] | [\w.-]{{1,40}}[\]`]?{_SEP}
        | [\w.-]{{1,40}}[\]`]?{_MARK}\s*{_MARK}[(\[]{_LEVEL}[)\]])
    (?P<id>AC\ \d+|[A-Z]{{1,8}}(?:[-_][A-Z]+)?[-_]?\d+(?:\.\d+)*[a-z]?)\b[\])`]?(?:{_SEP}|{_MARK}\s*)""",
    re.IGNORECASE | re.VERBOSE,
)
_LEADING_LEVEL = re.compile(rf"{_MARK}(?:[(\[]{_LEVEL}[)\]](?:{_SEP}|{_MARK}\s*)|{_LEVEL}{_SEP})", re.IGNORECASE)
_LEVEL_AS_VERB = re.compile(rf"{_MARK}{_LEVEL}(?![A-Za-z])")
_TRAILING_LEVEL = re.compile(rf"\s{_MARK}[(\[]{_LEVEL}[)\]]{_MARK}\.?$", re.IGNORECASE)
_OWN_ID = re.compile(rf"(?i){_MARK}[\[(`]?(AC|CRIT)[- ]?\d[\d.]*[\])`]?({_SEP}|{_MARK} ?[(\[]{_LEVEL})")
_EVIDENCE_AFTER_A_SENTENCE = re.compile(r"(?i)\. `+(test|command|rule|file):")


class Entry(NamedTuple):
    """The text of one criterion, as it stands in Markdown."""

    line: int
    text: str
    level: Level | None = None
    """The level of the group that it stands in."""
    is_listed: bool = False


def evidence_in(text: str) -> tuple[str, tuple[Named, ...]]:
    """The text without the code spans that name evidence, and that evidence."""
    found = []

    def take(span: re.Match[str]) -> str:
        if named := _EVIDENCE.match(span[2]):
            found.append(Named(cast(EvidenceKind, named[1].lower()), named[2].strip()))
        return "" if named else span[0]

    rest = " ".join(_SPAN.sub(take, text).split())
    if found:  # and the brackets and commas that stood around them
        rest = re.sub(r" ?\([ ,;]*\)|( [,;.]){1,50}$", "", rest).strip()
    return rest, tuple(found)


def _criterion(entry: Entry) -> Criterion:
    """The level may stand before the id, after it, or at the end. The id is empty if none is given."""
    text, evidence = evidence_in(entry.text)
    id, level = "", None
    if found := _LEADING_LEVEL.match(text):
        level, text = found[1] or found[2], text[found.end() :]
    if found := ID.match(text):
        id, text = id_of(found["id"]), text[found.end() :]
    if found := _LEADING_LEVEL.match(text):
        level, text = found[1] or found[2], text[found.end() :]
    elif found := _LEVEL_AS_VERB.match(text):
        level = level or found[1]
    elif found := _TRAILING_LEVEL.search(text):
        level, text = level or found[1], text[: found.start()]
    text = text or ", ".join(f"{named.kind}: {named.text}" for named in evidence)
    return Criterion(id, text, cast(Level, (level or entry.level or "MUST").upper()), evidence)


def id_of(typed: str) -> str:
    id = typed.strip().upper().replace(" ", "-")
    return id.lower() if id.startswith("CRIT") else id


def strays(elsewhere: Iterable[Entry], listed: Sequence[Entry]) -> list[Entry]:
    """The entries outside a criteria section that are criteria all the same, by a new id or by their evidence."""
    ids = {_criterion(entry).id for entry in listed}

    def is_criterion(entry: Entry) -> bool:
        criterion = _criterion(entry)
        if _OWN_ID.match(entry.text) and criterion.id not in ids:
            return True
        # A ticket in prose may quote a setting, as in "set `command: sleep`".
        return bool(criterion.evidence and (listed or _EVIDENCE_AFTER_A_SENTENCE.search(entry.text)))

    return [entry._replace(is_listed=False) for entry in elsewhere if is_criterion(entry)]


def numbered(entries: Sequence[Entry], prefix: str, name: str) -> tuple[Criterion, ...]:
    """An item of a list with no id gets its position. Any other entry gets the next number that is free."""
    criteria, positions = list(map(_criterion, entries)), count(1)
    taken = {criterion.id for criterion in criteria}
    for index, entry in enumerate(entries):
        if entry.is_listed and (id := f"{prefix}-{next(positions)}") not in taken and not criteria[index].id:
            criteria[index] = replace(criteria[index], id=id)
    free = (id for number in positions if (id := f"{prefix}-{number}") not in taken)
    places = (f"{name}, line {entry.line}" for entry in entries)
    return checked(zip(places, (replace(each, id=each.id or next(free)) for each in criteria), strict=True))


def checked(criteria: Iterable[tuple[str, Criterion]]) -> tuple[Criterion, ...]:
    """Each comes with the place where it stands, for the message."""
    seen: dict[str, Criterion] = {}
    for place, criterion in criteria:
        if criterion.id in seen:
            raise UsageError(f"{place}: the id {criterion.id} is used twice.", "Give each criterion an id of its own.")
        if not criterion.text:
            raise UsageError(f"{place}: {criterion.id} says nothing.", "Say what must hold, or remove it.")
        if empty := next((named.kind for named in criterion.evidence if not named.text), None):
            raise UsageError(f"{place}: `{empty}:` in {criterion.id} names nothing.", f"Name the {empty} after it.")
        seen[criterion.id] = criterion
    return tuple(seen.values())
