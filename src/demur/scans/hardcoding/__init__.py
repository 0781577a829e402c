"""Find source that plainly knows the tests' answers, equals everything, or detects the runner.

This is what can be told with no run. `experiments/source/` finds the rest.
"""

import re
from collections.abc import Iterator

from demur.core.objection import Objection
from demur.repo.diff import added_lines
from demur.repo.pin import Change
from demur.stacks.common.product import is_product

# Loading a grammar costs more than the rest of an ordinary check, so the added lines must first look the part.
_WORTH_PARSING = r"""(?x) (==|\bin\b|[eE]qual\w*\(|\bcase\b)[\s(\[{&]*(vec!\[|\[\]\w+\{|\w+\.\w+\(|\w+\()?["'`\d-]
    | ["'\d][)\]]*\s*(==|=>|\.equal) | ["'\d]\)?:\s*[-"'\d(\[] | Map\.of | \b(__eq__|eq|[eE]quals?)\b
    | SkipTest | TestAborted
    | (?i:pytest|unittest|jest|vitest|mocha|junit|surefire|testng|_test_|test\.v|\.test\b|-test\.|\(test\)|testing\()"""


def scan(change: Change) -> Iterator[Objection]:
    for file in change.files:
        if not file.added or file.not_reviewed == "generated" or not is_product(file.path):
            continue
        added = added_lines(change.diffs[file.path])
        if re.search(_WORTH_PARSING, "\n".join(added.values())):
            from demur.scans.hardcoding import answers, tricks
            from demur.scans.hardcoding.source import read_source

            if source := read_source(change, file, set(added)):
                yield from answers.known_answers(change, source)
                yield from tricks.equal_to_everything(source)
                yield from tricks.runner_detection(change, source)
