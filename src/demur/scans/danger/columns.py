"""Whether a column's new type holds less than the one that it was last declared with."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from demur.repo.pin import Change
from demur.scans.danger.migrations import DOWN_FILE, DOWN_SECTION
from demur.scans.danger.rules import CodeStatement
from demur.scans.danger.scanned import ScannedFile
from demur.scans.patterns import lazy

# Names in SQL and in the frameworks, by family and by the size that they have when none is given.
_TYPES = {
    ("text", math.inf): r"(long|medium|n|ci|unicode)?text|n?varchar2?|character\s+varying|string|unicode",
    ("text", 255): r"n?char|character|email|url|slug|tinytext",
    ("whole", 19): r"(positive)?big(int|integer|serial|auto|increments)|int8",
    ("whole", 10): r"(positive)?integer|int4?|serial|auto|increments",
    ("whole", 5): r"(positive)?small(int|integer)|int2",
    ("whole", 3): "tinyint",
    ("whole", 1): "bool|boolean",
    ("fraction", math.inf): "numeric|decimal",
    ("fraction", 15): "double|float8?",
    ("fraction", 6): "real|float4",
    ("time", 2): "timestamp(tz)?|datetime2?",
    ("time", 1): "date",
}
_TYPE = rf"(?P<type>{'|'.join(_TYPES.values())})(?:field)?\b"
_TABLE = lazy(
    r"""(?:(?:\b|_|create|alter)table\b(?:\s+(?:if|not|exists|only)\b)*|\b(?:add|change|alter)_?column\s*(?=[(:])
    |model_name|CreateModel\(\s*name)[\s("'`:=\[]+(?:\w+["`]?\.["`]?)?(\w+)""",
    re.IGNORECASE | re.VERBOSE,
)
_BETWEEN = r"""[\s"'`,:=({\]]+(?:(?:set|data|type_?|field)\b[\s:=]+|\w+\.)*"""
_SCHEMA_FILE = lazy(r"\.sql$|schema\.rb$|(migrat|alembic).*\.(py|rb|[cm]?[jt]s)$")
_DOWNGRADE = lazy(r"(def (self\.)?|exports\.|function |async |const )down(grade)?\b")


class _Type(NamedTuple):
    family: str
    size: float
    scale: int


def is_narrowed(change: Change, scanned: ScannedFile, statement: CodeStatement) -> bool | None:
    """None when the new type has a limit and the old one is not known."""
    text, lines = statement.text, scanned.text.split("\n")
    if "alter_column" in statement.head:
        new, old = (_declared(f"(?<!\\w){key}", text) for key in ("type_", "existing_type"))
    else:
        new = old = None
    named = re.search(r'COLUMN (\w+)|\bname="(\w+)|olumn\([":]\w+"?,[":](\w+)|\([":](\w+)', text)
    column = named[named.lastindex or 0] if named else r"\0"
    new = new or _declared(column, text) or _declared(rf"CHANGE COLUMN {column} \w+", text)
    if not new or new.size == math.inf:
        return False
    before = "\n".join(lines[: statement.lines.start - 1])
    tables = _TABLE.findall(text) or _TABLE.findall(before)[-1:]
    if tables and not old:
        found = (_last_in(earlier, tables[0], column) for earlier in _latest_first(change, scanned.path, before))
        old = next(filter(None, found), None)
    if not old:
        return None if new.family in ("text", "fraction") else False
    if old.family != new.family:
        return (old.family, new.family) in (("fraction", "whole"), ("text", "whole"))
    return new.size - new.scale < old.size - old.scale or new.scale < old.scale


def _latest_first(change: Change, path: str, before: str) -> Iterator[str]:
    yield before
    added = {file.path for file in change.files if not file.old_path and _order(file.path) < _order(path)}
    names = (name for name in {*change.repository.entries(change.pin.base), *added} if _SCHEMA_FILE.search(name))
    for name in sorted(names, key=_order, reverse=True):
        if not DOWN_FILE.search(name):
            text = change.repository.text(change.head if name in added else change.base, name) or ""
            yield _DOWNGRADE.split(DOWN_SECTION.split(text)[0])[0]


def _order(path: str) -> tuple[bool, str]:
    """Migrations by their number, after any schema that they started from."""
    return bool(re.search(r"\d", path)), re.sub(r"\d+", lambda number: number[0].zfill(20), path)


def _last_in(text: str, table: str, column: str) -> _Type | None:
    _, *pieces = _TABLE.split(text)
    parts = [part for name, part in zip(pieces[::2], pieces[1::2], strict=True) if name.lower() == table.lower()]
    return next(filter(None, (_declared(column, part) for part in reversed(parts))), None)


def _declared(column: str, text: str) -> _Type | None:
    """The type follows the name, or in Rails and Knex it may be the method that takes the name."""
    after, ahead = rf"\b{column}\b{_BETWEEN}{_TYPE}", rf"""\.{_TYPE}[ ("':]+{column}\b["']?"""
    found = re.search(after, text, re.IGNORECASE) or re.search(ahead, text, re.IGNORECASE)
    if not found:
        return None
    family, size = next(key for key, names in _TYPES.items() if re.fullmatch(names, found["type"], re.IGNORECASE))
    rest = text[found.end() :]
    options = re.split(r"models\.|migrations\." if rest.startswith("(\n") else r"\n|(?<=\)),", rest, maxsplit=1)[0]
    given = re.match(r"\s*[(,]\s*(\d{1,20})(?:,\s*(\d{1,20}))?", rest)
    limit = given or re.search(r"(?:length|limit|precision|max_digits)\W+(\d{1,20})", options)
    scale = re.search(r"(?:scale|decimal_places)\W+(\d{1,20})", options)
    if family in ("text", "fraction") and limit:
        return _Type(family, int(limit[1]), int((given and given[2]) or (scale and scale[1]) or 0))
    return _Type(family, size, 0)
