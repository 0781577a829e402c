"""SQL, cut into statements and understood by sqlglot."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from demur.scans.danger.rules import UNKNOWN, CodeStatement, ScannedFile

if TYPE_CHECKING:  # it takes longer to import than a whole check
    from sqlglot import exp

_MOST_REREAD = 100_000  # characters of statements that stand within others
_LONGEST_SIMPLIFIED = 200  # characters of a condition; the time to simplify one grows with its cube
_COMMENT = r"--.*|^[ \t]*\#(?!\w).*|/\*[\s\S]*?(?:\*/|\Z)"
_QUOTED = r"""'(?:[^'\\]|\\'(?=\w)|\\\\?+|'')*'|"[^"\n]*"|`[^`\n]*`"""
_INERT = f"{_COMMENT}|{_QUOTED}"
_VERB = r"""(?:(?:drop|alter|create)\s+(?!column|constraint|not\b|default)\w+|truncate(?=\s+[^\s(),;])|delete|update
    |insert|select|merge|grant|revoke|call|lock|vacuum|rename\s+table)\b"""
_START = rf"(?imx)(?:^|[;()$]|\b(?:begin|then|else|loop|as|row)\s)[ \t]*({_VERB})"
_CLAUSE_OF_ANOTHER = r"(?i)(\b(on|for|do|key|or|before|after|of|grant|revoke|explain)|,)\s*\Z"
_END = r"""(?imx) [;()] | \$\w*\$ | ^[ \t]*(?:go|/)[ \t]*$
    | ^[ \t]*(?=(?:(?:drop|alter|create)\s+(?:table|schema|database)|truncate\s
    |delete\s+from|insert\s+into|update\s+\S+\s+set|commit\b))"""
_DYNAMIC = r"(?i)\b(exec|execute|sp_executesql)(\s+immediate|\s+format)?[\s(]*N?\Z"
_TEMPLATE = r"\{\{(?!\{\{).{0,500}?\}\}|[$#]?\{[\w.\[\]:!]*\}|%(\(\w+\))?[sdvqIL]\b|\$[a-zA-Z_]\w*\b(?!\$)"
_PARAMETER = r"\?\d*|\$\d+|(?<![:\w]):[a-zA-Z_]\w*"
_OPEN_ENDED = rf"(?i)(?<!FROM)(?<![=,+*/|.-])(?<![=,+*/|.-] )(?<!FROM ) ?\b{UNKNOWN}( RETURNING .*)?$"
_TEMPORARY = r"""(?ix)create\s+(?:\w+\s+)?(?:temp(?:orary)?\s+table\s+(?:if\s+not\s+exists\s+)?\W?(\w+)
    |table\s+(?:if\s+not\s+exists\s+)?\W?((?:\w+_)?te?mp(?:_\w+)?)\b)"""


def statements(scanned: ScannedFile, text: str, first: int = 1, certain: bool = True) -> Iterator[CodeStatement]:
    """`certain` is false for a string that may as well be English."""
    if not scanned.is_hinted("sql", text):
        return
    text = re.sub(_TEMPLATE, UNKNOWN, re.sub(r"\{%.{0,500}?%\}", "", text))
    plain = re.sub(_INERT, lambda found: found[0] if found[0][0] in "'\"`" else _blank(found[0], " "), text)
    outline = re.sub(_INERT, lambda found: _blank(found[0], "_"), plain)
    for quoted in re.finditer(_INERT, plain):
        if re.compile(_DYNAMIC).search(plain, max(quoted.start() - 30, 0), quoted.start()):
            rest = UNKNOWN if re.match(r"\s*(\|\||\+)", plain[quoted.end() :]) else ""
            inner = quoted[0][1:-1].replace("''", "'") + rest
            yield from statements(scanned, inner, first + plain.count("\n", 0, quoted.start()))
    position = reached = reread = 0
    for found in re.finditer(_START, outline):
        start = found.start(1)
        if re.compile(_CLAUSE_OF_ANOTHER).search(outline, max(start - 80, 0), start):
            continue
        first, position = first + plain.count("\n", position, start), start
        if start < reached and reread > _MOST_REREAD:
            yield CodeStatement("excessive", f"the SQL on line {first} is nested too deeply", range(first, first + 1))
            continue
        end = _end(outline, found.end())
        reread, reached = reread + (end - start) * (start < reached), max(reached, end)
        source = plain[start:end].rstrip()
        lines = range(first, first + source.count("\n") + 1)
        if scanned.concerns(lines) and _is_wanted(scanned, source):
            yield from _understood(scanned, source, lines, certain)


def _blank(text: str, filler: str) -> str:
    return re.sub(".", filler, text)


def _end(outline: str, position: int) -> int:
    depth = 0
    for found in re.compile(_END).finditer(outline, position):
        depth += {"(": 1, ")": -1}.get(found[0], 0)
        if depth < 0 or found[0] == ";" or (depth == 0 and found[0] != ")"):
            return found.start()
    return len(outline)


def _is_wanted(scanned: ScannedFile, source: str) -> bool:
    """Queries are the commonest statements, and must not cost the import of sqlglot."""
    verb = source.split()[0].lower()
    if re.match(r"(update|delete)\s+(set\b|$)|delete$", source, re.IGNORECASE):  # a branch of MERGE
        return False
    return any(
        rule.sql and rule.is_hinted(source.lower()) and (verb in rule.sql.lower() or not rule.sql[:4].isalpha())
        for rule in scanned.rules
    )


def _understood(scanned: ScannedFile, source: str, lines: range, certain: bool) -> Iterator[CodeStatement]:
    flat = " ".join(source.split())
    if re.match("delete|update", flat, re.IGNORECASE) and re.search(_OPEN_ENDED, flat):
        return  # what is filled in may be its WHERE
    try:
        spellings = _normalised(re.sub(_PARAMETER, UNKNOWN, flat))
    except RecursionError:
        yield CodeStatement("excessive", f"the SQL on line {lines.start} is nested too deeply", lines)
        return
    if spellings is None and certain:
        yield CodeStatement("unparsed", f"the SQL on line {lines.start} does not parse", lines)
    temporary = _temporary_tables(scanned.text)
    # Rules still see what the parser does not know, as it was written.
    for text, tables in spellings or ([(flat, [])] if certain else []):
        if not tables or not all(name in temporary or re.match(r"#|(pg_)?temp\.", name) for name in tables):
            yield CodeStatement("sql", text.replace(UNKNOWN, "?"), lines, _head(text))


def _head(statement: str) -> str:
    """With its strings emptied, and [] for whatever stands in parentheses."""
    kept, opened = list[str](), list[int]()
    for piece in re.split(r"([()])", re.sub(r"'[^']*'", "''", statement)):
        if piece == "(":
            opened.append(len(kept))
        kept.append(piece)
        if piece == ")" and opened:
            kept[opened.pop() :] = ["[]"]
    return "".join(kept)


@lru_cache(maxsize=4)
def _temporary_tables(text: str) -> set[str]:
    return {"".join(names).lower() for names in re.findall(_TEMPORARY, text)}


@lru_cache(maxsize=256)
def _normalised(source: str) -> list[tuple[str, list[str]]] | None:
    """The statement, or each action of an ALTER, with the tables that it acts on."""
    import logging

    import sqlglot
    from sqlglot import exp

    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    for dialect in ("postgres", "mysql", "tsql", "sqlite", "snowflake"):
        try:
            tree = sqlglot.parse_one(source, read=dialect)
        except RecursionError:
            raise
        except Exception:  # on some malformed SQL, sqlglot raises other errors than its own
            continue
        if isinstance(tree, exp.Command | exp.Alias | exp.Condition) or (tree.key == "update" and not tree.expressions):
            continue
        if (where := tree.args.get("where")) and _always_holds(where.this):
            where.pop()
        targets = [tree.this] if isinstance(tree.this, exp.Table) else tree.find_all(exp.Table)
        tables = [re.sub(r'["`\[\]]', "", table.sql(dialect).split(" ")[0].lower()) for table in targets]
        for name in tree.find_all(exp.Identifier):
            name.set("quoted", False)
        parts = [tree]
        if isinstance(tree, exp.Alter):
            parts = [exp.Alter(**{**tree.args, "actions": [action]}).copy() for action in tree.actions]
        return [(part.sql(dialect, normalize=True, comments=False), tables) for part in parts]
    return None


def _always_holds(condition: "exp.Expr") -> bool:
    from sqlglot import exp
    from sqlglot.optimizer.simplify import always_true, simplify

    condition = condition.unnest()
    if isinstance(condition, exp.And | exp.Or):
        combine = all if isinstance(condition, exp.And) else any
        return combine(map(_always_holds, condition.flatten()))
    if len(written := condition.sql()) > _LONGEST_SIMPLIFIED or UNKNOWN in written:
        return False
    if isinstance(condition, exp.EQ | exp.GTE | exp.LTE) and condition.left == condition.right:
        return True
    if isinstance(condition, exp.Like | exp.ILike) and not condition.args.get("negate"):
        return condition.right.sql() == "'%'"
    return not condition.find(exp.Column) and bool(always_true(simplify(condition.copy())))
