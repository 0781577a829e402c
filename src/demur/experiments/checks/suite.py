"""Run one check on one tree, and read its results."""

import re
from collections.abc import Collection, Iterator

from msgspec.structs import replace

from demur.core.pin import Tree
from demur.core.policy import Check
from demur.core.runs import JUNIT, Run, RunJob, SuiteRun, TestCase
from demur.experiments.checks.causes import cut_short
from demur.experiments.checks.steps import after_earlier_steps
from demur.sandbox.bench import Bench
from demur.stacks import all_stacks, any_of
from demur.stacks.common.locator import Locator, unique
from demur.stacks.common.planning import plan_for
from demur.stacks.common.runner import Reader, printing_to_report

FAILING = ("failed", "error", "unloadable")
_MAX_MESSAGE = 4000
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_SET_UP = any_of([r"(?i:connection ?refused)|ECONNREFUSED", *(stack.signs.in_set_up for stack in all_stacks())], re.M)


def failures(suite: SuiteRun) -> dict[str, TestCase]:
    return {test.id: test for test in suite.tests or () if test.status in FAILING}


def passes(suite: SuiteRun) -> set[str]:
    return {test.id for test in suite.tests or () if test.status == "passed"}


def ended(suite: SuiteRun) -> bool:
    """Whether the command ran to an end of its own."""
    return suite.run.exit_code is not None and not suite.run.problem


def is_sound(suite: SuiteRun) -> bool:
    """Whether it exited well, or badly for no other reason than its failing tests."""
    return ended(suite) and suite.tests != () and (suite.run.exit_code == 0 or bool(failures(suite)))


def run_check(
    bench: Bench,
    check: Check,
    tree: Tree,
    *,
    only: Collection[TestCase] = (),
    attempt: int = 1,
    untrusted: bool = False,
    timeout: float | None = None,
    label: str = "",
) -> SuiteRun:
    """`only` narrows the run where the runner allows it, so the result may hold further tests.

    Its `tests` are empty when a report was due and is missing or unreadable, and None when none was due.
    """
    locator = Locator(bench.change.repository, tree, check.cwd)
    plan = plan_for(check.command, locator, only)
    seconds = timeout or bench.policy.tests.timeout
    job = RunJob(
        tree, after_earlier_steps(check, plan.command), seconds, check.cwd, plan.env, plan.collect, untrusted, attempt
    )
    read: dict[int, tuple[TestCase, ...] | None] = {}

    def tests_of(run: Run) -> tuple[TestCase, ...] | None:
        key = hash(tuple(run.reports.items()))
        if key not in read:
            tests = _results(plan.read, run, locator) if plan.read else None
            read[key] = None if plan.is_optional and not tests else tests
        return read[key]

    def keep(run: Run) -> bool:
        tests = tests_of(run)
        if tests is None:
            return run.exit_code == 0
        statuses = {test.status for test in tests}
        # A failure of set-up is often the machine's, and may be mended by the next run.
        return bool(statuses & {"passed", "failed"}) and "error" not in statuses and not cut_short(run, tests)

    side = " on the base" if tree == bench.change.base else " with edits" if tree.edits else ""
    run = bench.runner.run(job, label or f"{check.name}{side}{', again' * (attempt > 1)}", keep)
    return SuiteRun(check.name, check.command, replace(run, reports={}), tests_of(run))


def whole_output(bench: Bench, check: Check, tree: Tree, suite: SuiteRun) -> str:
    """All that a command without a report prints. It runs again if a part of that was left out."""
    if not re.search(r"(?m)^\[[\d,]+ characters left out\]$", suite.run.output):
        return suite.run.output
    command = after_earlier_steps(check, printing_to_report(check.command))
    run = bench.runner.run(RunJob(tree, command, bench.policy.tests.timeout, check.cwd), f"{check.name}, in full")
    return _COLOUR.sub("", run.reports.get(JUNIT, suite.run.output))


def _results(read: Reader, run: Run, locator: Locator) -> tuple[TestCase, ...]:
    # A report that was committed is the author's account, and not this run's.
    texts = [
        text for name, text in sorted(run.reports.items()) if not locator.paths.keys() & {name, locator.under_cwd(name)}
    ]
    try:
        cases = [_tidy(case) for text in texts for case in read(text, locator)]
    except (ValueError, RecursionError):
        return ()
    # Only the exit code tells a retry from a second test of the same name.
    return unique(_without_retries(cases) if run.exit_code == 0 else cases)


def _without_retries(cases: list[TestCase]) -> Iterator[TestCase]:
    """Tries that failed before the same test passed become that one pass."""
    last, tries = {case.id: case for case in cases}, {}
    for case in cases:
        if case.status in FAILING and last[case.id].status == "passed":
            tries[case.id] = case.message
        else:
            yield replace(case, retried=True, message=tries.pop(case.id)) if case.id in tries else case


def _tidy(case: TestCase) -> TestCase:
    message = _COLOUR.sub("", case.message).strip()
    status = "error" if case.status == "failed" and _SET_UP.search(message) else case.status
    if len(message) > _MAX_MESSAGE:
        message = f"{message[: _MAX_MESSAGE // 2]}\n[...]\n{message[-_MAX_MESSAGE // 2 :]}"
    return replace(case, status=status, message=message)
