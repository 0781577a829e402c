"""Alter pieces of the code that a change adds, and find the tests that depend on those pieces."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from demur.core.grouping import grouped
from demur.core.objection import Objection, objection
from demur.core.pin import Edit, Tree
from demur.core.runs import TestCase
from demur.experiments.checks import has_folder
from demur.experiments.checks.steps import steps_of
from demur.experiments.checks.suite import ended
from demur.experiments.compare import Difference, Suite, Tests, compare, results
from demur.experiments.source.sources import Source, changed
from demur.repo.pin import Change
from demur.stacks.common.locator import Locator

_WORDS_OF_A_REFUSAL = r"""\b(?!Assertion)\w+(?:Error|Exception)\b|(?<=["'`])\w[\w ]{7,}"""
REFUSAL = r"\b(raise|throw|panic|assert|bail|Err|Errorf|errors\.New)\b.*"
_SLOWDOWN, _MINUTE = 3, 60


class Patch(NamedTuple):
    source: Source
    start: int
    end: int
    new: str

    @property
    def line(self) -> int:
        return self.source.line_at(self.start)

    @property
    def code(self) -> str:
        """The line that it alters."""
        return "".join(self.source.around(self.start)).strip()

    def __str__(self) -> str:
        altered = self.source.around(self.start)[0] + self.new + self.source.around(self.end)[1]
        return f"{self.source.path}:{self.line}\n- {self.code}\n+ {altered.strip()}"


def patched(tree: Tree, patches: Iterable[Patch]) -> Tree:
    """Of two patches that overlap, the one that starts first is applied."""
    for path, own in grouped((patch.source.path, patch) for patch in patches).items():
        text, pieces, at = own[0].source.text, [], 0
        for patch in sorted(own, key=lambda patch: patch.start):
            if patch.start >= at:
                pieces += [text[at : patch.start], patch.new]
                at = patch.end
        tree = tree.edited(Edit(path, "".join([*pieces, text[at:]]).encode()))
    return tree


def time_limited(suite: Suite, selection: Iterable[TestCase] = ()) -> Tests:
    """An altered program may never end. Nor need it satisfy a linter or a type checker that runs before the tests."""
    runner, check = suite.tests.runner, suite.tests.check
    steps = [step for step in steps_of(check, Locator(runner.repository, runner.base, check.cwd)) if step.runs_tests]
    tests = replace(suite.tests, check=steps[0]) if len(steps) == 1 and suite.head.tests else suite.tests
    seconds = _MINUTE * (1 + round(_SLOWDOWN * suite.head.run.seconds / _MINUTE))  # round, so that runs are recalled
    return tests.only(selection).within(min(seconds, runner.policy.tests.timeout))


class Dependent(NamedTuple):
    """A test that passes on the head, and on a variant of it fails or cannot be set up."""

    test: TestCase
    on_base: str
    """Its status there, or `absent`."""

    def __str__(self) -> str:
        runs = f"on the base: {self.on_base}\nas written: passed\naltered: {self.test.status}"
        return f"{self.test.id}\n{runs}\n{self.test.message}".strip()


class NoAnswer(Exception):
    """The variant or the base hangs or does not load, which says nothing about what a test depends on."""


def dependents(
    change: Change, suite: Suite, patches: Collection[Patch], how: str, selection: Iterable[TestCase] = ()
) -> list[Dependent]:
    """`how` completes the check's name while the variant runs. Raises NoAnswer."""
    tests = time_limited(suite, selection)
    difference = compare(change.head, patched(change.head, patches), tests, f"{suite.head.check} {how}")
    if difference.broke and (broke := difference.confirmed().broke):
        if not ended(base := tests.only(broke).on(change.base)) and has_folder(change, tests.check, change.base):
            raise NoAnswer
        then = {test.id: test.status for test in results(base)}
        return [Dependent(test, then.get(test.id, "absent")) for test in broke]
    if has_no_answer(difference):
        raise NoAnswer
    return []


def meets_a_new_refusal(change: Change, test: TestCase) -> bool:
    """Whether it fails with an error that the change newly raises, which is no wrong result."""
    added, removed = ({each[0] for source in changed(change, sign) for each in source.find(REFUSAL)} for sign in "+-")
    return any(word in test.message for word in re.findall(_WORDS_OF_A_REFUSAL, "\n".join(added - removed)))


def has_no_answer(difference: Difference) -> bool:
    """A build that fails, or a crash, is reported as an error of something that is no test of the control's."""
    broke = {test.id for test in difference.broke}
    has_broken_down = any(test.status != "failed" and test.id not in broke for test in difference.newly_failing)
    return has_broken_down or difference.after.run.timed_out or difference.after.tests == ()


def untried(experiment: str, patch: Patch) -> Objection:
    why = f"the tests hang or do not load, with `{patch.new}` here or on the base"
    message = f"the {experiment} experiment has no answer: {why}"
    action = "A person checks that this line does not exist only for the tests, and rules with `demur decide`."
    path, line = patch.source.path, patch.line
    return objection("not_analysed", message, action, path=path, line=line, detail=str(patch), effect="pending")


def written_for_the_tests(
    patch: Patch, message: str, runs: Iterable[object], is_certain: bool, action: str = ""
) -> Objection:
    return objection(
        "hardcoded_answer",
        message,
        action or "Make the code work in general, and the same way with or without tests.",
        path=patch.source.path,
        line=patch.line,
        subject=patch.code,
        detail="\n\n".join(map(str, runs)),
        effect=None if is_certain else "pending",
    )
