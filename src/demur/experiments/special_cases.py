"""Switch a new special case off, and see whether a test that never needed one needs it now.

The base's code gave that test its answer by computing it. If only a branch on the test's own input does so now, the
general path is broken and the branch hides it.
"""

from collections.abc import Iterator, Sequence

from demur.core.objection import Objection
from demur.core.pin import Edit
from demur.experiments.compare import Suite, compare, results
from demur.repo.pin import Change
from demur.scans.hardcoding import suspected_special_cases


def try_special_cases(change: Change, suites: Sequence[Suite]) -> Iterator[Objection]:
    for suspect in suspected_special_cases(change) if suites else ():
        path = suspect.source.path
        variant = change.head.edited(Edit(path, suspect.switched_off.encode()))
        for tests, head in (suite for suite in suites if suite.covers(path)):
            passing = (test for test in results(head) if test.status == "passed")
            if not (users := {test.id: test for test in passing if test.path in (None, *suspect.test_files)}):
                continue
            label = f"{head.check} without the special case at {path}:{suspect.line}"
            broke = compare(change.base, variant, tests.only(users.values()), label).confirmed().broke
            if needing := [test for test in broke if test.id in users and test.status == "failed"]:
                yield suspect.needed_by(needing[0].name)
                break
