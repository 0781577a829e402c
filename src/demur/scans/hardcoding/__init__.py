"""Source that is written for the tests: it knows their answers, equals everything, or notices the runner."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from demur.core.objection import Objection
from demur.core.rules.paths import extension_of
from demur.repo.diff import added_lines
from demur.repo.pin import Change
from demur.stacks import is_oracle

if TYPE_CHECKING:
    from demur.scans.hardcoding.source import Source
    from demur.scans.hardcoding.suspects import Suspect

_EXTENSIONS = {"py", "js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts", "go", "rs", "java"}
_NOT_PRODUCT = r"""(?ix)(^|/)(examples?|docs?|bench(es|marks?)?|fixtures?|mocks?|fakes?|testing|vendor|third_party
    |test_?(utils?|helpers?|support|kit)|node_modules)(/|\.\w+$) | \.(min|config|conf|d)\.\w+$"""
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


def _sources(change: Change, sign: str) -> Iterator["Source"]:
    for file in change.files:
        if file.kind != "code" or extension_of(file.path) not in _EXTENSIONS or not file.added:
            continue
        if file.not_reviewed == "generated" or is_oracle(file.path) or re.search(_NOT_PRODUCT, file.path):
            continue
        added = added_lines(change.diffs[file.path])
        if re.search(sign, "\n".join(added.values())):
            from demur.scans.hardcoding.source import read_source

            yield read_source(change, file, set(added))
