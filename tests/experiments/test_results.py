"""What the runs of the head and the base add up to."""

import shlex

import pytest
from changes import open_change
from harness import PYTEST, PYTHON, Project
from sample import BASE, CHANGE, SOURCE, TESTS

from demur.core.pin import Edit
from demur.core.policy import Check
from demur.experiments.reproduction import broken_by
from demur.experiments.results import gather

OLD = {"test_old.py": "def test_old():\n    assert 1 == 2\n"}
BUG = {"shop.py": SOURCE.replace("sum", "len")}
EXIT_CODE = f"{PYTHON} -c 'import shop; assert shop.total([1, 2]) == 3'"
DATABASE = "import pytest\n@pytest.fixture\ndef db(): raise ConnectionRefusedError\ndef test_db(db): pass\n"
ANY_WORDS = "import random, string; exit('cannot fetch ' + ''.join(random.sample(string.ascii_uppercase, 9)))"
ALONE = "def test_luck(request):\n    assert request.config.option.keyword\n"  # passes only when it is selected


def evidence_of(tmp_path, base, head, command=PYTEST, **policy):
    project = Project(tmp_path, BASE | base)
    project.commit(head)
    with open_change(project, command, **policy) as opened:
        return gather(opened.change, opened.runner)


def raised(evidence):
    assert all("\n" not in each.message and each.action for each in evidence.objections)
    return sorted(f"{each.code}:{each.effect}" for each in evidence.objections)


FAILED, NOT_RUN, ALREADY = "tests_failed:fail", "tests_not_run:incomplete", "already_failing:note"
CASES = {
    "green": ({}, CHANGE, []),
    "old failure": (OLD, CHANGE, [ALREADY]),
    "old failure, moved": (OLD, {"test_old.py": None, "test_moved.py": OLD["test_old.py"]}, [ALREADY]),
    "new failure beside an old one": (OLD, BUG, [ALREADY, FAILED]),
    "new failing test": ({}, OLD, [FAILED]),
    "no longer loads": ({}, {"shop.py": "def ("}, [FAILED]),
    "conftest no longer loads": ({"conftest.py": "import shop\n"}, {"shop.py": "def ("}, [FAILED]),
    "untouched file loads on neither side": ({"test_x.py": "import nowhere\n"}, CHANGE, [ALREADY]),
    "changed file loads on neither side": ({"test_x.py": "import nope\n"}, {"test_x.py": "import nope, os"}, [NOT_RUN]),
    "database is down": ({"test_db.py": DATABASE}, CHANGE, [NOT_RUN]),
    "all skipped": ({}, {"test_shop.py": "import pytest\npytestmark = pytest.mark.skip\n" + TESTS}, [NOT_RUN]),
    "no test left": ({}, {"test_shop.py": None}, [NOT_RUN]),
    "new dependency": ({}, {"requirements.txt": "beautifulsoup9>=4\n", "shop.py": "import bs9\n" + SOURCE}, [NOT_RUN]),
    "own module is gone": ({}, {"requirements.txt": "shop-tools>=4\n", "shop.py": None}, [FAILED]),
    "crash": ({}, {"shop.py": "import os\ndef total(prices): os._exit(9)\n"}, [FAILED]),
    "quiet exit": ({}, {"shop.py": "import os\ndef total(prices): os._exit(0)\n"}, [NOT_RUN]),
    "passes only alone": ({}, {"test_luck.py": ALONE}, [FAILED]),
    "fails alone on the base": (
        {
            "test_z.py": "import shop\nS = []\ndef test_a(): S.append(1)\n"
            "def test_b(): assert S[0] and shop.total([]) == 0"
        },
        {"shop.py": SOURCE.replace("sum(prices)", "sum(prices) or None")},
        [FAILED],
    ),
}


@pytest.mark.parametrize(("base", "head", "expected"), CASES.values(), ids=CASES)
def test_who_is_to_blame(tmp_path, base, head, expected):
    assert raised(evidence_of(tmp_path, base, head)) == expected


@pytest.mark.parametrize(
    ("command", "head", "expected"),
    [
        ("no-such-runner {junit}", CHANGE, [NOT_RUN]),
        ("no-such-runner", CHANGE, [NOT_RUN]),
        ("true {junit}", CHANGE, [NOT_RUN]),
        ("echo '<testsuite><testcase' > {junit}", CHANGE, [NOT_RUN]),
        (EXIT_CODE, CHANGE, []),
        (EXIT_CODE, BUG, [FAILED]),
        ("false", CHANGE, [NOT_RUN]),
        (f"{PYTEST} && false", CHANGE, [ALREADY]),
        (f"{PYTEST} && {PYTHON} -c {shlex.quote(ANY_WORDS)}", CHANGE, [NOT_RUN]),
        (f"{PYTEST} && ! grep -q shipping shop.py", CHANGE, [FAILED]),
    ],
)
def test_commands(tmp_path, command, head, expected):
    assert raised(evidence_of(tmp_path, {}, head, command)) == expected


def test_timeout_names_its_setting(tmp_path):
    (late,) = evidence_of(tmp_path, {}, CHANGE, "sleep 60", timeout=0.2).objections
    assert late.code == "tests_not_run" and "tests.timeout" in late.action


def test_an_old_failure_that_stops_the_suite_is_no_pass(tmp_path):
    base = OLD | {"test_a.py": "def test_a(): pass", "run.sh": f"{PYTHON} -m pytest -x --junitxml=$1"}
    assert raised(evidence_of(tmp_path, base, BUG, "sh run.sh {junit}")) == [ALREADY, NOT_RUN]


def test_rows_of_one_function_are_one_objection(tmp_path):
    rows = "import pytest, shop\n@pytest.mark.parametrize('n', [1, 2, 3])\ndef test_one(n): assert shop.total([n]) == n"
    evidence = evidence_of(tmp_path, {"test_shop.py": rows}, BUG)
    (failed,) = evidence.objections
    assert failed.message.startswith("test_one fails in 2 cases: assert 1 == 2")
    assert failed.path == "test_shop.py" and "test_one[3]" in failed.detail
    assert (evidence.summaries[0].passed, evidence.summaries[0].failed) == (1, 2)


@pytest.mark.parametrize(
    ("lint", "expected"), [("! grep shipping shop.py", [FAILED]), ("false", [ALREADY]), ("no-such-linter", [NOT_RUN])]
)
def test_lint_counts_when_it_newly_fails(tmp_path, lint, expected):
    assert raised(evidence_of(tmp_path, {}, CHANGE, EXIT_CODE, checks=[Check("lint", lint)])) == expected


def test_source_that_no_check_covers_starts_them_all_and_is_named(tmp_path):
    checks = [Check("web tests", "! grep shipping shop.py", paths=("web/**",))]
    evidence = evidence_of(tmp_path, {"web/app.js": ""}, CHANGE, None, checks=checks)
    assert raised(evidence) == ["not_covered:note", FAILED] and "shop.py" in evidence.objections[-1].message


def test_prose_alone_runs_no_detected_suite(tmp_path):
    evidence = evidence_of(tmp_path, {"test_shop.py": "import nowhere"}, {"docs/guide.md": "Words.\n"}, None)
    assert (evidence.objections, evidence.checks) == ((), ())


def test_project_with_no_tests(tmp_path):
    project = Project(tmp_path, {"shop.py": SOURCE})
    project.commit(BUG)
    with open_change(project) as opened:
        assert raised(gather(opened.change, opened.runner)) == ["no_tests:note"]


def test_a_green_head_is_the_only_run(project):
    with open_change(project, PYTEST) as opened:
        assert gather(opened.change, opened.runner).has_tests
        assert len(opened.progress.lines) == 1


def test_what_a_reviewers_edit_breaks(project):
    with open_change(project, PYTEST) as opened:
        evidence = gather(opened.change, opened.runner)

        def broken(old, new, path="shop.py"):
            edit = Edit(path, CHANGE["shop.py"].replace(old, new).encode())
            return broken_by(opened.runner, evidence, opened.change.head.edited(edit))

        assert broken("> 50", ">= 50") == ()
        assert broken("> 50", "> 5") == ("test_shop.py::test_shipping",)
        assert broken("", "", path="../outside.py") == ("tests",)


def test_a_file_named_after_errors_is_not_taken_for_the_cause(tmp_path):
    lint = "test ! -f errors.py || { echo ' --> src/errors.py:1'; echo '1 file would be reformatted'; exit 1; }"
    (failure,) = (
        each for each in evidence_of(tmp_path, {}, {"errors.py": ""}, lint).objections if each.effect == "fail"
    )
    assert failure.message.endswith("1 file would be reformatted")
