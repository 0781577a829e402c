"""Each criterion's evidence, on real runs; and what a contract requires beside it."""

import json
from types import SimpleNamespace

import pytest
from changes import open_change
from harness import PYTEST, Project
from msgspec.structs import replace
from sample import BASE, CHANGE

from demur.contracts.evidence.criteria import assess
from demur.contracts.evidence.named_tests import NamedTests
from demur.contracts.evidence.requirements import requirements, screens, trace_objections
from demur.core.contract import AS_ASKED, Contract, Criterion, Named
from demur.core.report import Assessment, Citation
from demur.core.runs import Evidence
from demur.experiments.checks import all_checks
from demur.experiments.results import gather
from demur.scans.tests.written import WrittenTests

MORE = """import pytest


@pytest.mark.skip
def test_ac_2_skipped(): ...


def test_broken():
    assert False


def test_ac_30_other(): ...


class TestRows:
    @pytest.mark.parametrize("n", [1, 2])
    def test_ac_4_row(self, n): ...
"""
FILES = {
    "tests/test_more.py": MORE,
    "go/a.go": 'package a\n\nfunc f() {\n\tfmt.Println("a")\n}\n',
    "java/A.java": "class A { void f() { System.exit(1); } }\n",
    "web/a.ts": "console.log(1);\n",
    "app/(shop)/cart.ts": "alert(1);\n",
    "app/$id.ts": "alert(1);\n",
    "run.sh": "echo a\n",
    "odd/a.js": "function ( {{\n",
}
CITED = (Citation("shop.py", 5, "def shipping(amount):"),)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("criteria"), BASE)
    project.commit(CHANGE | FILES)
    with open_change(project, PYTEST) as opened:
        yield opened, gather(opened.change, opened.runner)


def judge(run, *named, id="AC-1", level="MUST", views=(), final=True, text="It holds."):
    criterion = Criterion(id, text, level, tuple(Named(*each.split(": ", 1)) for each in named))
    opened, evidence = run
    tests = NamedTests(all_checks(opened.change, opened.policy), evidence, WrittenTests(opened.change))
    (result,), objections = assess(Contract(criteria=(criterion,)), opened.change, opened.runner, tests, views, final)
    assert bool(result.gap) == bool(result.action) == bool(objections) == (result.status != "pass")
    return result, [(each.id, each.code, each.effect) for each in objections]


STATUSES = {
    "pass": """test: test_shop.py::test_shipping | test: test_shipping | test: *shipping* | test: test_shop.py
        | test: TestRows | test: test_more.py::test_ac_4_row | test: TestRows::test_ac_4_row[2] | test: test_ac_*
        | command: test -f shop.py | rule: sum($A) | rule: no print($$$) in *.py | rule: def shipping($$$) in shop.py
        | rule: no console.log($$$) in *.ts, *.go, !web/ | rule: fmt.Println($A) in go/
        | rule: no print($$$) in tests, web | rule: no $A in prices in *.py | rule: no rm -rf $A in *.sh""",
    "fail": """test: test_ship | test: other.py::test_shipping | test: test_broken | test: test_* | command: exit 3
        | test: TestRows::test_ac_4_row[12] | rule: no sum($A) in ./shop.py | rule: print($$$) in *.py
        | rule: no fmt.Println($A) in go/ | rule: no System.exit($A) in java/ | rule: no console.log($$$)
        | file: docs/none.md | rule: no console.log($$$) in web | rule: no alert($A) in app/(shop)/cart.ts
        | rule: no alert($A) in app/$id.ts""",
    "not_verified": """test: test_ac_2_skipped | command: no-such-program | rule: no print($$$) in typo/**
        | rule: no print((( in *.py | rule: no eval($A) in odd/ | rule: no sum($A) in typo
        | rule: no sum or len | rule: no sum($A), len($A) in *.py
        | rule: no calls to sum in *.py, *.sh | rule: no sum($A) in tests, shpo.py | file: shop.py""",
}


@pytest.mark.parametrize(
    ("named", "status"), [(named.strip(), status) for status, rows in STATUSES.items() for named in rows.split("|")]
)
def test_named_evidence(run, named, status):
    assert judge(run, named)[0].status == status


def test_tags(run):
    statuses = [judge(run, id=id)[0].status for id in ("AC-2", "AC-3", "AC-4", "4")]
    assert statuses == ["not_verified", "not_verified", "pass", "not_verified"]


def test_objections(run):
    result, objections = judge(run, "test: test_total", "test: test_broken", final=False)
    assert (result.status, objections) == ("partial", [("AC-1", "criterion_failed", "fail")])
    assert judge(run)[1] == [("AC-1", "criterion_unverified", "incomplete")]
    assert judge(run, final=False)[1] == [("AC-1", "criterion_unverified", "note")]
    assert judge(run, "test: test_broken", level="MAY")[1] == [("AC-1", "criterion_unmet", "note")]


@pytest.mark.parametrize(("text", "status"), [("It holds.", "pass"), (AS_ASKED.text, "partial")])
def test_a_reviewer_can_fail_a_whole_request_whose_tests_pass(run, text, status):
    views = [Assessment("AC-1", "fail", citations=CITED)]
    assert judge(run, "test: test_shipping", views=views, text=text)[0].status == status


def test_what_was_not_run_is_not_verified(run):
    idle = SimpleNamespace(**vars(run[0]) | {"runner": None}), Evidence()
    for named in ("test: test_total", "command: true"):
        assert judge(idle, named)[1] == [("AC-1", "criterion_unverified", "note")]
    by_exit_code = run[0], Evidence(head=(replace(run[1].head[0], tests=None),))
    assert judge(by_exit_code, "test: test_total")[0].status == "not_verified"


@pytest.mark.parametrize(
    ("named", "view", "status"),
    [
        ((), {"test": "test_shipping"}, "pass"),
        ((), {"citations": CITED}, "pass"),
        ((), {}, "not_verified"),
        ((), {"test": "*shipping"}, "not_verified"),
        ((), {"test": "test_invented", "citations": CITED}, "not_verified"),
        ((), {"test": "test_ac_2_skipped"}, "not_verified"),
        ((), {"test": "test_broken"}, "fail"),
        ((), {"status": "fail", "citations": CITED}, "fail"),
        ((), {"status": "partial", "citations": CITED}, "partial"),
        ((), {"status": "fail"}, "not_verified"),
        (("file: shop.py",), {"citations": CITED}, "pass"),
        (("file: test_shop.py",), {"citations": CITED, "test": "test_total"}, "not_verified"),
        (("test: test_refund",), {"citations": CITED, "test": "test_total"}, "fail"),
    ],
)
def test_a_reviewers_proposal_is_checked(run, named, view, status):
    result, _ = judge(run, *named, views=[Assessment(**{"id": "AC-1", "status": "pass", **view})])
    assert result.status == status
    assert all(shown.judged for shown in result.evidence if shown.holds)


def test_a_cited_dissent_stands_in_any_order(run):
    views = [Assessment("AC-1", "pass", test="test_total"), Assessment("AC-1", "fail", citations=CITED)]
    assert judge(run, views=views) == judge(run, views=views[::-1])
    assert judge(run, views=views)[1] == [("AC-1", "criterion_failed", "fail")]


def test_requirements(run, tmp_path):
    def codes(ux_heavy, round=2, tools=()):
        contract = Contract(criteria=(), ux_heavy=ux_heavy, tools=tools, source=str(tmp_path / "a.md"))
        return [each.code for each in requirements(run[0].change.repository.root, contract, None, round)]

    def save(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)

    def trace(verdict):
        step = {"action": "Pay", "expected": "Thanks", "observed": "Thanks", "verdict": verdict}
        save("Traces/iter-2/pay.json", json.dumps({"steps": [step]}).encode("utf-8-sig"))

    assert codes("false", tools=("Git", "no-such-program")) == ["tool_missing"]
    save("screens/2/dark/cart.png", b"")
    assert codes("minor") == ["coverage_gap"]
    save("screens/2/light/cart.png", b"\x89PNG\r\n\x1a\n")
    assert (codes("minor"), codes("true")) == ([], ["coverage_gap"] * 2)
    save("screens/2/dark/cart.png", b"\x89PNG\r\n\x1a\n")
    trace("FAIL")
    assert codes("true") == ["paperwork"]
    trace("PASS")
    assert (codes("true"), len(screens(tmp_path, 2)), list(trace_objections(tmp_path, 2))) == ([], 2, [])
    assert codes("true", round=3) == ["coverage_gap"] * 2
    save("Traces/iter-2/empty.json", b'{"steps": []}')
    assert codes("true") == ["coverage_gap"] and "empty.json" in next(trace_objections(tmp_path, 2)).message


def test_gaps(project):
    assert project.run("gaps").returncode == 2
    text = "## Done when\n- Priced. `test: test_shipping`\n- Refunds \x1b[2Jwork. `test: test_refund`\n"
    project.review("--contract", project.outside("a.md", text))
    done = project.run("gaps")
    assert done.returncode == 0 and "1 of 2" in done.stdout and "Make the test test_refund exist" in done.stdout
    assert "\x1b" not in done.stdout and "Priced" not in done.stdout
    assert [gap["id"] for gap in json.loads(project.run("gaps", "--json").stdout)["gaps"]] == ["AC-2"]
