"""The statements of edited functions that a compared call should run."""

from collections.abc import Iterator

from ast_grep_py import SgNode

from demur.core.pin import ChangedFile
from demur.core.record import Record
from demur.experiments.behaviour.definitions import Definition
from demur.experiments.coverage.statements import Statement, statements_of
from demur.repo.diff import diff_lines
from demur.repo.pin import Change
from demur.scans.syntax import lines_of


class Watched(Record, frozen=True):
    """A statement of an edited function. A driver says whether a compared call ran it."""

    path: str
    function: str
    lines: tuple[int, int]
    column: int
    changed: bool
    is_old: bool
    """It is the base's. Of those, only the changed ones are watched."""
    is_bare: bool
    """It is the body of a branch or a loop, with no block around it."""


def watched_in(change: Change, file: ChangedFile, functions: list[Definition], is_old: bool) -> Iterator[Watched]:
    """A statement that starts on a function's first line is left out, since it may be the definition itself."""
    path, blob, sign = (file.old_path or file.path, file.old_blob, "-") if is_old else (file.path, file.blob, "+")
    own = (each for each in functions if (each.old_path if is_old else each.path) == path)
    nodes = [(each.name, node) for each in own for node in (each.old if is_old else each.new)]
    bodies = {line: name for name, node in nodes for line in lines_of(node)[1:]}
    hunks = diff_lines(change.diffs.get(file.path, ""))
    edited = {line.old if is_old else line.new for line in hunks if line.sign == sign}
    found = [(each, False) for each in statements_of(path, change.text(blob))] if bodies else []
    found += ((each, True) for _, node in nodes for each in _bare_statements(node))
    for each, is_bare in sorted(found, key=lambda pair: (pair[0].lines.start, pair[0].column)):
        is_changed = not each.code.isdisjoint(edited)
        if (name := bodies.get(each.lines.start)) and (is_changed or not is_old):
            yield Watched(path, name, (each.lines[0], each.lines[-1]), each.column, is_changed, is_old, is_bare)


def _bare_statements(function: SgNode) -> Iterator[Statement]:
    """As in `if (rare) return 0`, where it says little that the line ran."""
    for node in function.find_all(regex=r"^(if|else|for|while)\b"):
        body = node.field("consequence") or (node.named_children() or [node])[-1]
        is_a_branch = node.kind().endswith(("statement", "clause")) and body.kind().endswith("_statement")
        if is_a_branch and not body.field("consequence") and not body.field("body"):
            yield Statement(lines_of(body), frozenset(lines_of(body)), (), body.range().start.column)
