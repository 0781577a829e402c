"""Run the base's oracle on the new source."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from demur.core.pin import Edit
from demur.core.policy import Check
from demur.core.runs import SuiteRun, TestCase
from demur.experiments.checks.suite import ended, failures, passes, run_check
from demur.experiments.replay.restore import following
from demur.repo.diff import added_lines
from demur.sandbox.bench import Bench
from demur.scans.tests.comparison import Comparison

_TEST_FILE = re.compile(r"((^|/)test_[^/]*|_test)\.py$|\.(test|spec)\.[cm]?[jt]sx?$")
# Signs that a line of one Python test file can reach the tests in others.
_REACHES_OUT = re.compile(
    r"""^\s*(?!self\.)[\w.]+(\.\w+|\[.*\])\ *=[^=] | ^[\w.]+\( | \.start\(\)
    | \b(setattr|exec|atexit|pytest_\w+|autouse|__dict__|modules)\b""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Replay:
    run: SuiteRun
    hidden: set[str]
    """The ids that fail here, twice, and not in the head's own run."""
    followed: int = 0
    """How many old tests pass only once they follow a renamed or moved symbol."""


def replay(bench: Bench, check: Check, head: SuiteRun, comparison: Comparison, edits: Sequence[Edit]) -> Replay | None:
    """None when the change only adds tests that cannot touch the old ones."""
    only = _concerned(bench, comparison, edits)
    if only == []:
        return None

    def run_with(edits: Sequence[Edit], tests: Sequence[TestCase], attempt: int = 1) -> SuiteRun:
        return run_check(bench, check, bench.change.head.edited(*edits), only=tests, attempt=attempt)

    def hidden_in(run: SuiteRun) -> list[TestCase]:
        return [test for name, test in failures(run).items() if name not in failures(head)]

    run, followed = run_with(edits, only or ()), 0
    # A selection can hold no test, or undo the project's own, as with `-k`.
    if only and ((ended(run) and run.tests == ()) or _seems_deselected(run, head, comparison)):
        run, only = run_with(edits, ()), None
    if run.run.problem:
        raise RuntimeError(f"the replay could not run: {run.run.problem}")
    if (hidden_in(run) or (run.run.exit_code and not run.tests)) and (new := following(bench.change, edits)) != edits:
        second = run_with(new, only or ())
        if ended(second) and (len(passes(second) - passes(run)) or second.run.exit_code == 0):
            run, edits, followed = second, new, len(passes(second) - passes(run))
    again = [test for test in hidden_in(run) if test.status != "unloadable"]
    flaky = passes(run_with(edits, again, attempt=2)) if again else set()
    return Replay(run, {test.id for test in hidden_in(run)} - flaky, followed)


def _seems_deselected(run: SuiteRun, head: SuiteRun, comparison: Comparison) -> bool:
    ran, files = {(test.path, test.name) for test in head.tests or ()}, comparison.inventory.new
    absent = {(test.path, test.name) for test in run.tests or ()} - ran
    return any(
        path not in comparison.inventory.old or (path in files and files[path].named(name)) for path, name in absent
    )


def _concerned(bench: Bench, comparison: Comparison, edits: Sequence[Edit]) -> list[TestCase] | None:
    """The old test files to run; None when the change to the oracle can reach further than its own files."""
    paths = {edit.path for edit in edits}
    if not all(map(_TEST_FILE.search, paths)):
        return None
    # JavaScript runners isolate each file. pytest runs them all in one process.
    python = [path for path in paths if path.endswith(".py")]
    added = (line for path in python for line in added_lines(bench.change.diffs.get(path, "")).values())
    if python and (comparison.edited_helpers or any(map(_REACHES_OUT.search, added))):
        return None
    return [TestCase(path, path, "passed", path) for path in comparison.inventory.old if path in paths]
