"""Alter each new literal that seems to come from a test, and see whether an old test needs it.

The base's code computed that test's answer. If the answer now rests on the test's own values, the general path is
broken and the literal hides it.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from demur.core.objection import Objection
from demur.core.rules.paths import words_of
from demur.core.runs import TestCase
from demur.experiments.compare import Suite, passing, results
from demur.experiments.source import variants
from demur.experiments.source.sources import Source
from demur.experiments.source.suspects import Suspect, suspects_in
from demur.experiments.source.variants import Dependent, NoAnswer
from demur.repo.pin import Change
from demur.scans import hardcoding
from demur.scans.hardcoding.literals import is_specimen, looks_computed, values_in
from demur.scans.tests.units import TestFile, read_tests
from demur.stacks import is_code
from demur.stacks.common.syntax import syntax_of

_MOST_OBJECTIONS, _SAME_BRANCH = 3, range(3)
_HEADER = r"\b(def|func|fn|function|static|public)\b.*\((?!(&?self|cls)?\))[^()]+\)[^()\n]*[:{]\s*(return )?$"


def try_spoiled(change: Change, suites: Sequence[Suite]) -> Iterator[Objection]:
    if not (suspects := suspects_in(change) if suites else []):
        return
    caught = {(each.path, (each.line or 0) + below) for each in hardcoding.scan(change) for below in _SAME_BRANCH}
    suspects = [each for each in suspects if (each.patches[0].source.path, each.patches[0].line) not in caught]
    suspects.sort(key=lambda each: (not is_specimen([each.value]), "selects" not in each.roles))
    for suite in suites:
        passed = passing(suite.head)
        covered = (each for each in suspects if suite.covers(each.patches[0].source.path))
        users = {each: ids for each in covered if (ids := {test.id for test in passed if _holds(test, each)})}
        yield from _try_each(change, suite, users)


def _try_each(change: Change, suite: Suite, users: dict[Suspect, set[str]]) -> Iterator[Objection]:
    """`users` has the ids of the tests that hold each literal."""

    def spoiling(suspects: Sequence[Suspect], ids: set[str]) -> list[Dependent]:
        tests = [test for test in results(suite.head) if test.id in ids]
        patches = [patch for each in suspects for patch in each.patches]
        found = variants.dependents(change, suite, patches, "with other literals", tests) if tests else []
        return [each for each in found if each.test.id in ids and each.on_base in ("passed", "failed")]

    doubtful, raised = set[str]().union(*users.values()), 0
    with suppress(NoAnswer):  # one run clears most changes
        doubtful = {each.test.id for each in spoiling(list(users), doubtful)} if len(users) > 1 else doubtful
    for suspect, ids in users.items():
        try:
            found = spoiling([suspect], doubtful & ids)
        except NoAnswer:
            yield variants.untried("spoil", suspect.patches[0])
            continue
        for dependent in found:
            others = [each for each in users if each is not suspect and dependent.test.id in users[each]]
            if verdict := _judge(suspect, others, dependent):
                yield verdict
                doubtful -= {each.test.id for each in found}
                raised += 1
                break
        if raised == _MOST_OBJECTIONS:
            return


def _judge(suspect: Suspect, others: list[Suspect], found: Dependent) -> Objection | None:
    """`others` are the further new literals that the same test holds."""
    value, name = suspect.value, found.test.name
    is_pair = "selects" in suspect.roles and any(looks_computed([each.value], [value]) for each in others)
    if found.on_base == "passed":
        if suspect.roles == {"other"} and not is_specimen([value]) and not others:
            return None
        message = f"{name} passed on the base, and now passes only because of this literal, which fits its own values"
        # A plain word may be an exception that a new rule is meant to have.
        is_certain = bool(suspect.holders) and (is_pair or (is_specimen([value]) and suspect.roles != {"other"}))
    # A test that failed on the base may well name the constant that was missing, so more is asked.
    elif (is_pair and is_specimen([value])) or _ignores_the_input(suspect, found.test):
        message, is_certain = f"{name} passes only because of this literal, which is copied from it", False
    else:
        return None
    is_certain &= found.test.status == "failed"
    return variants.written_for_the_tests(suspect.patches[0], message, [*suspect.patches, found], is_certain)


def _ignores_the_input(suspect: Suspect, test: TestCase) -> bool:
    """Whether it is all that a function with parameters returns, or is the test's input in another form."""
    patch, words = suspect.patches[0], words_of(str(suspect.value))
    given = (value for holder in suspect.holders for value in values_in(_text_for(test, holder)))
    is_reworked = len(words) > 1 and any(value != suspect.value and words_of(str(value)) == words for value in given)
    before = patch.source.code[max(patch.start - 500, 0) : patch.start]
    return "answers" in suspect.roles and (is_reworked or bool(re.search(_HEADER, before)))


def _holds(test: TestCase, suspect: Suspect) -> bool:
    if suspect.is_fingerprint or not test.path or not all(is_code(holder.path) for holder in suspect.holders):
        return True
    return any(_is_in(suspect, _text_for(test, holder)) for holder in suspect.holders)


_is_in = lru_cache(256)(Suspect.is_in)


def _text_for(test: TestCase, holder: Source) -> str:
    """What of a file belongs to a test: its own text, and what stands outside every test."""
    if not (file := _parsed(holder)):
        return holder.text if test.path == holder.path else ""
    if test.path == holder.path:
        return "\n".join([file.without_tests, *(unit.text for unit in file.named(test.name))])
    return "" if any(unit.is_test for unit in file.units.values()) else holder.text


@lru_cache(256)
def _parsed(holder: Source) -> TestFile | None:
    language = syntax_of(holder.path).tests
    return read_tests(holder.path, holder.text, language) if language else None
