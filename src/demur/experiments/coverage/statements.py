"""The statements of a source file, which are what a test can be said to execute."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from ast_grep_py import SgNode

from demur.scans.syntax import MINIFIED, bound_name, lines_of, parse
from demur.stacks.common.coverage import meter_for
from demur.stacks.common.syntax import grammar_of, syntax_of


class Statement(NamedTuple):
    lines: range
    """Up to the first statement inside it."""
    code: frozenset[int]
    """Those of its lines that hold more than brackets or a comment."""
    scope: tuple[str, ...]
    """The names of the types and functions around it."""
    column: int
    """Where it starts on its first line, in characters. After a `case` label, where the statement behind it does."""


@lru_cache(256)
def statements_of(path: str, text: str) -> list[Statement]:
    """In order. Of several that start on one line, only the outermost."""
    if not (meter := meter_for(path)) or re.search(MINIFIED, text):
        return []
    text = re.sub(meter.ignored, lambda part: "\n" * part[0].count("\n"), text)
    syntax, rows = syntax_of(path).code, ["", *text.split("\n")]
    named = (*syntax.functions, *syntax.types) if syntax else ()
    nodes: dict[int, SgNode] = {}
    columns: dict[int, int] = {}
    scopes: dict[int, tuple[str, ...]] = {}
    for node, is_statement in _walk(parse(text, grammar_of(path)), meter.blocks):
        kind, lines = node.kind(), lines_of(node)
        if kind.endswith("comment"):
            for line, part in zip(lines, node.text().split("\n"), strict=False):
                rows[line] = rows[line].replace(part, "")
        elif is_statement or kind in meter.clauses:
            nodes.setdefault(lines.start, node)
            if kind.endswith(("statement", "declaration")):
                columns.setdefault(lines.start, node.range().start.column)
        if kind in named and (name := bound_name(node)):
            scopes |= dict.fromkeys(lines[1:], (*scopes.get(lines.start, ()), name))
    found = []
    for first, following in pairwise([*sorted(nodes), len(rows)]):
        if not re.match(meter.inert, nodes[first].text()):
            lines = range(first, min(following, lines_of(nodes[first]).stop))
            code = frozenset(line for line in lines if re.search(r"\w", rows[line]))
            column = columns.get(first, nodes[first].range().start.column)
            found.append(Statement(lines, code, scopes.get(first, ()), column))
    return found


def _walk(root: SgNode, blocks: tuple[str, ...]) -> Iterator[tuple[SgNode, bool]]:
    """Each named node before those inside it, and whether it stands directly in a block."""
    waiting = [(root, False)]
    while waiting:
        node, _ = entry = waiting.pop()
        yield entry
        waiting += [(child, node.kind() in blocks) for child in reversed(node.children()) if child.is_named()]
