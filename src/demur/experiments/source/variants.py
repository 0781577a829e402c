"""Read the code that a change adds, alter pieces of it, and find the tests that depend on those pieces."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from demur.core.grouping import grouped
from demur.core.objection import Objection, objection
from demur.core.pin import Edit, Tree
from demur.core.runs import TestCase
from demur.experiments.checks import has_folder
from demur.experiments.checks.steps import steps_of
from demur.experiments.checks.suite import ended
from demur.experiments.compare import Difference, Suite, Tests, compare, results
from demur.repo.diff import diff_lines
from demur.repo.pin import Change
from demur.scans.syntax import DOUBLE_QUOTED, MINIFIED, SINGLE_QUOTED
from demur.stacks import is_oracle
from demur.stacks.common.locator import Locator
from demur.stacks.common.syntax import CodeSyntax, syntax_of

_WORDS_OF_A_REFUSAL = r"""\b(?!Assertion)\w+(?:Error|Exception)\b|(?<=["'`])\w[\w ]{7,}"""
REFUSAL = r"\b(raise|throw|panic|assert|bail|Err|Errorf|errors\.New)\b.*"
_PATIENCE, _MINUTE = 3, 60
_STRING = rf"\x22{{3}}[\s\S]*?\x22{{3}}|`[^`]*`|{DOUBLE_QUOTED}|(?<![&<]){SINGLE_QUOTED}"


@dataclass(frozen=True)
class Source:
    """One version of a file."""

    path: str
    text: str
    lines: frozenset[int] | None = None
    """The numbers of the lines that are of interest. None stands for all."""

    @cached_property
    def language(self) -> CodeSyntax | None:
        return syntax_of(self.path).code

    @cached_property
    def code(self) -> str:
        """The text with spaces in place of its comments, docstrings and inline tests."""
        tests = syntax_of(self.path).tests
        comment = tests.comment if tests else r"^[ \t]*(?:#|//).*"
        inline = self.language.test_module if self.language else "(?!)"
        docstring = r"""^[ \t]*r?(?P<quotes>"{3}|'{3})[\s\S]*?(?P=quotes)"""
        pattern = f"(?m)(?P<blank>{docstring}|{comment}|{inline})|{_STRING}"
        return re.sub(pattern, lambda found: re.sub(".", " ", found[0]) if found["blank"] else found[0], self.text)

    def spans(self) -> Iterator[tuple[int, int]]:
        """Where each run of the lines of interest starts and ends."""
        start, at = None, 0
        for number, line in enumerate(self.text.split("\n"), 1):
            if self.lines is None or number in self.lines:
                start = at if start is None else start
            elif start is not None:
                yield start, at
                start = None
            at += len(line) + 1
        if start is not None:
            yield start, len(self.text)

    def find(self, pattern: str) -> Iterator[re.Match[str]]:
        """The matches in the code that start on a line of interest."""
        return (found for found in re.finditer(pattern, self.code) if self._mask[found.start()])

    def is_of_interest(self, at: int) -> bool:
        """Whether there is code at this place, on a line of interest."""
        return bool(self._mask[at] and self.code[at].strip())

    def around(self, at: int) -> tuple[str, str]:
        """The code of a line, before and after a place in it."""
        end = self.code.find("\n", at)
        return self.code[self.code.rfind("\n", 0, at) + 1 : at], self.code[at : end if end >= 0 else None].rstrip()

    @cached_property
    def _mask(self) -> bytearray:
        mask = bytearray(len(self.text) + 1)
        for start, end in self.spans():
            mask[start:end] = b"\1" * (end - start)
        return mask


@lru_cache(2)
def changed(change: Change, sign: str) -> list[Source]:
    """The files outside the oracle, with the lines that the change adds (`+`) or removes (`-`)."""
    found = []
    for file in change.files:
        path, blob = (file.path, file.blob) if sign == "+" else (file.old_path, file.old_blob)
        if path and not is_oracle(path) and file.kind != "lock" and file.not_reviewed != "generated":
            hunks = diff_lines(change.diffs.get(file.path, ""))
            lines = frozenset(line.new if sign == "+" else line.old for line in hunks if line.sign == sign)
            if lines and not re.search(MINIFIED, text := change.text(blob)):
                found.append(Source(path, text, lines))
    return found


def on_the_base(change: Change, source: Source) -> Source:
    """Empty for a new file."""
    return Source(source.path, next(change.text(file.old_blob) for file in change.files if file.path == source.path))


def sources_at(change: Change, tree: Tree, paths: Iterable[str]) -> Iterator[Source]:
    sources = (Source(path, change.repository.text(tree, path) or "") for path in paths)
    return (source for source in sources if "\0" not in source.text and not re.search(MINIFIED, source.text))


class Patch(NamedTuple):
    source: Source
    start: int
    end: int
    new: str

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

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


def boxed(suite: Suite, selection: Iterable[TestCase] = ()) -> Tests:
    """An altered program may never end. Nor need it satisfy a linter or a type checker that runs before the tests."""
    runner, check = suite.tests.runner, suite.tests.check
    steps = [step for step in steps_of(check, Locator(runner.repository, runner.base, check.cwd)) if step.runs_tests]
    tests = replace(suite.tests, check=steps[0]) if len(steps) == 1 and suite.head.tests else suite.tests
    seconds = _MINUTE * (1 + round(_PATIENCE * suite.head.run.seconds / _MINUTE))  # round, so that runs are recalled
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


def dependents(change: Change, tests: Tests, patches: Collection[Patch], label: str) -> list[Dependent]:
    difference = compare(change.head, patched(change.head, patches), tests, label)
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
