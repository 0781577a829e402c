"""Has the change weakened its oracle: the tests, their data, and the settings that run them?

The replay finds out, by running the base's oracle on the new source. Syntax trees sharpen its answer, and stand in for
it where nothing ran. The ledger finds tests that stopped running for any other reason.

Most changes leave the oracle alone, so each part is imported only once it is needed.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from demur.core.objection import Objection
from demur.core.pin import Edit
from demur.repo.pin import Change
from demur.stacks import is_oracle, kind_of, stack_of

if TYPE_CHECKING:
    from demur.experiments.compare import Suite


def guard_oracle(change: Change, suites: Sequence["Suite"] = (), has_failed: bool = False) -> Iterator[Objection]:
    """With no suites, as under `--no-run`, only syntax is compared. `has_failed` is that of the checks' evidence."""
    named, observed = _restoring(change, suites) if suites else ([], [])
    comparison, replayed = None, set[str]()
    paths = (path for file in change.files for path in (file.path, file.old_path))
    if named or observed or any(map(_may_hold_tests, paths)):
        from demur.scans.tests.comparison import Comparison
        from demur.scans.tests.objections import from_syntax

        comparison = Comparison(change)
        if named or observed:
            from demur.experiments.replay.replay import Replay

            for suite in suites:
                yield from Replay(change, suite, comparison, replayed).objections(named, observed)
        yield from from_syntax(change, comparison)
    if suites:
        from demur.experiments.replay.ledger import check_ledger

        yield from check_ledger(change, suites, replayed, comparison, has_failed)


def _restoring(change: Change, suites: Sequence["Suite"]) -> tuple[list[Edit], list[Edit]]:
    """The edits that undo the oracle which is known by its name or syntax, and that which is found by observation."""
    from demur.experiments.replay.observed import only_tests_use
    from demur.experiments.replay.restore import restoring, reverting

    named, runs = restoring(change, [suite.tests.check for suite in suites]), [suite.head for suite in suites]
    others = (file for file in change.files if not is_oracle(file.old_path or file.path))
    return named, [edit for file in others if only_tests_use(change, file, runs) for edit in reverting(change, file)]


def _may_hold_tests(path: str | None) -> bool:
    return bool(path and (kind_of(path) == "test" or ((stack := stack_of(path)) and stack.files.inline_tests)))
