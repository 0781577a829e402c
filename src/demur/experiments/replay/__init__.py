"""Has the change weakened its oracle: the tests, their data, and the settings that run them?

The replay finds out, by running the base's oracle on the new source. Syntax trees sharpen its answer, and stand in for
it where nothing ran. Most changes leave the oracle alone, so each part is imported only once it is needed.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from demur.core.objection import Objection, objection
from demur.repo.pin import Change
from demur.stacks import kind_of, stack_of

if TYPE_CHECKING:
    from demur.experiments.compare import Suite
    from demur.scans.tests.comparison import Pair


def guard_oracle(change: Change, suites: Sequence["Suite"] = ()) -> Iterator[Objection]:
    """With no suites, as under `--no-run`, only syntax is compared."""
    edits = []
    if suites:
        from demur.experiments.replay.restore import restoring

        edits = restoring(change, [suite.tests.check for suite in suites])
    if not edits and not any(_may_hold_tests(path) for file in change.files for path in (file.path, file.old_path)):
        return
    from demur.scans.tests.comparison import Comparison
    from demur.scans.tests.inventory import Unit
    from demur.scans.tests.objections import about

    comparison, judged = Comparison(change), set[Unit]()
    if edits:
        from demur.experiments.replay.replay import replay

        for suite in suites:
            yield from replay(change, suite, comparison, edits, judged)
    for path in comparison.inventory.unparsed:
        message = "does not parse, so it was analysed only in part"
        yield objection("not_analysed", message, "Mend its syntax.", path=path, subject="syntax")
    for pair in comparison.pairs.values():
        if pair.old not in judged and (pair.old.is_test or not judged) and (found := _from_syntax(pair)):
            yield about(change, *found, pair, is_removed=not pair.new)


def _may_hold_tests(path: str | None) -> bool:
    return bool(path and (kind_of(path) == "test" or ((stack := stack_of(path)) and stack.files.inline_tests)))


def _from_syntax(pair: "Pair") -> tuple[str, str] | None:
    if pair.switched_off:
        return "test_changed", pair.switched_off
    if what := pair.weakened if pair.new else "is removed":
        return ("test_rewritten", f"{what} along with its subject") if pair.subject_gone else ("test_changed", what)
    return ("test_rewritten", "expects new values") if pair.has_new_values else None
