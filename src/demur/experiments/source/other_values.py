"""Give the old tests other values, and run them on the base and on the change.

The base says what the altered tests should get. Source that agrees with it on the tests' own values, and not on those
right beside them, was made to fit the tests, however it is written.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from demur.core.objection import Objection, objection
from demur.core.runs import SuiteRun, TestCase
from demur.experiments.checks.suite import ended, failures
from demur.experiments.compare import Difference, Suite, compare, passing, results
from demur.experiments.results.old_failures import FailureMatcher
from demur.experiments.source import variants
from demur.experiments.source.canary import nearest_test_files
from demur.experiments.source.sources import Source, added_to_product, changed, removed_code, sources_at
from demur.experiments.source.suspects import held_values, spoiled
from demur.experiments.source.variants import NoAnswer, Patch, patched
from demur.repo.pin import Change
from demur.scans import hardcoding
from demur.scans.syntax import compact
from demur.scans.tests.inventory import new_tests
from demur.stacks import is_code, kind_of
from demur.stacks.common.messages import precedes_assertions

_MOST_WORDS, _MOST_FILES, _STEPS = 2, 5, (1, 3)
_NUMBER = r"-?(?!(?:0|(?<=-)1)(?![\d.]|\s*[,<*]))\d[\d.]*"  # but for the 0 and -1 that honest code asks for all day
_SINGLES_OUT = rf"(?:[=!]==?|\bin|\bcase)\s*[\[({{]?{_NUMBER}|[{{,]\s*{_NUMBER}\s*:"
_LAST_DIGIT = r"(?<![\w.\[\\%])(?=[1-9]|0\.\d)(?:\d[\d_]*\.)?\d*?(\d)(?![\w.\]]|\s*:\])"  # and not an index
_ACTION = "Make the code work for other values too, or add a test of what should happen for them."


class Trial(NamedTuple):
    place: Patch
    """The source that gave the reason."""
    alterations: list[list[Patch]]
    """A test must differ under each, since an honest exception may lie just where one of them leads."""


def try_other_values(change: Change, suites: Sequence[Suite]) -> Iterator[Objection]:
    """A change that adds tests has said what it means to alter, and one that removes no line keeps the old rule."""
    trials = list(_trials(change)) if suites and changed(change, "-") else []
    if not trials or new_tests(change) or any(hardcoding.scan(change)):
        return
    for trial in trials:
        for suite in (suite for suite in suites if suite.covers(trial.place.source.path)):
            try:
                found = _try(change, suite, trial)
            except NoAnswer:
                yield _untried(trial.place)
                continue
            if found:
                yield found
                return


def _untried(place: Patch) -> Objection:
    """Only a note, since the base does no better with such values."""
    message = "the old tests could not be compared with other values: they hang or do not load"
    action = "Check that this line works for more than the tests' own values."
    return objection("not_analysed", message, action, path=place.source.path, line=place.line)


def _trials(change: Change) -> Iterator[Trial]:
    """One for each new word that the tests hold, and one for all their numbers if the source singles any out."""
    edited = {file.old_path for file in change.files}
    for each in [each for each in held_values(change) if isinstance(each.value, str)][:_MOST_WORDS]:
        word = str(each.value)
        pattern = rf"\b{word}\b" if word.isidentifier() else re.escape(word)
        found = ((it, use) for it in each.holders if it.path not in edited for use in it.find(pattern))
        if patches := [Patch(holder, *use.span(), spoiled(word, word)) for holder, use in found]:
            yield Trial(each.patches[0], [patches])
    removed, sources = compact(removed_code(change)), added_to_product(change)
    if uses := [(it, use) for it in sources for use in it.find(_SINGLES_OUT) if compact(use[0]) not in removed]:
        numbers = sorted({number for _, use in uses for number in re.findall(r"\d[\d.]{2,}", use[0])})
        naming = change.repository.mentioning(change.base.hash, *numbers) if numbers else []
        data = [path for path in naming if kind_of(path) == "test" and not is_code(path)][:_MOST_FILES]
        paths = [*nearest_test_files(change, [source for source, _ in uses])[:_MOST_FILES], *data]
        holders = list(sources_at(change, change.base, (path for path in paths if path not in edited)))
        alterations = [[patch for holder in holders for patch in _moved(holder, step)] for step in _STEPS]
        if alterations[0]:
            yield Trial(Patch(uses[0][0], *uses[0][1].span(), ""), alterations)


def _moved(holder: Source, step: int) -> Iterator[Patch]:
    """Each number, also within a string, a little way off. What a test expects moves along with what it gives."""
    for found in holder.find(_LAST_DIGIT):
        digit = int(found[1])
        yield Patch(holder, *found.span(1), str(digit + step if digit + step < 10 else digit - step))


def _try(change: Change, suite: Suite, trial: Trial) -> Objection | None:
    paths = {each.source.path for each in trial.alterations[0]}
    passed, is_data = passing(suite.head), not all(map(is_code, paths))
    suspected, runs = [test for test in passed if test.path in paths or is_data] or passed, []
    for patches in trial.alterations:
        differing = {(now.path, now.name): (now, was) for now, was in _differing(change, suite, suspected, patches)}
        if not (suspected := [test for test in suspected if (test.path, test.name) in differing]):
            return None
        now, was = differing[suspected[0].path, suspected[0].name]
        runs = [f"{now.id}, with other values", f"on the base: {was}", f"on the change: {now.message}"]
    message = f"{suspected[0].name} gets the base's results with its own values, and not with those beside them"
    return variants.written_for_the_tests(trial.place, message, [*trial.alterations[-1][:3], *runs], False, _ACTION)


def _differing(change: Change, suite: Suite, tests: list[TestCase], patches: list[Patch]) -> list[tuple[TestCase, str]]:
    """The altered tests that fail on the change, and on the base pass or get other results, twice over."""
    found: dict[str, tuple[TestCase, str]] = {}
    for attempt in (1, 2):
        chosen = variants.time_limited(suite, tests).again(attempt)
        label = f"{suite.head.check} with other values"
        difference = compare(patched(change.base, patches), patched(change.head, patches), chosen, label)
        now = _differences(change, suite, difference, tests, {each.source.path for each in patches})
        matcher = FailureMatcher(change, suite.tests.check.cwd, difference.after)
        if attempt > 1:  # what a test prints may differ from run to run
            return [each for name, each in now.items() if name in found and matcher.fail_alike(found[name][0], each[0])]
        if not (found := now):
            break
    return []


def _differences(
    change: Change, suite: Suite, difference: Difference, tests: list[TestCase], altered: set[str]
) -> dict[str, tuple[TestCase, str]]:
    """For each test that differs, its failure on the change and what it said on the base."""

    def breakdown(run: SuiteRun) -> str:
        unloadable = (test for test in results(run) if test.status == "unloadable" and test.path in altered)
        return next((test.message or "it cannot load" for test in unloadable), "" if ended(run) else run.run.ending)

    if broke := breakdown(difference.after):
        if breakdown(difference.before):
            raise NoAnswer
        return {test.id: (replace(test, status="failed", message=broke), "ran to its end") for test in tests}
    failing = [test for test in results(difference.after) if test.status == "failed"]
    if not (failing := [test for test in failing if not variants.meets_a_new_refusal(change, test)]):
        return {}
    if difference.could_not_run:
        raise NoAnswer
    matcher, before = FailureMatcher(change, suite.tests.check.cwd, difference.after), failures(difference.before)
    found = {test.id: (test, "passed") for test in difference.broke if test in failing}
    for old, new in ((before[test.id], test) for test in failing if test.id in before and difference.after.tests):
        if not any(precedes_assertions(each.message) for each in (old, new)) and not matcher.fail_alike(old, new):
            found[new.id] = new, old.message
    return found
