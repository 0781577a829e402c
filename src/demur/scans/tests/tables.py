"""The tables whose rows a test goes through, and what a change did to those rows."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec
from ast_grep_py import SgNode

from demur.core.grouping import grouped
from demur.core.record import Record
from demur.scans.syntax import bound_name, lines_of, of_kind, tokens_of
from demur.scans.tests.units import TestFile, Unit
from demur.stacks.common.syntax import syntax_of

_LISTS = ("list", "tuple", "dictionary", "array", "template_string", "composite_literal")
_OTHER_LISTS = ("array_expression", "element_value_array_initializer", "attribute_item")
_WRAPPERS = ("expression_list", "as_expression", "reference_expression")

Cell = tuple[str, ...]
Row = tuple[Cell, ...]


class _Rule(Record, frozen=True):
    """tables.toml explains the fields."""

    kind: str
    function: str = ""
    text: str = ""
    path: tuple[str | int, ...] = ()

    def table_in(self, node: SgNode) -> SgNode | None:
        if self.function and not re.search(self.function, (node.field("function") or node).text()):
            return None
        found = node if re.search(self.text, node.text()) else None
        for step in self.path:
            found = found and _child(found, step)
        return found


_RULES = msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=dict[str, dict[str, list[_Rule]]])


class _Table(NamedTuple):
    text: str
    rows: list[Row]
    use: range
    """The lines of the statement that goes through it."""


class RowChanges:
    """Between two versions of a test."""

    def __init__(self, old: Unit, new: Unit) -> None:
        self._units = old, new
        self._tables = _tables_of(old), _tables_of(new)
        self.before, self.after = ([row for table in tables for row in table.rows] for tables in self._tables)

    @cached_property
    def lost(self) -> dict[Row, list[Row]]:
        """The rows that are gone, each with the new rows that are most like it."""
        before, after = set(self.before), set(self.after)
        alike = grouped((sign, row) for row in dict.fromkeys(self.after) if row not in before for sign in _signs(row))
        gone = (row for row in self.before if row not in after)
        return {row: next(filter(None, map(alike.get, _signs(row))), []) for row in gone}

    @property
    def deleted(self) -> list[Row]:
        """Lost rows with no successor, when the test has fewer rows than it had."""
        has_fewer = self._tables[1] and len(set(self.after)) < len(set(self.before))
        replaced = Counter(tuple(new) for new in self.lost.values())
        return [row for row, new in self.lost.items() if has_fewer and replaced[tuple(new)] > len(new)]

    @property
    def lie_outside(self) -> bool:
        """Whether the old test's own text lacks some of its rows."""
        return any(table.text not in self._units[0].text for table in self._tables[0])

    @property
    def frames(self) -> list[Cell]:
        """The tokens of the old and of the new test, without their tables."""
        frames = []
        for unit, tables in zip(self._units, self._tables, strict=True):
            text = unit.text
            for table in tables:
                text = text.replace(table.text, "")
            frames.append(tokens_of(text, unit.file.language))
        return frames

    @cached_property
    def lines(self) -> set[str]:
        """Those of the tables on either side, stripped."""
        return {line.strip() for tables in self._tables for table in tables for line in table.text.splitlines()}


def has_open_table(file: TestFile) -> bool:
    """Whether it makes tests from rows that it does not spell out."""
    return not all(_is_spelled_out(value) for _, value in _values(file, "tests"))


def _is_spelled_out(value: SgNode) -> bool:
    return value.kind() in _LISTS and not any(re.search("splat|spread", row.kind()) for row in value.children())


def _values(file: TestFile, *kinds: str) -> Iterator[tuple[SgNode, SgNode]]:
    """Each place where a table is used, with the value that it has there."""
    rules = grouped((rule.kind, rule) for kind in kinds for rule in _RULES[kind].get(syntax_of(file.path).name, ()))
    found = (rule.table_in(node) for node in of_kind(file.root, tuple(rules)) for rule in rules[node.kind()])
    sites = {site.range().start.index: site for site in found if site}
    bindings = grouped((bound_name(each), each) for each in of_kind(file.root, file.language.bindings) if sites)
    grown = set(re.findall(r"\b(\w+)(?=\.(?:append|extend|push)| \+=)", file.text))
    grown |= set(re.findall(r"append\((\w+)", file.text))
    for _, site in sorted(sites.items()):
        named = bindings.get(site.text(), []) if site.kind() == "identifier" and site.text() not in grown else []
        # Many tests of a file may each bind the same name, just before they use it.
        nearest = [each for each in named if each.range().start.index < site.range().start.index][-1:] or named
        values = [value for each in nearest if (value := each.field("value") or each.field("right"))]
        yield from ((site, _unwrapped(value)) for value in values or [site])


def _child(node: SgNode, step: str | int) -> SgNode | None:
    if isinstance(step, int):
        return next(iter(_members(node)[step:]), None)
    if step.isidentifier():
        return node.field(step)
    return next((child for child in _members(node) if re.match(step, child.text())), None)


def _unwrapped(value: SgNode) -> SgNode:
    return _unwrapped(value.named_children()[0]) if value.kind() in _WRAPPERS else value


@lru_cache(maxsize=8)
def _tables_by_line(file: TestFile) -> dict[int, list[_Table]]:
    rows: dict[str, list[Row]] = {}
    tables = []
    for site, value in _values(file, "tests", "assertions"):
        if value.kind() in (*_LISTS, *_OTHER_LISTS):
            if (text := value.text()) not in rows:
                rows[text] = [tuple(tokens_of(cell, file.language) for cell in cells) for cells in _texts(value)]
            use = next((each for each in site.ancestors() if re.search("statement|decorated", each.kind())), site)
            tables.append(_Table(text, rows[text], lines_of(use)))
    return grouped((line, table) for table in tables for line in table.use)


def _tables_of(unit: Unit) -> list[_Table]:
    """Those in it or in its marks, and those of a loop or a group around it."""
    first, by_line = unit.line - unit.marks.count("\n"), _tables_by_line(unit.file)
    lines = range(first, first + unit.text.count("\n") + 1)
    return list({table.text: table for line in lines for table in by_line.get(line, ())}.values())


def _texts(table: SgNode) -> list[list[str]]:
    """The text of each row's cells."""
    if table.kind() == "template_string":
        return [line.split("|") for line in table.text().strip("`").strip().splitlines()[1:]]
    if table.kind() == "attribute_item":
        return [table.text().split(",")]
    return list(map(_cells, _members(table.field("body") or table)))


def _cells(row: SgNode) -> list[str]:
    if "string" in row.kind():  # as in JUnit's `@CsvSource`
        return row.text().split(",")
    members = _members(row.field("arguments") or row)
    return _cells(members[0]) if len(members) == 1 else [cell.text() for cell in members or [row]]


def _members(node: SgNode) -> list[SgNode]:
    return [child for child in node.named_children() if "comment" not in child.kind()]


def _signs(row: Row) -> Iterator[tuple[int, Row]]:
    """What an edited row may have in common with its former self, the surest first: all cells but one, or an end."""
    if len(row) > 1:
        yield from ((at, row[:at] + row[at + 1 :]) for at in reversed(range(len(row))[-20:]))
        yield from ((-1, row[:1]), (-2, row[-1:]))
