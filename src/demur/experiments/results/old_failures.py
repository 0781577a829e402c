"""Tell the failures that the change caused from those that are old or blind, by running them on the base."""

from collections.abc import Callable, Collection

from demur.core.rules.paths import is_within
from demur.core.runs import SuiteRun, TestCase
from demur.experiments.checks.suite import ended, passes
from demur.experiments.results.blind import never_asserted
from demur.experiments.results.sameness import Sides

OnBase = Callable[[Collection[TestCase], int], SuiteRun]
"""Runs these tests on the base, or all for none, as the attempt with this number."""


def base_run_for(tests: list[TestCase], sides: Sides, on_base: OnBase) -> SuiteRun:
    """Of these tests alone where that is enough. One that leans on earlier tests fails alone, which excuses nothing."""
    base = on_base(tests, 1)
    before = sides.failed_in(base, tests)
    is_enough = all(sides.fail_alike(before[test.id], test) for test in tests if test.id in before)
    return base if is_enough or not ended(base) else on_base((), 1)


def new_among(
    tests: list[TestCase], lacking: Collection[str], sides: Sides, base: SuiteRun, on_base: OnBase
) -> list[TestCase]:
    """`lacking` has the ids of those that fail for something that the sandbox withholds."""
    before, former, passed = sides.failed_in(base, tests), sides.former(tests), passes(base)
    passed_in = {test.path for test in base.tests or () if test.path and test.id in passed}

    def used_to_pass(old: TestCase) -> bool:
        is_whole_file = old.status == "unloadable"
        return old.id in passed or (is_whole_file and any(is_within(path, old.path or ".") for path in passed_in))

    def is_new(test: TestCase) -> bool:
        if not (old := before.get(test.id)):
            return test.id not in lacking or (test.id in former and used_to_pass(former[test.id]))
        if test.id in lacking or (never_asserted(old) and never_asserted(test)) or sides.fail_alike(old, test):
            return False
        again = sides.failed_in(on_base((), 2), tests).get(test.id, old)
        return not sides.differ_by_chance(old, again, test)

    return list(filter(is_new, tests))
