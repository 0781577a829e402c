"""A test or a command that fails and then passes."""

import pytest
from harness import PYTHON, Project

pytestmark = pytest.mark.slow

# A runner that starts in a few milliseconds, since these tests make dozens of runs.
REPORT = """import sys, shop
failure = "<failure message='slipped'/>" * shop.SLIP
case = f"<testcase classname='test_shop' name='test_total'>{failure}</testcase>"
open(sys.argv[1], "w").write(f"<testsuite>{case}<testcase name='tax'/></testsuite>")
sys.exit(shop.SLIP)
"""
COMMANDS = {
    "report": f"{PYTHON} -S report.py {{junit}}",
    "exit code": f"{PYTHON} -S -c 'import shop; assert not shop.SLIP'",
}
each_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)


def slipping(counter, when):
    """Source that counts its runs in a file outside the repository, and fails in those for which `when` holds."""
    return f"with open({str(counter)!r}, 'a') as runs:\n    n = runs.tell()\n    runs.write('.')\nSLIP = {when}\n"


def project_of(folder, command, base, head):
    files = {"report.py": REPORT, "test_shop.py": "", "shop.py": slipping(folder / "base", base)}
    project = Project(folder, files, command)
    project.policy["sandbox"]["kind"] = "none"  # so that the runs can be counted
    project.commit({"shop.py": slipping(folder / "head", head)})
    return project


def raised(project):
    return [(each["code"], each["effect"]) for each in project.check()["objections"] if each["code"] != "no_tests"]


@each_command
def test_a_change_that_makes_it_unsteady_waits_in_every_check(tmp_path, command):
    project = project_of(tmp_path, command, "False", "n % 3 == 0")
    assert raised(project) == raised(project) == [("test_flaky", "pending")]


@each_command
def test_what_is_unsteady_on_the_base_too_stops_nothing(tmp_path, command):
    assert raised(project_of(tmp_path, command, "n % 5 == 4", "n % 3 == 0")) == [("test_flaky", "note")]


def test_a_failure_that_stops_nothing_does_not_hide_a_test_that_no_longer_runs(tmp_path):
    report = REPORT.replace("<testcase name='tax'/>", "{tax}").replace("open(", "tax = shop.TAX\nopen(")
    base = {"report.py": report, "test_shop.py": "", "shop.py": "SLIP, TAX = False, '<testcase name=\"tax\"/>'\n"}
    project = Project(tmp_path, base, COMMANDS["report"])
    project.policy["sandbox"]["kind"] = "none"
    project.commit({"shop.py": slipping(tmp_path / "head", "n == 0") + "TAX = ''\n"})
    assert sorted(raised(project)) == [("test_changed", "pending"), ("test_flaky", "note")]


def test_a_command_that_failed_in_one_check_has_not_passed_in_the_next(tmp_path):
    project = project_of(tmp_path, COMMANDS["exit code"], "False", "n % 3 != 2")
    assert raised(project) == [("tests_failed", "fail")]
    assert raised(project) == [("test_flaky", "pending")]


@pytest.mark.parametrize(("touched", "effect"), [(False, "note"), (True, "pending")])
def test_a_failure_that_never_comes_back_waits_only_when_the_change_touched_the_test(tmp_path, touched, effect):
    project = project_of(tmp_path, COMMANDS["report"], "False", "n == 0")
    project.commit({"test_shop.py": "import shop\n" * touched})
    assert raised(project) == [("test_flaky", effect)]
