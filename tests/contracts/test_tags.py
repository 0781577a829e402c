"""Ids repeat from one contract to the next, so a tag counts only on a test that the change wrote."""

import pytest
from changes import open_change
from harness import Project

from demur.contracts.evidence.criteria import assess
from demur.contracts.evidence.named_tests import NamedTests
from demur.core import runs
from demur.core.contract import Contract, Criterion, Named
from demur.core.report import Assessment
from demur.experiments.checks import all_checks
from demur.scans.tests.written import WrittenTests

OLD = "def test_ac_1_login():\n    assert login('a') == 1\n"
GROUPS = "class TestAC1:\n    def test_it(self): assert 1\nclass TestOther:\n    def test_it(self): assert 2\n"
GO = "package a\n\nfunc TestAC1(t *testing.T) { check(t, 1) }\n"
SHARP = "class T\n{\n    void AC1()\n    {\n        Check(1);\n    }\n    void Other() { Check(2); }\n}\n"
LOGIN = runs.TestCase("test_a.py::test_ac_1_login", "test_ac_1_login", "passed", "test_a.py")
IN_GROUP = runs.TestCase("test_a.py::TestAC1::test_it", "test_it", "passed", "test_a.py")
IN_PACKAGE = runs.TestCase("example.com/a::TestAC1", "TestAC1", "passed", "a")
UNPLACED = runs.TestCase("T::AC1", "AC1", "passed")
CHANGES = {
    "added": (LOGIN, {}, {"test_a.py": OLD}, True),
    "edited": (LOGIN, {"test_a.py": OLD}, {"test_a.py": OLD.replace("1\n", "2\n")}, True),
    "untouched": (LOGIN, {"test_a.py": OLD}, {"shop.py": "X = 1\n"}, False),
    "beside a new test": (LOGIN, {"test_a.py": OLD}, {"test_a.py": OLD + "def test_b(): assert 1\n"}, False),
    "reformatted": (LOGIN, {"test_a.py": OLD}, {"test_a.py": OLD.replace("'a'", ' "a" ')}, False),
    "moved": (LOGIN, {"test_b.py": OLD + GROUPS}, {"test_a.py": OLD, "test_b.py": GROUPS}, False),
    "its namesake edited": (IN_GROUP, {"test_a.py": GROUPS}, {"test_a.py": GROUPS.replace("t 2", "t 3")}, False),
    "edited in a group": (IN_GROUP, {"test_a.py": GROUPS}, {"test_a.py": GROUPS.replace("t 1", "t 3")}, True),
    "edited in a package": (IN_PACKAGE, {"a/a_test.go": GO}, {"a/a_test.go": GO.replace(", 1", ", 2")}, True),
    "unparsed, edited": (UNPLACED, {"tests/T.cs": SHARP}, {"tests/T.cs": SHARP.replace("(1)", "(3)")}, True),
    "unparsed, beside an edit": (UNPLACED, {"tests/T.cs": SHARP}, {"tests/T.cs": SHARP.replace("(2)", "(3)")}, False),
}


def status(folder, case, base, head, named=(), views=()):
    project = Project(folder, base)
    project.commit(head)
    evidence = runs.Evidence(head=(runs.SuiteRun("tests", "", runs.Run(0), (case,)),))
    criterion = Criterion("AC-1", "It holds.", evidence=tuple(Named("test", name) for name in named))
    contract = Contract(criteria=(criterion,))
    with open_change(project) as opened:
        tests = NamedTests(all_checks(opened.change, opened.policy), evidence, WrittenTests(opened.change))
        return assess(contract, opened.change, opened.runner, tests, views, True)[0][0].status


@pytest.mark.parametrize(("case", "base", "head", "counts"), CHANGES.values(), ids=CHANGES)
def test_a_tag_counts_on_a_test_that_the_change_wrote(tmp_path, case, base, head, counts):
    assert status(tmp_path, case, base, head) == ("pass" if counts else "not_verified")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"named": ["test_ac_1_login"]}, "pass"),
        ({"named": ["test_ac_1*"]}, "fail"),
        ({"named": ["*login"]}, "pass"),
        ({"views": [Assessment("AC-1", "pass", test="test_ac_1_login")]}, "not_verified"),
    ],
)
def test_an_old_tagged_test_counts_only_where_the_contract_names_it(tmp_path, given, expected):
    assert status(tmp_path, *CHANGES["untouched"][:3], **given) == expected
