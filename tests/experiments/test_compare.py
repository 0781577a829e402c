"""The comparison on which every experiment stands."""

import pytest
from changes import open_change
from harness import Project

from demur.core.pin import Edit
from demur.core.policy import Check
from demur.experiments.compare import CouldNotRun, Tests, compare

REPORT = "cp report.xml {junit}; ! grep -q failure report.xml"
TAGS = {"passes": "", "fails": "<failure message='no'/>", "skips": "<skipped/>"}


def report(**tests):
    cases = "".join(f"<testcase name='{name}'>{TAGS[result]}</testcase>" for name, result in tests.items())
    return f"<testsuite>{cases}</testsuite>"


def names(tests):
    return [test.name for test in tests]


@pytest.fixture
def opened(tmp_path):
    project = Project(tmp_path, {"report.xml": report(a="passes", b="fails", c="passes", d="passes", e="fails")})
    project.commit({"report.xml": report(a="fails", b="passes", c="skips", e="fails", f="fails"), "new": ""})
    with open_change(project) as opened:
        yield opened


def test_it_says_what_became_of_each_test(opened):
    difference = compare(opened.change.base, opened.change.head, Tests(opened.runner, Check("tests", REPORT)))
    assert names(difference.newly_failing) == ["a", "f"]
    assert (names(difference.broke), names(difference.lost)) == (["a"], ["a", "c", "d"])
    assert names(difference.confirmed().broke) == ["a"]


def test_a_suite_with_only_an_exit_code_is_one_test_and_a_side_runs_only_if_needed(opened):
    tests, base, head = Tests(opened.runner, Check("tests", "test -f new")), opened.change.base, opened.change.head
    cannot_run = head.edited(Edit("../outside", b""))
    assert compare(cannot_run, head, tests).broke == []
    assert [test.id for test in compare(tests.on(head), base, tests).broke] == ["tests"]


@pytest.mark.parametrize("answer", ["newly_failing", "broke", "lost", "is_worse"])
def test_could_not_run_is_never_no_difference(opened, answer):
    head = opened.change.head
    difference = compare(head, head.edited(Edit("../outside", b"")), Tests(opened.runner, Check("tests", "true")))
    assert difference.could_not_run
    with pytest.raises(CouldNotRun):
        getattr(difference, answer)
