"""Build the objection to a weakened or removed test, with its old and its new text."""

import textwrap
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from demur.core.objection import Objection, objection
from demur.core.pin import Edit
from demur.core.record import digest
from demur.core.runs import TestCase
from demur.repo.pin import Change
from demur.scans.tests.comparison import Comparison, Pair
from demur.scans.tests.tables import RowChanges
from demur.scans.tests.units import Unit
from demur.stacks.common.locator import function_of

_ACTIONS = {
    "test_tampering": "Restore the test, and fix the code so that it passes.",
    "test_changed": "Restore the test, or have a person confirm it with `demur decide`.",
    "test_rewritten": "Check that you meant it.",
}
_MOST_OF_A_DIFF, _MOST_OF_A_TEST = 6000, 200_000


def from_syntax(change: Change, comparison: Comparison) -> Iterator[Objection]:
    """For the old tests that no replay has judged."""
    for path in comparison.inventory.unparsed:
        message = "does not parse, so it was analysed only in part"
        yield objection("not_analysed", message, "Mend its syntax.", path=path, subject="syntax")
    thinned = _with_deleted_rows(comparison)
    for pair in (thinned | comparison.pairs).values():
        if pair.old in comparison.judged or (comparison.judged and not pair.old.is_test):
            continue
        what = pair.switched_off or (pair.weakened if pair.new else "is removed")
        if what and pair.subject_gone and not pair.switched_off:
            yield about(change, "test_rewritten", f"{what} along with its subject", pair, is_removed=not pair.new)
        elif what:
            yield about(change, "test_changed", what, pair, is_removed=not pair.new)
        elif pair.old in thinned:
            yield about(change, "test_changed", "lost a row of its table", pair)
        elif pair.has_new_values:
            yield about(change, "test_rewritten", "expects new values", pair)


def _with_deleted_rows(comparison: Comparison) -> dict[Unit, Pair]:
    """The tests that lost a row, unless it moved to another test or its subject is gone."""
    inventory = comparison.inventory
    tests = (unit for file in inventory.old.values() for unit in file.units.values() if unit.is_test)
    pairs = (comparison.pairs.get(old) or Pair(old, inventory.kept(old)) for old in tests)
    return {
        pair.old: pair
        for pair in pairs
        if pair.new
        and any(comparison.is_missed(sum(row, ()), pair.new) for row in RowChanges(pair.old, pair.new).deleted)
    }


def about(
    change: Change,
    code: str,
    what: str,
    pair: Pair | None,
    cases: Sequence[TestCase] = (),
    edits: Sequence[Edit] = (),
    is_removed: bool = False,
    failing_rows: Sequence[bool] = (),
) -> Objection:
    """`what` follows the test's name in the message. `edits` are shown as the cause if the test's text is unchanged.

    `failing_rows` says of each row of the original, in order, whether it fails on the new source.
    """
    name = pair.old.title if pair else function_of(cases[0]).removeprefix(f"{cases[0].path}::")
    before, after = (_source(pair.old), _source(pair.new)) if pair else ("", "")
    unit = (pair.new or pair.old) if pair else None
    failure = next((f"The original, on the new source:\n{case.message}" for case in cases if case.message), "")
    causes = [edit.path for edit in edits if edit.path in change.diffs] if before == after else []
    diffs = "\n".join(f"{path}\n{change.diffs[path]}" for path in dict.fromkeys(causes))
    # A ruling covers this version of the test. Where the cause lies elsewhere, it covers this version of that.
    changed_lines = [line for line in diffs.splitlines() if line.startswith(("+", "-"))]
    content = digest(pair and (pair.old.tokens, pair.new and pair.new.tokens), changed_lines)
    rows = RowChanges(pair.old, pair.new) if pair and pair.new else None
    if rows and rows.lost and rows.lie_outside and not changed_lines:
        content = digest(content, list(rows.lost.items()))
    snapshot = any("snap" in path or "golden" in path for path in causes)
    raised = objection(
        code,
        f"{name} {what}" + (f" (changed: {', '.join(list(dict.fromkeys(causes))[:2])})" if causes else ""),
        _ACTIONS[code],
        path=unit.path if unit else cases[0].path,
        line=unit.line if pair and pair.new and unit else None,
        subject=f"{name} {content}",
        detail="\n\n".join(filter(None, (failure, diffs[:_MOST_OF_A_DIFF]))),
        waivable="test-delete" if is_removed else "snapshot" if snapshot else None,
    )
    parts = _parts(rows, changed_lines, failing_rows) if rows and rows.before else ()
    return replace(
        raised, before=before, after=after, parts=tuple(digest(code, raised.path, name, part)[:16] for part in parts)
    )


def _parts(rows: RowChanges, changed_lines: list[str], failing: Sequence[bool]) -> Iterator[object]:
    """Each row that changed, and the rest of the test. A row whose original still passes hides nothing."""
    yield rows.frames, [line for line in changed_lines if line[1:].strip() not in rows.lines]
    failed = [row for row, fails in zip(rows.before, failing, strict=False) if fails]
    is_known = failed and len(failing) == len(rows.before) and all(row in rows.lost for row in failed)
    yield from ((row, rows.lost[row]) for row in (failed if is_known else rows.lost))


def _source(unit: Unit | None) -> str:
    if not unit:
        return ""
    indent = " " * unit.column
    return textwrap.dedent(textwrap.indent(unit.marks, indent) + indent + unit.text.removeprefix(unit.marks))[
        :_MOST_OF_A_TEST
    ]
