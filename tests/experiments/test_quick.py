"""`check --quick` runs only the tests that reach an edit, and the whole suite wherever it cannot tell which do."""

import json

import pytest
from changes import needs
from harness import PYTEST, PYTHON, Project

from demur.stacks.python.calls import edited_functions

SHOP = '''import functools


def price():
    return 1


def tax():
    """Two."""
    return 2


def _rate():
    return 3


@functools.cache
def rate():
    return _rate()


def at_import():
    return 4


def in_fixture():
    return 5


def in_child():
    return 6


def note(items):
    items.append(7)


LIMIT = at_import()
'''
TESTS = """import subprocess, sys
import pytest
import shop

NOTED = []

@pytest.fixture(scope="session")
def five():
    return shop.in_fixture()

def test_price(): assert shop.price() == 1
def test_tax(): assert shop.tax() == 2
def test_rate_is_set(): assert shop.rate()
def test_rate_is_three(): assert shop.rate() == 3
def test_limit(): assert shop.LIMIT == 4
def test_fixture_is_set(five): assert five
def test_fixture_is_five(five): assert five == 5
def test_child(): subprocess.run([sys.executable, "-c", "import shop; assert shop.in_child() == 6"], env={}, check=True)
def test_first(): NOTED.append(0)
def test_second():
    shop.note(NOTED)
    assert NOTED == [0, 7]
"""


def checked(folder, files=None, command=PYTEST):
    """A case in which the whole suite has run once."""
    project = Project(folder, files or {"shop.py": SHOP, "test_shop.py": TESTS, "rates.csv": "1\n"}, command)
    project.write({"shop.py": edited("", "")})
    assert project.check()["status"] == "passed"
    return project


def edited(old, new):
    return SHOP.replace("return 1", "return 1 + 0").replace(old, new)


def quickly(project, files):
    project.write(files)
    outcome = project.check("--quick")
    (check,) = outcome["checks"]
    return outcome["status"], check["passed"] + check["failed"], check["narrowed"], " ".join(outcome["disclosures"])


def test_only_the_tests_that_reach_an_edit_run_and_that_opens_no_gate(tmp_path):
    project = checked(tmp_path)
    status, ran, narrowed, said = quickly(project, {"shop.py": edited("return 2", "return 1 + 1")})
    assert (status, ran, narrowed) == ("passed", 2, True) and "only the tests that reach" in said
    project.commit({})
    assert project.outcome("gate", "--base", "main")["status"] == "failed"


@pytest.mark.slow
def test_it_misses_no_bug_and_invents_none(tmp_path):
    project = checked(tmp_path)
    for old, new, expected, reason in [
        ("return 2", "return 0", ("failed", 2, True), "only the tests that reach"),
        ("return 6", "return 0", ("failed", 2, True), "only the tests that reach"),
        ("append(7)", "append(3 + 4)", ("passed", 10, False), "needs others to run before it"),
        ("return 3", "return 9", ("failed", 10, False), "any test may depend"),
        ("return 5", "return 9", ("failed", 10, False), "any test may depend"),
        ("= at_import()", "= 9", ("failed", 10, False), "outside the body of a function"),
    ]:
        *found, said = quickly(project, {"shop.py": edited(old, new)})
        assert tuple(found) == expected and reason in said, new
    assert "any test may read rates.csv" in quickly(project, {"shop.py": SHOP, "rates.csv": "2\n"})[3]


@pytest.mark.slow
def test_the_stop_hook_runs_only_those_tests(tmp_path):
    project = checked(tmp_path)
    project.policy["hook"] = {"run": "check"}
    project.write({"shop.py": edited("return 2", "return 0")})
    assert "test_tax" in project.run("hook", "stop", stdin=json.dumps({"cwd": str(project.root)})).stdout
    assert json.loads(project.run("show", "--json").stdout)["checks"][0]["narrowed"]


@pytest.mark.slow
def test_unittest_runs_the_classes_that_reach_it(tmp_path):
    case = "class {0}(unittest.TestCase):\n    def test_it(self):\n        assert shop.{1}\n"
    tests = "import unittest, shop\n" + case.format("Price", "price() == 1") + case.format("Tax", "tax() == 2")
    project = checked(tmp_path, {"shop.py": SHOP, "test_shop.py": tests}, f"{PYTHON} -m unittest")
    assert quickly(project, {"shop.py": edited("return 2", "return 0")})[:3] == ("failed", 1, True)


@needs("node")
@pytest.mark.slow
def test_node_goes_by_imports_once_the_case_has_a_whole_run(tmp_path):
    test = "require('node:test')('is one', () => require('node:assert').equal(require('./{}'), 1));\n"
    files = {f"{name}.js": "module.exports = 1;\n" for name in "ab"}
    files |= {f"{name}.test.js": test.format(name) for name in "ab"}
    project = Project(tmp_path, files | {"package.json": "{}"}, "node --test")
    assert "no earlier run" in quickly(project, {"a.js": "module.exports = 2 - 1;\n"})[3]
    assert quickly(project, {"b.js": "module.exports = 2;\n"})[:3] == ("failed", 1, True)


@pytest.mark.slow
def test_a_long_suite_shows_its_first_failure_early_and_still_runs_whole(tmp_path):
    slow = "import time, pytest\n@pytest.mark.parametrize('n', range(20))\ndef test_slow(n): time.sleep(0.25)\n"
    project = checked(tmp_path, {"shop.py": SHOP, "test_shop.py": TESTS, "test_slow.py": slow})
    project.write({"shop.py": edited("return 2", "return 0")})
    done = project.run("check", "--base", "main", "--json")
    assert "test_shop.py::test_tax fails: assert 0 == 2" in done.stderr and '"passed": 29' in done.stdout


@pytest.mark.parametrize(
    ("old", "new", "lines", "is_all"),
    [
        ("return 2", "x = 2\n    return x", [8], True),
        ("return _rate()", "return 0", [17], True),
        ("Two.", ">>> tax()", [], False),
        ("return 4", "yield 4", [22], False),
        ("def tax()", "def tax(x=1)", [], False),
        ("def price():\n    return 1", "def price(): return 1", [4], False),
        ("return 2", "return (", [], False),
        ("\n", "\r\n", [], True),
    ],
)
def test_an_edit_is_traced_to_the_bodies_of_functions(old, new, lines, is_all):
    assert edited_functions(SHOP.encode(), SHOP.replace(old, new).encode()) == (lines, is_all)


def test_it_cannot_be_combined_with_flags_that_need_other_runs(project):
    done = project.run("check", "--quick", "--refactor")
    assert done.returncode == 2 and "--quick" in done.stderr
