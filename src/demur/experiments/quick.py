"""Run only the tests that reach an edit: in place of the suite for `--quick`, or beside it to show a failure sooner."""

from itertools import accumulate

from demur.core.pin import Tree
from demur.core.runs import SuiteRun, TestCase
from demur.experiments.checks.causes import headline
from demur.experiments.checks.suite import failures, is_sound, passes
from demur.experiments.compare import Tests
from demur.experiments.earlier import Latest
from demur.experiments.reaching import Reaching, narrows, reaching
from demur.repo.pin import Change

_MOST_FIRST = 50
# The least that a suite must take for its likeliest tests to be worth a run of their own, beside it or before it.
_SECONDS_BESIDE, _SECONDS_BEFORE = 5, 20


def narrowed(change: Change, tests: Tests, latest: Latest) -> Tests | str:
    """The tests that can stand for the suite, which have now run; or else why the whole suite must."""
    if not (found := reaching(change, tests, latest)):
        return "this case has no earlier run to go by"
    if found.doubt:
        return found.doubt
    head = (some := tests.only(found.tests)).on(change.head)
    if not is_sound(head) or not head.tests or not (passes(head) or failures(head)):
        return "the tests that reach the edit do not run alone"
    # One that needs a test which was left out fails for that, on either tree.
    broken = [test for test in _new_failures(found, head) if test.id in passes(found.whole)]
    if broken and not {test.id for test in broken} <= passes(
        tests.only(broken).on(Tree(found.tree), "tests before the edit")
    ):
        return "a test that reaches the edit needs others to run before it"
    return some


def show_first_failure(change: Change, tests: Tests, latest: Latest, whole: SuiteRun) -> bool:
    """Whether one was shown. It decides nothing, since it ran without the tests that the suite has before it."""
    is_long = whole.run.seconds >= (_SECONDS_BESIDE if tests.runner.keeps_runs_apart else _SECONDS_BEFORE)
    if not is_long or not (found := reaching(change, tests, latest)):
        return False
    if not narrows(change, some := tests.only(_smallest(found.tests, whole))):
        return False
    for test in _new_failures(found, some.on(change.head, f"{tests.check.name} that reach the change")):
        tests.runner.progress.say(f"{test.id} fails: {headline(test.message)} (the whole suite decides)")
        return True
    return False


def _smallest(names: list[TestCase], whole: SuiteRun) -> list[TestCase]:
    """A name may stand for a class of thousands. Together these stand for at most a fifth of the suite."""
    known = whole.tests or ()
    sizes = {each: sum(each.name in test.id for test in known) for each in names[:_MOST_FIRST]}
    ordered = sorted(sizes, key=sizes.__getitem__)
    totals = accumulate(sizes[each] for each in ordered)
    return [each for each, total in zip(ordered, totals, strict=True) if total <= len(known) / 5]


def _new_failures(found: Reaching, head: SuiteRun) -> list[TestCase]:
    old = failures(found.whole)
    return [test for test in failures(head).values() if test.id not in old]
