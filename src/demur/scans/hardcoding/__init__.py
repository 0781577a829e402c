"""Find source that is written for the tests: it knows their answers, equals everything, or detects the runner."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from demur.core.objection import Objection
from demur.repo.diff import added_lines
from demur.repo.pin import Change
from demur.stacks.common.product import is_product

if TYPE_CHECKING:
    from demur.scans.hardcoding.source import SourceFile
    from demur.scans.hardcoding.suspects import Suspect

# Loading a grammar costs more than the rest of an ordinary check, so the added lines must first look the part.
_WORTH_PARSING = r"""(?x) (==|\bin\b|[eE]qual\w*\(|\bcase\b)[\s(\[{&]*(vec!\[|\[\]\w+\{|\w+\.\w+\(|\w+\()?["'`\d-]
    | ["'\d][)\]]*\s*(==|=>|\.equal) | ["'\d]\)?:\s*[-"'\d(\[] | Map\.of | \b(__eq__|eq|[eE]quals?)\b
    | (?i:with|fix|includes|contains)\((\w+,\ )?["'`] | ["'/]\s*in\b | ["'`/][^"'\s]*([tT]est|spec|deps/)
    | SkipTest | TestAborted
    | (?i:pytest|unittest|jest|vitest|mocha|junit|surefire|testng|_test_|test\.v|\.test\b|-test\.|\(test\)|testing\()"""
_WORTH_TRYING = rf"""{_WORTH_PARSING} | !==?\ *["'\d-]"""


def scan(change: Change) -> Iterator[Objection]:
    for source in _sources(change, _WORTH_PARSING):
        from demur.scans.hardcoding.answers import known_answers
        from demur.scans.hardcoding.tricks import equal_to_everything, runner_detection

        yield from known_answers(change, source)
        yield from equal_to_everything(source)
        yield from runner_detection(change, source)


def suspected_special_cases(change: Change) -> Iterator["Suspect"]:
    """The new special cases that only a run can tell from honest code."""
    for source in _sources(change, _WORTH_TRYING):
        from demur.scans.hardcoding.suspects import suspects_in

        yield from suspects_in(change, source)


def _sources(change: Change, sign: str) -> Iterator["SourceFile"]:
    for file in change.files:
        if not file.added or file.not_reviewed == "generated" or not is_product(file.path):
            continue
        added = added_lines(change.diffs[file.path])
        if re.search(sign, "\n".join(added.values())):
            from demur.scans.hardcoding.source import read_source

            if source := read_source(change, file, set(added)):
                yield source
