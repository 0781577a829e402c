"""Read a database migration: what its downgrade undoes, and whether it makes a column hold less than before."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from ast_grep_py import SgNode

from demur.core.pin import Tree
from demur.repo.pin import Change
from demur.scans.danger.rules import CodeStatement, ScannedFile, lines_between
from demur.scans.syntax import lines_of, of_kind, parse
from demur.stacks.common.syntax import grammar_of, syntax_of

_DOWN_FILE = r"(?<![a-z])(down|undo|rollback)(?=\.sql$)|(?<![^/])U(?=[\d._]+__.*\.sql$)"
_DOWN_SECTION = r"(?im)^--\s*(?:\+goose |\+migrate |migrate:|!)downs?\b.*"
_HEADER = r"^(?:(?:public|async|def|function)\s+)*(?:\w+\.)*(?:{})\b"
_DOWN = _HEADER.format(r"down|downgrade(?:_\w+)?|backwards?(?:_\w+)?|reverse(?:_\w+)?")
_UP = _HEADER.format("up|upgrade")
_NOTHING = (
    r"""(?s)\"{3}.*?\"{3}|'{3}.*?'{3}|/\*.*?\*/|(#|//|--)[^\n]*|\b(pass|return|None|nil|null|undefined|await)\b"""
    r"|Promise\.resolve\(\)|[\s.;{}]"
)
_KEYWORDS = r"(?<![\w\"])[A-Z]+\b(?!\")"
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
_TABLE = r"""(?ix)(?:(?:\b|_|create|alter)table\b(?:\s+(?:if|not|exists|only)\b)*
    |\b(?:add|change|alter)_?column\s*(?=[(:])|model_name|CreateModel\(\s*name)
    [\s("'`:=\[]+(?:\w+["`]?\.["`]?)?(\w+)"""
_BETWEEN = r"""[\s"'`,:=({\]]+(?:(?:set|data|type_?|field)\b[\s:=]+|\w+\.)*"""
_SCHEMA_FILE = r"\.sql$|schema\.rb$|(migrat|alembic).*\.(py|rb|[cm]?[jt]s)$"
_DOWNGRADE = r"(def (self\.)?|exports\.|function |async |const )down(grade)?\b"


class Migration(NamedTuple):
    upgrade: str = ""
    downgrade: frozenset[int] = frozenset()
    """Its lines."""
    empty: range | None = None
    """Where the downgrade stands, if it does nothing although the upgrade does something."""

    def undoes(self, statement: CodeStatement) -> bool:
        """Whether the statement is in the downgrade, and touches only what the upgrade made."""
        if statement.lines.start not in self.downgrade or statement.kind not in ("sql", "call"):
            return False
        if statement.kind == "sql":
            names = re.findall(
                r"(\w+)(?![\w.])", re.sub(_KEYWORDS, "", re.split(r" SET | TYPE |\(", statement.text)[0])
            )
        else:
            arguments = re.sub(r'\w+[=:]("[^"]*"|:?\w+)', "", statement.text[len(statement.head) :])
            names = re.findall(r'(?:"|(?<!\w):)(?:\w+\.)?(\w+)', arguments)[:2]
        made = ""
        if re.search(r"drop.?(table|schema|database)", statement.head, re.IGNORECASE):
            made = r"(create|rename)[\w ]{0,12}?(table|schema|database|to)\w*\W+(\w+\W+){0,4}?"
        return all(re.search(rf"{made}\b{name.removesuffix('_id')}(_id)?\b", self.upgrade, re.I) for name in names)


def read(change: Change, tree: Tree, scanned: ScannedFile) -> Migration:
    text, path = scanned.text, scanned.path
    if re.search(_DOWN_FILE, path):
        sibling = re.sub(_DOWN_FILE, lambda found: "V" if found[0] == "U" else "up", path)
        return _of_sql(change.repository.text(tree, sibling) or "", text, 0, 0)
    if path.endswith(".sql") and (marker := re.search(_DOWN_SECTION, text)):
        return _of_sql(text[: marker.start()], text, *marker.span())
    kinds = syntax_of(path).migration_steps
    if not kinds or not re.search(r"migrat|alembic|down_revision|knex", path + text, re.IGNORECASE):
        return Migration()

    functions = of_kind(parse(text, grammar_of(path)), kinds)
    downs = [node for node in functions if re.match(_DOWN, node.text())]
    lines = frozenset(line for node in downs for line in lines_of(node))
    upgrade = "\n".join(line for number, line in enumerate(text.split("\n"), 1) if number not in lines)

    def does_something(pattern: str) -> bool:
        bodies = (_body(node) for node in functions if re.match(pattern, node.text()))
        return any(re.sub(_NOTHING, "", body) for body in bodies)

    irreversible = downs and does_something(_UP) and not does_something(_DOWN)
    return Migration(upgrade, lines, lines_of(downs[0]) if irreversible else None)


def _body(function: SgNode) -> str:
    inner = function.field("right") or function.field("value") or function.field("block") or function
    body = inner.field("body")
    return body.text() if body else "" if re.search("method|block", inner.kind()) else inner.text()


def _of_sql(upgrade: str, text: str, marker: int, start: int) -> Migration:
    lines = lines_between(text, marker, len(text))
    irreversible = re.sub(_NOTHING, "", upgrade) and not re.sub(_NOTHING, "", text[start:])
    return Migration(upgrade, frozenset(lines), lines if irreversible else None)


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
    tables = re.findall(_TABLE, text) or re.findall(_TABLE, before)[-1:]
    if tables and not old:
        found = (_last_in(earlier, tables[0], column) for earlier in latest_first(change, scanned.path, before))
        old = next(filter(None, found), None)
    if not old:
        return None if new.family in ("text", "fraction") else False
    if old.family != new.family:
        return (old.family, new.family) in (("fraction", "whole"), ("text", "whole"))
    return new.size - new.scale < old.size - old.scale or new.scale < old.scale


def latest_first(change: Change, path: str, before: str) -> Iterator[str]:
    """The texts that made the schema: the start of this file, then the earlier migrations."""
    yield before
    added = {file.path for file in change.files if not file.old_path and _order(file.path) < _order(path)}
    names = (name for name in {*change.repository.entries(change.pin.base), *added} if re.search(_SCHEMA_FILE, name))
    for name in sorted(names, key=_order, reverse=True):
        if not re.search(_DOWN_FILE, name):
            text = change.repository.text(change.head if name in added else change.base, name) or ""
            yield re.split(_DOWNGRADE, re.split(_DOWN_SECTION, text)[0])[0]


def _order(path: str) -> tuple[bool, str]:
    """Migrations by their number, after any schema that they started from."""
    return bool(re.search(r"\d", path)), re.sub(r"\d+", lambda number: number[0].zfill(20), path)


def _last_in(text: str, table: str, column: str) -> _Type | None:
    _, *pieces = re.split(_TABLE, text)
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
