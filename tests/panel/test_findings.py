"""Mending a reproduction, keeping what is proven in sight, and telling when two findings are one."""

import pytest
import values
from harness import Project
from msgspec.structs import replace
from sample import BASE, BUGGY, FIXED, NEW_TESTS, finding, modules, reproduction

from demur.core.contract import CriterionResult
from demur.core.events import Ruled, Ruling
from demur.core.finding import Proof
from demur.core.report import Assessment, NewFile, Replacement, Reproduction
from demur.core.rules.criteria import without_disproved
from demur.core.rules.resolution import resolve
from demur.core.rules.verdict import settle
from demur.core.runs import Run
from demur.integrations.forges.inline import _body, uncommented

MISSPELT = reproduction("import shop\nassert shop.shiping(50) == 0\n")
OTHER_WORDS = {"title": "The threshold is exclusive", "expected": "No fee there.", "actual": "A fee is added."}
INCLUSIVE = [{"path": "shop.py", "old": "amount > 50", "new": "amount > 49"}]
PROVEN = Proof("fix", "it flips")


@pytest.fixture
def project(tmp_path):
    """Its tests cost nothing to run."""
    project = Project(tmp_path, BASE, "true")
    project.commit({"shop.py": BUGGY})
    return project


def standing(outcome):
    return [(each["id"], each["code"]) for each in outcome["objections"] if each["effect"] != "note"]


@pytest.mark.parametrize(
    ("answer", "codes"),
    [
        ([finding(reproduction=reproduction())], {"finding_confirmed"}),
        pytest.param([finding(reproduction=MISSPELT)], {"finding_unverified"}, marks=pytest.mark.slow),
        pytest.param("no report", {"finding_unverified"}, marks=pytest.mark.slow),
        pytest.param([], set(), marks=pytest.mark.slow),
    ],
    ids=["mended", "unmended", "malformed", "withdrawn"],
)
def test_one_chance_to_mend_a_reproduction(project, answer, codes):
    project.reviewer("openai", findings=[finding(reproduction=MISSPELT)], mended=answer)
    assert project.review().codes == codes
    asked, *repairs = project.calls("mend")
    assert "has no attribute 'shiping'" in asked["prompt"] and len(repairs) == (answer == "no report")


@pytest.mark.slow
def test_mending_leaves_the_verifiers_their_calls(project):
    project.policy["review.max_calls"] = {"S": 2}
    project.reviewer("openai", findings=[finding(reproduction=MISSPELT)])
    project.reviewer("google")
    project.review()
    assert [call["request"]["role"] for call in project.calls()] == ["discover", "verify"]


@pytest.mark.slow
def test_a_regression_waits_for_a_person_whatever_its_severity_until_it_is_mended(tmp_path):
    project = Project(tmp_path, BASE | {"shop.py": FIXED, "test_shop.py": NEW_TESTS}, "true")
    project.commit({"shop.py": BUGGY})
    project.reviewer("openai", findings=[finding(severity="P3", reproduction=reproduction())])
    assert project.review().codes == {"behaviour_changed"}
    assert "1 regression reproduced" in project.run("show", config=False).stdout
    project.reviewer("openai")
    project.commit({"shop.py": BUGGY + "\n"})
    assert standing(project.review()) == [("R1-F1", "behaviour_changed")]
    project.commit({"shop.py": FIXED + "\n"})
    assert project.review()["status"] == "passed"


@pytest.mark.slow
def test_a_finding_keeps_its_id_however_it_is_worded(project):
    minor = finding(
        severity="P3", title="Vague name", line=1, quote="def total(prices):", expected="Sum", actual="Total"
    )
    project.reviewer("openai", findings=[minor, finding(reproduction=reproduction())])
    project.review()
    project.commit({"shop.py": BUGGY + "\n"})
    again = reproduction("from shop import shipping\nassert not shipping(50)\n", INCLUSIVE, "other.py")
    new = minor | {"title": "No docs", "line": 2, "quote": "return sum(prices)", "expected": "Docs", "actual": "None"}
    project.reviewer("openai", findings=[new, finding(reproduction=again, **OTHER_WORDS), minor])
    titles = {each["id"]: each["title"] for each in project.review()["findings"]}
    assert titles == {"R1-F1": "Vague name", "R1-F2": finding()["title"], "R1-F3": "No docs"}


@pytest.mark.slow
def test_two_bugs_that_are_worded_alike_stay_two(project):
    project.commit(modules(3))
    refusing = [{"path": "shop.py", "old": "else 5", "new": "else 5 if amount else 0"}]
    empty = reproduction("import shop\nassert shop.shipping(0) == 0\n", refusing)
    project.reviewer("openai", findings=[finding(reproduction=reproduction())])
    project.reviewer("google", findings=[finding(title="An order of 0 is charged for shipping", reproduction=empty)])
    assert standing(project.review()) == [("R1-F1", "finding_confirmed"), ("R2-F1", "finding_confirmed")]


def proven(title, script, old):
    shown = Reproduction("python r.py", (NewFile("r.py", script),), (Replacement("shop.py", old, "mended"),))
    return values.finding(title=title, reproduction=shown, proof=PROVEN)


@pytest.mark.parametrize(
    ("later", "new"),
    [
        ([proven("Reworded", "a", "y")], []),
        ([proven("Reworded", "b", "x")], []),
        ([values.finding(title="FIRST")], []),
        ([proven("Another", "b", "y")], [0]),
        ([proven("First", "b", "y"), proven("First", "a", "x")], [0]),
    ],
)
def test_one_comment_for_each_finding_even_in_a_new_case(later, new):
    assert uncommented(later, [_body(proven("First", "a", "x"))]) == [later[index] for index in new]


@pytest.mark.parametrize(
    ("fields", "is_overruled", "status", "codes"),
    [
        ({"proof": PROVEN}, False, "fail", {"finding_confirmed", "criterion_failed"}),
        ({"proof": PROVEN, "severity": "P2"}, False, "fail", {"criterion_failed"}),
        ({"proof": PROVEN, "design_change": True}, False, "fail", {"design_change"}),
        ({"proof": PROVEN}, True, "pass", set()),
        ({"proof": PROVEN, "closed": True}, False, "pass", set()),
        ({}, False, "pass", {"finding_unverified"}),
    ],
)
def test_a_criterion_that_a_confirmed_finding_violates_has_failed(fields, is_overruled, status, codes):
    found, raised = resolve(values.finding(criterion="ac-1", **fields), ["shop.py"])
    criteria = tuple(CriterionResult(id, "pass", "MUST", "It holds.") for id in ("AC-1", "AC-2"))
    facts = values.facts(*filter(None, [raised]), findings=(found,), criteria=criteria)
    rulings = (Ruling(raised.key, raised.id, raised.code, "OVERRULED"),) if is_overruled else ()
    outcome = settle(facts, [Ruled("directed", "p", "Dev", rulings=rulings)])
    assert [criterion.status for criterion in outcome.criteria] == [status, "pass"]
    assert {each.code for each in outcome.standing} == codes


def test_a_disproved_claim_does_not_fail_a_criterion():
    said, claim = (Assessment("AC-1", "fail"),), values.finding(criterion="AC-1")
    assert without_disproved(said, [claim]) == without_disproved(said, []) == said
    assert without_disproved(said, [replace(claim, proof=Proof(None, "it passes", Run(0)))]) == ()
