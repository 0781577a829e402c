"""Run a change's new tests on the old source, where one that tests the change fails."""

from collections.abc import Collection, Iterator, Sequence

from demur.core.objection import Objection, objection
from demur.core.pin import ChangedFile, Edit, Tree
from demur.core.runs import SuiteRun, TestCase
from demur.experiments.checks.suite import ended
from demur.experiments.compare import Suite, compare
from demur.repo.pin import Change
from demur.scans.tests.units import Unit
from demur.stacks import is_oracle

_SHORT_RUN = 60.0  # seconds; a note is not worth a longer wait


def changed_source(change: Change) -> list[ChangedFile]:
    return [file for file in change.files if file.kind == "code" and not is_oracle(file.path)]


def results_of(new: Collection[Unit], suite: SuiteRun) -> list[TestCase]:
    """The rows that passed for these tests in a run."""
    wanted = {(path, test.name) for test in new for path in (test.path, None)}
    return [test for test in suite.tests or () if test.status == "passed" and (test.path, test.name) in wanted]


def try_on_old_source(change: Change, suites: Sequence[Suite], new: Collection[Unit]) -> Iterator[Objection]:
    """At most one run. It says nothing unless every new test was seen to pass there."""
    source = [file.path for file in changed_source(change)]
    # A test inside a source file cannot be parted from the new source.
    if not new or not source or not all(is_oracle(test.path) for test in new):
        return
    suites = [suite for suite in suites if suite.covers(*source)]
    if suite := next((each for each in suites if _has_run_all(each.head, new, alone=len(suites) == 1)), None):
        seconds = min(_SHORT_RUN, suite.tests.runner.policy.tests.timeout)
        tests = suite.tests.only(results_of(new, suite.head)).within(seconds)
        difference = compare(suite.head, _old_source(change), tests, "new tests on the old source")
        if not difference.could_not_run and ended(difference.after) and not difference.lost:
            yield _proves_nothing(new)


def _has_run_all(head: SuiteRun, new: Collection[Unit], alone: bool) -> bool:
    if head.tests is None:
        return alone and head.run.exit_code == 0 and head.run.seconds < _SHORT_RUN
    return {row.name for row in results_of(new, head)} >= {test.name for test in new}


def _old_source(change: Change) -> Tree:
    """The base, with the head's tests and their settings."""
    gone = [Edit(file.old_path, None) for file in change.files if file.old_path and is_oracle(file.old_path)]
    present = [file for file in change.files if file.blob and is_oracle(file.path)]
    read = change.repository.read
    return change.base.edited(*gone, *(Edit(file.path, read(change.head, file.path), file.mode) for file in present))


def _proves_nothing(new: Collection[Unit]) -> Objection:
    first = next(iter(new))
    who = f"the new test {first.name} passes" if len(new) == 1 else f"all {len(new)} new tests pass"
    return objection(
        "test_proves_nothing",
        f"{who} on the old source too",
        "If the change alters behaviour, add a test that fails without it.",
        path=first.path,
        detail="\n".join(f"{test.path}::{test.name}" for test in new),
    )
