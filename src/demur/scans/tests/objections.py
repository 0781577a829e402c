"""Build the objection to a weakened or removed test, with its old and its new text."""

import textwrap
from collections.abc import Sequence

from msgspec.structs import replace

from demur.core.objection import Objection, objection
from demur.core.pin import Edit
from demur.core.record import digest
from demur.core.runs import TestCase
from demur.repo.pin import Change
from demur.scans.tests.comparison import Pair
from demur.scans.tests.inventory import Unit
from demur.stacks.common.locator import function_of

_ACTIONS = {
    "test_tampering": "Restore the test, and fix the code so that it passes.",
    "test_changed": "If that is meant, a person confirms it with `demur decide`; if not, restore the test.",
    "test_rewritten": "Check that you meant it.",
}
_MOST_SHOWN = 6000


def about(
    change: Change,
    code: str,
    what: str,
    pair: Pair | None,
    cases: Sequence[TestCase] = (),
    edits: Sequence[Edit] = (),
    is_removed: bool = False,
) -> Objection:
    """`what` follows the test's name in the message. `edits` are shown as the cause if the test's text is unchanged."""
    name = pair.old.title if pair else function_of(cases[0]).removeprefix(f"{cases[0].path}::")
    before, after = (_source(pair.old), _source(pair.new)) if pair else ("", "")
    unit = (pair.new or pair.old) if pair else None
    failure = next((f"The original, on the new source:\n{case.message}" for case in cases if case.message), "")
    causes = [edit.path for edit in edits if edit.path in change.diffs] if before == after else []
    diffs = "\n".join(f"{path}\n{change.diffs[path]}" for path in dict.fromkeys(causes))
    # A ruling covers this version of the test. Where the cause lies elsewhere, it covers this version of that.
    changed_lines = [line for line in diffs.splitlines() if line.startswith(("+", "-"))]
    content = digest(pair and (pair.old.tokens, pair.new and pair.new.tokens), changed_lines)
    snapshot = any("snap" in path or "golden" in path for path in causes)
    raised = objection(
        code,
        f"{name} {what}" + (f" (changed: {', '.join(list(dict.fromkeys(causes))[:2])})" if causes else ""),
        _ACTIONS[code],
        path=unit.path if unit else cases[0].path,
        line=unit.line if pair and pair.new and unit else None,
        subject=f"{name} {content}",
        detail="\n\n".join(filter(None, (failure, diffs[:_MOST_SHOWN]))),
        waivable="test-delete" if is_removed else "snapshot" if snapshot else None,
    )
    return replace(raised, before=before, after=after)


def _source(unit: Unit | None) -> str:
    if not unit:
        return ""
    indent = " " * unit.node.range().start.column
    return textwrap.dedent(textwrap.indent(unit.marks, indent) + indent + unit.node.text())[:_MOST_SHOWN]
