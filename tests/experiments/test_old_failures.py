"""An old failure hides no new one, and stops no honest change."""

import pytest
from changes import open_change
from harness import PYTEST, PYTHON, Project
from sample import BASE, SOURCE, TESTS

from demur.core.pin import Tree
from demur.core.policy import Check
from demur.experiments.checks.steps import steps_of
from demur.experiments.results import gather
from demur.experiments.results.diagnostics import new_diagnostics, new_shortfalls
from demur.repo.git import Repository
from demur.stacks.common.locator import Locator

pytestmark = pytest.mark.slow

BUG = {"shop.py": SOURCE.replace("sum", "len")}
HARMLESS = {"shop.py": f"# Prices.\n{SOURCE}"}
OLD, FAILED, NOT_RUN, FLAKY = "already_failing", "tests_failed", "tests_not_run", "test_flaky"
OTHER = {"test_other.py": "def test_other(): pass\n"}
SECOND_FAILS = f"{TESTS}    assert shop.total([0.1, 0.2]) == 0.3\n"
BY_CHANCE = """import random, uuid, pytest
@pytest.mark.parametrize('code', [uuid.uuid4().hex])
def test_code(code): assert len(code) == 8
def test_dice(): assert random.random() > 1
"""


def codes(tmp_path, base, head, command=PYTEST, **policy):
    project = Project(tmp_path, base)
    project.commit(head)
    with open_change(project, command, **policy) as opened:
        return {each.code for each in gather(opened.change, opened.runner).objections}


@pytest.mark.parametrize(
    ("tests", "head", "expected"),
    [
        pytest.param(SECOND_FAILS, BUG, FAILED, marks=pytest.mark.slow),
        (SECOND_FAILS, HARMLESS | {"test_shop.py": f"import os\n\n{SECOND_FAILS}"}, OLD),
        pytest.param(TESTS.replace("== 3", "== 4"), BUG, FAILED, marks=pytest.mark.slow),
        pytest.param(BY_CHANCE, HARMLESS, OLD, marks=pytest.mark.slow),
        ("import shop\ndef test_share():\n    share = shop.total([1, 1, 3]) / 7\n    assert share == 1\n", BUG, FAILED),
    ],
    ids=["an earlier assertion", "lines move", "other values", "random ids and values", "other decimals"],
)
def test_a_test_that_fails_on_both_sides(tmp_path, tests, head, expected):
    assert codes(tmp_path, BASE | OTHER | {"test_shop.py": tests}, head) == {expected}


def test_an_old_lint_error_hides_no_new_one(tmp_path):
    lint = [Check("lint", f"{PYTHON} -m compileall -q .")]
    assert codes(tmp_path, {"old.py": "def old(:\n"}, {"new.py": "def new(:\n"}, "true", checks=lint) == {FAILED}


@pytest.mark.parametrize(
    ("head", "expected"), [("total = 1\nprint(prices);\n", FAILED), ("\ntotal = 2;\n", OLD)], ids=["swapped", "edited"]
)
def test_a_diagnostic_that_is_mended_excuses_none_with_the_same_words(tmp_path, head, expected):
    lint = [Check("lint", "! grep -Hno ';' a.py")]
    assert codes(tmp_path, {"a.py": "total = 1;\n"}, {"a.py": head}, "true", checks=lint) == {expected}


def test_a_diagnostic_in_the_part_of_the_output_that_is_left_out(tmp_path):
    many = "".join(f"a.txt:{line}: an old complaint\n" for line in range(1000))
    base, head = {"a.txt": many * 2}, {"a.txt": f"{many}a.txt:9: a new one\n{many}"}
    assert codes(tmp_path, base, head, "true", checks=[Check("lint", "cat a.txt; false")]) == {FAILED}


@pytest.mark.parametrize(
    ("then", "expected"),
    [("true", FAILED), ('[ ! -f /dev/stdout ] || rm "$HOME"/../out/junit.xml', NOT_RUN)],
    ids=["read in full", "lost"],
)
def test_a_printed_failure_in_the_part_of_the_output_that_is_left_out(tmp_path, then, expected):
    many = "a test went well\n" * 2000
    base, head = {"a.txt": many * 2}, {"a.txt": f"{many}FAIL total\n{many}"}
    assert codes(tmp_path, base, head, f"cat a.txt; {then}") == {expected}


@pytest.fixture(scope="module")
def locator(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("lint"), dict.fromkeys(("a.py", "b.py", "src/a.js", "src/b.js"), ""))
    with Repository(project.root) as repository:
        yield Locator(repository, Tree("HEAD"), ".")


MYPY = "a.py:{}: error: Name 'x' is not defined\n{}Found {} in 1 file (checked 2 source files)"
RUFF = "F401 `{}` imported but unused\n --> a.py:{}:8\n  |\n1 | {}\n  |\nhelp: Remove it\n"
ESLINT = "> eslint src\n\n/repo/src/{}\n  {}:7  error  'x' is unused  no-unused-vars\n\n1 problem"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("old", "new", "count"),
    [
        (MYPY.format(1, "", "1 error"), MYPY.format(9, "", "1 error"), 0),
        (MYPY.format(1, "b.py:1: error: Bad\n", "2 errors"), MYPY.format(1, "", "1 error"), 0),
        (MYPY.format(1, "b.py:1: error: Bad\n", "2 errors"), MYPY.format(1, "b.py:1: error: Worse\n", "2 errors"), 1),
        (RUFF.format("os", 1, "import os"), RUFF.format("os", 4, "import os  # b.py"), 0),
        (RUFF.format("os", 1, ""), RUFF.format("re", 1, ""), 1),
        (RUFF.format("os", 1, ""), RUFF.format("os", 1, "") * 2, 1),
        (ESLINT.format("a.js", 1), ESLINT.format("a.js", 12), 0),
        (ESLINT.format("a.js", 1), ESLINT.format("b.js", 1), 2),
        ("a.py:1: bad", "Checking b.py\na.py:1: bad\nDone in 2s", 0),
        ("a.py:1: bad", "a.py:1: bad\nTypeError: the plugin crashed", 1),
        ("3 problems", "2 problems", 0),
        ("3 problems", "4 problems", 1),
    ],
)
def test_diagnostics_are_compared_one_by_one(locator, old, new, count, ending):
    assert len(new_diagnostics(old, new.replace("\n", ending), locator, locator, {})) == count


@pytest.mark.parametrize(
    "line",
    [
        "FAIL Required test coverage of 90% not reached. Total coverage: {}%",
        "Coverage failure: total of {} is less than fail-under=90",
        'Jest: "global" coverage threshold for lines (90%) not met: {}%',
        "ERROR: Coverage for lines ({}%) does not meet global threshold (90%)",
        "Line coverage ({}%) is below the expected minimum coverage (90.00%).",
    ],
)
def test_coverage_may_not_fall_further(line):
    old = line.format(80.5)
    assert new_shortfalls(old, old) == new_shortfalls(old, line.format(85)) == []
    assert new_shortfalls(old, line.format(79)) and new_shortfalls("", old)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("a 2>&1 && b '&&' && (c && d)", ["a 2>&1", "b '&&'", "(c && d)"]),
        ("cd web && a && b | c", ["cd web && a", "cd web && b | c"]),
        ("a && b || c", []),
        ("if a && b; then c; fi", []),
        ("a", []),
    ],
)
def test_steps(locator, command, expected):
    assert [step.command for step in steps_of(Check("tests", command), locator)] == expected


def test_a_step_repeats_only_the_steps_that_may_prepare_it(locator):
    steps = steps_of(Check("tests", "tsc && xo --fix && eslint . && ava && tsd && c8 report"), locator)
    assert [step.before for step in steps[-2:]] == [("tsc", "xo --fix"), ("tsc", "xo --fix", "ava")]


OK, BAD = "", '<failure message="wrong total"/>'


def case(name, inner=OK, owner="cart", marks=""):
    return f'<testcase classname="{owner}" name="{name}" {marks}>{inner}</testcase>'


def suite(*cases, name="all", marks=""):
    return f'<testsuite name="{name}" {marks}>{"".join(cases)}</testsuite>'


def run_of(*suites, code=0, prints=""):
    return {"report.xml": f"<testsuites>{''.join(suites)}</testsuites>", "end.sh": f"echo '{prints}'; exit {code}"}


def namesakes(owner, **suites):
    return "".join(suite(case("empty", inner, owner), name=name) for name, inner in suites.items())


REPORT = "cat report.xml > {junit} && sh end.sh"
GREEN, RED = suite(case("adds")), suite(case("adds"), case("legacy", BAD))
RETRIED = suite(case("adds", BAD), case("adds"))
LOW = "ERROR: Coverage for lines ({}%) does not meet global threshold (90%)"
REPORTS = {
    "a retry": (run_of(RETRIED), run_of(RETRIED), {FLAKY}),
    "Surefire's retry": (*[run_of(suite(case("adds", '<flakyFailure message="late"/>')))] * 2, {FLAKY}),
    "flaky, then broken": (run_of(RETRIED), run_of(suite(case("adds", BAD) * 3), code=1), {FAILED}),
    "colours": ({}, run_of(suite(case("adds", "<system-out>\x1b[32mup\x1b[0m\x00&#27;&#x7;</system-out>"))), set()),
    "notrun": ({}, run_of(suite(case("adds", marks='status="notrun" result="suppressed"'))), {NOT_RUN}),
    "skipped": ({}, run_of(suite(case("adds", marks='status="run" result="skipped"'))), {NOT_RUN}),
    **{
        f"one name in two suites{owner}": (
            run_of(namesakes(owner, Cart=OK, Tax=BAD), code=1),
            run_of(namesakes(owner, Bag=OK, Cart=BAD, Tax=OK), code=1),
            {FAILED},
        )
        for owner in ("", ", one class")
    },
    "a suite's error": (run_of(RED, code=1), run_of(RED, suite("<error/>", name="tax"), code=1), {OLD, FAILED}),
    "a counted error": (run_of(RED, code=1), run_of(RED, suite(name="tax", marks='errors="1"'), code=1), {OLD, FAILED}),
    "another exit code": (run_of(RED, code=1), run_of(RED, code=139), {OLD, FAILED}),
    "coverage falls": (run_of(RED, code=1), run_of(RED, code=1, prints=LOW.format(80)), {OLD, FAILED}),
    "coverage was lower": (*(run_of(GREEN, code=1, prints=LOW.format(n)) for n in (70, 80)), {OLD}),
    "stopped early": ({}, run_of(GREEN, prints="The forked VM terminated without saying goodbye"), {NOT_RUN}),
}


@pytest.mark.parametrize(("base", "head", "expected"), REPORTS.values(), ids=REPORTS)
def test_reports_are_read_as_they_are_meant(tmp_path, base, head, expected):
    assert codes(tmp_path, base | HARMLESS, head | BUG, REPORT.replace(" &&", ";")) == expected


@pytest.mark.parametrize(("encoding", "codec"), [("UTF-16", "utf-16"), ("ISO-8859-1", "latin-1"), ("UTF-16", "utf-8")])
def test_a_report_is_read_in_its_encoding(tmp_path, encoding, codec):
    report = f'<?xml version="1.0" encoding="{encoding}"?>{suite(case("café"))}'
    project = Project(tmp_path, {"report.txt": report.encode(codec)})
    project.commit(BUG)
    with open_change(project, "cat report.txt > {junit}") as opened:
        assert [test.id for test in gather(opened.change, opened.runner).head[0].tests] == ["cart::café"]


TESTING = "sh -c 'cat report.xml > $0; sh end.sh' {junit}"
TIDY = {"tidy": "echo shop.py:1:80: too long; exit 1"}
LINT = "sh -c 'echo built > out; echo shop.py:1: too long; exit 1' && cat out"


@pytest.mark.parametrize(
    ("command", "base", "head", "expected"),
    [
        (f"{TESTING} && grep sum shop.py", run_of(RED, code=1), BUG, {OLD, FAILED}),
        (f"{TESTING} && grep sum shop.py", run_of(RED, code=1), HARMLESS, {OLD}),
        (f"{LINT} && {TESTING}", run_of(GREEN), HARMLESS, {OLD}),
        (f"exit 1 && {TESTING}", run_of(GREEN), run_of(RED, code=1), {OLD, FAILED}),
        (f"sh tidy test && {TESTING}", run_of(GREEN) | TIDY, HARMLESS, {OLD}),
        (f"{LINT} && {TESTING}", run_of(GREEN), run_of(RED, code=1), {OLD, FAILED}),
    ],
)
def test_a_step_runs_though_an_old_failure_comes_first(tmp_path, command, base, head, expected):
    assert codes(tmp_path, BASE | base, head, command) == expected


def test_a_tool_that_crashes_on_both_sides_has_checked_nothing(tmp_path):
    lint = [Check("lint", "echo 'TypeError: no such rule'; false")]
    assert codes(tmp_path, BASE, HARMLESS, "true", checks=lint) == {NOT_RUN}
