"""Engagements and their exports, through the command line."""

import json

import pytest
from engagements import HANDOFF, in_folder, paperwork
from sample import FIXED, NEW_TESTS, finding, modules

pytestmark = pytest.mark.slow


def case(project, *args, exit=0):
    done = project.run("case", *args, "--json")
    assert done.returncode == exit, done.stdout + done.stderr
    return json.loads(done.stdout)


def unmet(report):
    return {check["name"]: check["status"] for check in report["checks"] if check["status"] != "pass"}


def sign_off(project, outcome):
    rules = ["--rule", "too_clean=ACKNOWLEDGED"] if outcome["signals"] else []
    return project.outcome("decide", "proceed", *rules)


@pytest.fixture
def work(bare):
    bare.reviewer("openai")
    bare.reviewer("google")
    bare.commit({"shop.py": FIXED, "test_shop.py": NEW_TESTS})
    return bare


def test_a_head_that_is_not_checked_out_brings_its_own_paperwork(work):
    work.policy["tests"]["command"] = "true"
    work.commit(in_folder(paperwork("S") | {"handoff.md": HANDOFF.replace("shop.py", "absent.py")}))
    (work.root / "engagement/plan.md").symlink_to(work.outside("plan.md", "Specialists: 9\n"))
    work.commit({})
    work.git("checkout", "-q", "main")
    outcome = work.check("--head", "work", "--no-run")
    assert outcome["tier"] == "S" and "the contract is the author's own" in outcome["disclosures"]
    assert ["absent.py" in json.dumps(each) for each in outcome["objections"] if each["code"] == "paperwork"] == [True]


@pytest.mark.parametrize(
    ("tier", "checks"),
    [("S", 6), pytest.param("M", 13, marks=pytest.mark.slow), pytest.param("L", 21, marks=pytest.mark.slow)],
)
def test_from_criteria_to_archive(work, tier, checks):
    work.write(in_folder(paperwork(tier)))
    before = case(work, "check")
    assert (before["tier"], len(before["checks"]), before["status"]) == (tier, checks, "not-yet-due")
    outcome = work.review()
    assert outcome.codes == {"sign_off"}
    assert "not-yet-due" in case(work, "archive", exit=1)["problems"][0]
    assert sign_off(work, outcome)["verdict"] == "ACCEPT"
    assert {"acceptance-log.md", "human-directive.md"} < {*case(work, "export", "--as", "engagement")["written"]}
    assert case(work, "export", "--as", "engagement")["written"] == []
    assert unmet(case(work, "check", "engagement")) == {}

    work.write({"shop.py": FIXED + "# later\n"})
    assert not case(work, "archive", exit=1)["archived"]
    work.write({"shop.py": FIXED})
    assert case(work, "archive")["archived"]
    (moved,) = (work.root / "engagement-archived").glob("????-??-??-free-shipping")
    assert "### Verdict: ACCEPT" in (moved / "acceptance-log.md").read_text()
    assert not (work.root / "engagement").exists()
    assert case(work, "list")["cases"] == []


def test_a_later_step_cannot_accept_what_a_person_rejected(work):
    work.write(in_folder(paperwork("S")))
    work.review()
    work.outcome("decide", "reject", "--reason", "Wrong approach.")
    work.write(in_folder({"acceptance-log.md": "## Iteration 1\n\n### Verdict: ACCEPT\n"}))
    assert unmet(case(work, "check", exit=1)) == {"verdict-canonical": "fail"}
    assert not case(work, "archive", exit=1)["archived"]


def test_paperwork_and_scope_sync_stop_a_review_and_cost_no_round(work):
    files = paperwork("M")
    files["criteria.md"] = files["criteria.md"].replace("in the shop", "on the cart page")
    work.write(in_folder(files | {"handoff.md": HANDOFF.replace("shop.py:5", "shop.py:500")}))
    messages = [one["message"].partition(":")[0] for one in work.review()["objections"] if one["code"] == "paperwork"]
    assert messages == ["handoff-paths", "scope sync is required"]
    case(work, "export", "--as", "engagement")
    work.write(in_folder(files))
    case(work, "sync", "--answer", "Nothing on the page changes.")
    outcome = work.review()
    assert (outcome.codes, outcome["round"]) == ({"sign_off"}, 1)


def test_a_rebase_is_no_new_round_and_adds_nothing_to_the_size(work):
    work.write(in_folder(paperwork("M")))
    work.review()
    work.git("checkout", "-q", "main")
    work.write(modules(12))
    work.git("add", "parts")
    work.git("commit", "-qm", "Other work")
    work.git("rebase", "-q", "main", "work")
    report = case(work, "check")
    assert (report["round"], report["status"]) == (1, "not-yet-due")


def test_a_work_order_halts_when_the_tree_changes_after_the_verdict(work):
    order = "---\nid: wo-03\ngate_floor: [tdd]\n---\n## Done =\n- Ships free. `test: test_shop.py::test_shipping`\n"
    assert work.review("--contract", work.outside("wo-03-shipping.md", order))["verdict"] == "ACCEPT"
    case(work, "export", "--as", "verify")
    report = json.loads((work.root / "verify.json").read_text())
    assert (report["verdict"], report["criteria"][0]["ac_id"]) == ("pass", "AC-1")
    assert "blocking=false" in case(work, "export", "--as", "work-order")["summary"]
    work.write({"settings/verify.json": '{"signatures": false}'})  # the project's own, and no export
    assert "blocking=true" in case(work, "export", "--as", "work-order")["summary"]
    assert (work.folder / "wo-03.HALT").exists()


def test_a_review_that_replaced_the_checks_is_not_exported_as_accepted(work):
    work.write(in_folder(paperwork("S")))
    outcome = work.review("--test-command", work.policy["tests"]["command"])
    assert sign_off(work, outcome)["verdict"] == "ACCEPT"
    assert case(work, "export", "--as", "engagement")["summary"] == "round 1: REJECT"
    assert unmet(case(work, "check")) == {}
    case(work, "export", "--as", "verify")
    report = json.loads((work.root / "verify.json").read_text())
    assert report["verdict"] == "gaps" and "--test-command" in report["blockers"][0]["message"]
    work.write(in_folder({"acceptance-log.md": "## Iteration 1\n\n### Verdict: ACCEPT\n"}))
    assert unmet(case(work, "check", exit=1)) == {"verdict-canonical": "fail"}


def test_any_case_is_archived_while_its_evidence_is_at_hand(project):
    assert project.run("case", "archive").returncode == 2
    project.reviewer("openai", findings=[finding(severity="P2", path="extra.py", line=1, quote="LIMIT = 50")])
    project.write({"extra.py": "LIMIT = 50\n"})
    project.review()
    project.write({"extra.py": None})
    project.git("prune", "--expire=now")
    assert "extra.py" in case(project, "archive", exit=1)["problems"][0]
    project.write({"extra.py": "LIMIT = 50\n"})
    assert case(project, "archive")["archived"]
