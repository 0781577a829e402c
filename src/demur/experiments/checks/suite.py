"""Read the report of one check's run, and answer simple questions about its result."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from demur.core.runs import SuiteRun, TestCase
from demur.experiments.checks.causes import cut_short
from demur.stacks import all_stacks, any_of
from demur.stacks.common.locator import Locator, unique
from demur.stacks.common.runner import RunPlan

FAILING = ("failed", "error", "unloadable")
_MAX_MESSAGE = 4000
COLOUR = re.compile(r"\x1b\[[\d;]*m")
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


def is_reusable(suite: SuiteRun) -> bool:
    """Whether the result may be cached. A failure of set-up is often the machine's, and may be gone by the next run."""
    if suite.tests is None:
        return suite.run.exit_code == 0
    statuses = {test.status for test in suite.tests}
    return bool(statuses & {"passed", "failed"}) and "error" not in statuses and not cut_short(suite.run, suite.tests)


def read_tests(
    plan: RunPlan, reports: dict[str, str], exit_code: int | None, locator: Locator
) -> tuple[TestCase, ...] | None:
    """Empty when a report was due and is missing or unreadable, and None when none was due."""
    if not plan.read:
        return None
    # A report that was committed is the author's account, and not this run's.
    own = (text for name, text in sorted(reports.items()) if not locator.paths.keys() & {name, locator.under_cwd(name)})
    try:
        cases = [_tidy(case) for text in own for case in plan.read(text, locator)]
    except (ValueError, RecursionError):
        cases = []
    if plan.is_optional and not cases:
        return None
    # Only the exit code tells a retry from a second test of the same name.
    return unique(_without_retries(cases) if exit_code == 0 else cases)


def _without_retries(cases: list[TestCase]) -> Iterator[TestCase]:
    """Tries that failed before the same test passed become that one pass."""
    last, tries = {case.id: case for case in cases}, {}
    for case in cases:
        if case.status in FAILING and last[case.id].status == "passed":
            tries[case.id] = case.message
        else:
            yield replace(case, retried=True, message=tries.pop(case.id)) if case.id in tries else case


def _tidy(case: TestCase) -> TestCase:
    message = COLOUR.sub("", case.message).strip()
    status = "error" if case.status == "failed" and _SET_UP.search(message) else case.status
    if len(message) > _MAX_MESSAGE:
        # Between lines, or a path of another length would leave a piece of a line that the base's failure lacks.
        start, end = message[: _MAX_MESSAGE // 2], message[-_MAX_MESSAGE // 2 :]
        message = "\n".join([start.rpartition("\n")[0] or start, "[...]", end.partition("\n")[2] or end])
    return replace(case, status=status, message=message)
