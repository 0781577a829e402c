"""Has the change weakened its oracle: the tests, their data, and the settings that run them?

The replay finds out, by running the base's oracle on the new source. Syntax trees sharpen its answer, and stand in for
it where nothing ran. Most changes leave the oracle alone, so each part is imported only once it is needed.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from demur.core.objection import Objection
from demur.repo.pin import Change
from demur.stacks import kind_of, stack_of

if TYPE_CHECKING:
    from demur.experiments.compare import Suite


def guard_oracle(change: Change, suites: Sequence["Suite"] = ()) -> Iterator[Objection]:
    """With no suites, as under `--no-run`, only syntax is compared."""
    edits = []
    if suites:
        from demur.experiments.replay.restore import restoring

        edits = restoring(change, [suite.tests.check for suite in suites])
    if not edits and not any(_may_hold_tests(path) for file in change.files for path in (file.path, file.old_path)):
        return
    from demur.scans.tests.comparison import Comparison
    from demur.scans.tests.objections import from_syntax

    comparison = Comparison(change)
    if edits:
        from demur.experiments.replay.replay import replay

        for suite in suites:
            yield from replay(change, suite, comparison, edits)
    yield from from_syntax(change, comparison)


def _may_hold_tests(path: str | None) -> bool:
    return bool(path and (kind_of(path) == "test" or ((stack := stack_of(path)) and stack.files.inline_tests)))
