"""Tell a table that is dropped from one that is rebuilt, which is how SQLite alters a table."""

import re
from collections.abc import Iterable
from typing import Literal

_END = r"\s*(?:[;')]|$)"
_COPY = (
    r"(?m)\b(?:insert into (\w+) ?(?:\([^()]*\))?|create table (\w+) as) ?select (?!distinct)([^;]{1,5000}?) from (\w+)"
)
_STEP = r"""(?x) \bcreate\ table\ (?:if\ not\ exists\ )?(?P<made>\w+)\ ?\((?P<columns>[^;]*)\)
    | \balter\ table\ (?P<table>\w+)\ (?: rename\ to\ (?P<name>\w+) | add\ (?:column\ )?(?P<added>\w+)
        | drop\ (?:column\ )?(?P<dropped>\w+) | rename\ (?:column\ )?(?P<old>\w+)\ to\ (?P<new>\w+) )"""
_CONSTRAINTS = {"constraint", "primary", "foreign", "unique", "check"}


def copied(table: str, before: str, after: str, earlier: Iterable[str]) -> Literal["whole", "every row"] | None:
    """How much of a dropped table lives on in the one that takes its place.

    `before` and `after` are the text around the DROP. `earlier` are the schema's files, the latest first.
    """
    before, after = _plain(before), _plain(after)
    for copy in (each for each in re.finditer(_COPY + _END, before) if each[4] == table):
        target, rename = copy[1] or copy[2], r"\balter table {} rename to {}\b"
        is_replaced = re.search(rename.format(target, table), after) or re.search(rename.format(target, table), before)
        if not is_replaced or re.search(rf"\b(delete from|drop table) {target}\b", before[copy.end() :]):
            continue
        if re.search(r"(^|,) ?\* ?($|,)", copy[3]):
            return "whole"
        columns = _columns(";".join(map(_plain, reversed(list(earlier))))).get(table)
        if columns is None:
            return "every row"
        return "whole" if columns <= set(re.findall(r"\w+", copy[3])) else None
    return None


def _plain(sql: str) -> str:
    """In lower case and on one line, without comments or quoted names. The end of a string ends a statement."""
    sql = re.sub(r"--.*|/\*[\s\S]*?(?:\*/|\Z)", "", sql.lower())
    return " ".join(re.sub(r'["`\[\]]', "", re.sub(r'(?<=\w)["`]+\)(?=;?\s*\n)(?!\s*select)', ");", sql)).split())


def _columns(schema: str) -> dict[str, set[str]]:
    """Those of each table, once all the statements have run."""
    tables: dict[str, set[str]] = {}
    for step in re.finditer(_STEP, schema):
        if step["made"]:
            declared = re.sub(r"\([^()]*\)|'[^']*'", "", step["columns"])
            tables[step["made"]] = set(re.findall(r"(?:^|,) ?(\w+)", declared)) - _CONSTRAINTS
        elif (columns := tables.pop(step["table"], None)) is not None:
            gained = set(filter(None, step.group("added", "new"))) - _CONSTRAINTS
            tables[step["name"] or step["table"]] = columns - set(step.group("dropped", "old")) | gained
    return tables
