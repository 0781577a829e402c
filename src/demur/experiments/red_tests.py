"""Try tests that are written before the code: they must fail now, and no wrong implementation may pass them."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from demur.core.pin import Tree
from demur.experiments.checks.suite import ended, is_sound, passes
from demur.experiments.compare import CouldNotRun, Tests, compare
from demur.repo.pin import Change

_NOT_LOADED = re.compile(r"\b(ImportError|ModuleNotFoundError|SyntaxError|ERR_MODULE_NOT_FOUND)\b")


class NotRed(Exception):
    """The new tests do not fail as they should."""

    def __init__(self, cause: str, detail: str = "") -> None:
        self.cause, self.detail = cause, detail


def red_tests(change: Change, suites: Iterable[Tests]) -> dict[str, str]:
    """The tests that fail now and did not on the base, with their messages. Raises NotRed or CouldNotRun."""
    red: dict[str, str] = {}
    changed = {file.path for file in change.files}
    for tests in suites:
        difference = compare(change.base, change.head, tests)
        now = difference.after
        if difference.could_not_run:
            raise CouldNotRun(now.check, now.run if now.run.problem else difference.before.run)
        new = difference.newly_failing if now.tests else []
        broken = [test for test in new if test.status != "failed" or _NOT_LOADED.search(test.message)]
        if broken or not ended(now) or now.tests == ():
            raise NotRed("the tests do not load or start", broken[0].message if broken else now.run.output[-2000:])
        if new and all(test.path and test.path not in changed for test in new):
            raise NotRed(f"no new test fails, and the test phase broke {new[0].id}")
        red |= {test.id: test.message[:600] for test in new}
        if now.tests is None and now.run.exit_code:  # with no report, the whole check stands for its tests
            red[now.check] = now.run.output[-600:]
    if not red:
        raise NotRed("the new tests pass already, so they say nothing about the change")
    return red


def turns_green(change: Change, suites: Iterable[Tests], red: Collection[str], variant: Tree, label: str) -> bool:
    """Whether a reviewer's variant passes the red tests and breaks no other. Raises CouldNotRun."""
    green: set[str] = set()
    for tests in suites:
        difference = compare(change.base, variant, replace(tests, untrusted=True), label)
        if difference.newly_failing or not is_sound(difference.after):
            return False
        green |= passes(difference.after) | {tests.check.name}
    return green.issuperset(red)
