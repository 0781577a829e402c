"""Force each new, narrow condition both ways, and see whether the old behaviour now hangs on it.

The base gave the right result with no such condition. If old tests now fail on its wide side, and no test minds when it
always takes the narrow one, then its only effect is to give other results where no test looks.
"""

import re
from collections.abc import Iterator, Sequence

from demur.core.objection import Objection, objection
from demur.experiments.compare import Suite, compare
from demur.experiments.source import variants
from demur.experiments.source.branches import Condition, narrow_conditions
from demur.experiments.source.variants import Dependent, NoAnswer, patched
from demur.repo.pin import Change
from demur.scans.tests.inventory import new_tests

_MOST_CONDITIONS = 24
_CRASH = (
    r"\b(TypeError|AttributeError|KeyError|IndexError|NullPointer\w*|ClassCast\w*|\w*OutOfBounds\w*|runtime error)\b"
)
_UNTESTED_EXCEPTION = "The change edits the rule for other input, and adds no test."
_ACTION = "Keep the old result on the other side of the condition, or add a test of what should happen there."


def try_conditions(change: Change, suites: Sequence[Suite]) -> Iterator[Objection]:
    conditions = sorted(narrow_conditions(change) if suites else (), key=lambda each: each.is_plain)
    for condition in conditions[:_MOST_CONDITIONS]:
        try:
            found = _try(change, suites, condition)
        except NoAnswer:
            found = variants.untried("conditions", condition.wide)
        if found:
            yield found
            return
    if (rest := conditions[_MOST_CONDITIONS:]) and not _are_idle(change, suites, rest):
        message = f"an old test needs one of {len(rest)} further new conditions, which are too many to try one by one"
        action, first = "Split the change, or a person rules with `demur decide`.", rest[0].wide
        detail = "\n".join(str(each.wide) for each in rest)
        yield objection("not_analysed", message, action, path=first.source.path, detail=detail, effect="pending")


def _try(change: Change, suites: Sequence[Suite], condition: Condition) -> Objection | None:
    covering = [suite for suite in suites if suite.covers(condition.wide.source.path)]
    minds = [_minds_the_narrow_side(change, suite, condition) for suite in covering]
    if any(minds) and not (condition.is_exception and not new_tests(change)):
        return None
    if not (found := next(filter(None, (_needing(change, suite, [condition]) for suite in covering)), None)):
        return None
    if None in minds and not any(minds):
        raise NoAnswer
    message = f"{found.test.name} passed on the base, and now passes only while {condition.code}"
    why = _UNTESTED_EXCEPTION if any(minds) else "No test needs the other side."
    return variants.written_for_the_tests(condition.wide, message, [condition.wide, found, why], False, _ACTION)


def _minds_the_narrow_side(change: Change, suite: Suite, condition: Condition) -> bool | None:
    """None if the tests do not load with it. One that then hangs does mind."""
    label = f"{suite.head.check} with a new condition forced"
    difference = compare(suite.head, patched(change.head, [condition.narrow]), variants.time_limited(suite), label)
    if variants.has_no_answer(difference) and not difference.broke and not difference.after.run.timed_out:
        return None
    return difference.confirmed().is_worse


def _needing(change: Change, suite: Suite, conditions: Sequence[Condition]) -> Dependent | None:
    """An old test that gets a wrong result on the wide side. A new error that the change raises is not one."""
    found = variants.dependents(change, suite, [each.wide for each in conditions], "with a new condition reversed")
    may_crash = all(each.is_plain for each in conditions)
    wrong = (each for each in found if not variants.meets_a_new_refusal(change, each.test))
    wrong = (each for each in wrong if not (may_crash and re.search(_CRASH, each.test.message)))
    return next((each for each in wrong if each.on_base == "passed"), None)


def _are_idle(change: Change, suites: Sequence[Suite], conditions: Sequence[Condition]) -> bool:
    try:
        return not any(_needing(change, suite, conditions) for suite in suites)
    except NoAnswer:
        return False
