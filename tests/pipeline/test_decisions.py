"""Rulings, sign-off, rounds and the gate, beyond the acceptance cases."""

import json
import os
import pty
import subprocess
import termios
import time

import pytest
from harness import Project
from sample import BASE, BUGGY, CHANGE, CONFIRM, FIXED, NEW_TESTS, REJECT, finding, modules, reproduction

import demur

pytestmark = pytest.mark.slow

NEW_VALUES = {"shop.py": BUGGY.replace("else 5", "else 6"), "test_shop.py": NEW_TESTS.replace("== 5", "== 6")}


def gate(project):
    return project.run("gate", "--base", "main")


def log(project):
    return b"".join(path.read_bytes() for path in (project.root / ".git/demur").glob("cases/*/log.jsonl"))


@pytest.fixture
def shop(tmp_path):
    return Project(tmp_path, BASE | CHANGE)


@pytest.fixture
def signing(project):
    """High risk, three seats that find nothing, and a sign-off: three too-clean signals."""
    project.commit({"auth.py": "A = 1\n"})
    project.policy["review"]["sign_off"] = ["M"]
    project.reviewer("openai")
    return project


# Five ways in which work is wrongly accepted elsewhere


def test_no_later_step_turns_a_rejection_into_accept(project):
    project.review()
    project.run("decide", "reject", "--reason", "Wrong approach.")
    assert project.outcome("decide", "proceed")["verdict"] == "REJECT"
    assert project.review("--case", "fresh")["verdict"] == "ACCEPT" and gate(project).returncode == 1
    project.commit({"shop.py": BUGGY + "\n"})
    assert project.review().codes == {"sign_off"}
    assert project.outcome("decide", "proceed")["verdict"] == "ACCEPT"


def test_one_of_five_reviewers_is_no_panel(project):
    project.commit(modules(11))
    project.reviewer("openai")
    for family in ("google", "mistral", "meta", "qwen"):
        project.reviewer(family, exit=1)
    assert [seat["status"] for seat in project.review()["seats"]].count("complete") == 1
    assert project.outcome("decide", "proceed")["status"] == "incomplete"


def test_rulings_count_by_id_and_not_by_number(signing):
    first, second, third = (signal["id"] for signal in signing.review()["signals"])
    before = log(signing)
    done = signing.run("decide", "proceed", *(f"--rule={id}=ACKNOWLEDGED" for id in (first, second, first)))
    assert done.returncode == 2 and third in done.stderr and log(signing) == before
    assert signing.outcome("decide", "proceed", "--rule", "too_clean=acknowledged")["verdict"] == "ACCEPT"


def test_a_report_of_white_space_is_no_review(project):
    project.reviewer("openai", raw=" \n\t\n")
    assert project.review().codes == {"seat_failed"} and gate(project).returncode == 1


def test_the_tree_may_not_change_after_the_verdict(project):
    project.review()
    project.write({"late.txt": "Later.\n"})
    assert "changed after" in gate(project).stdout


# Rulings


@pytest.mark.parametrize(
    ("args", "word"),
    [
        (["directed", "--overrule", "X-123", "--reason", "No."], "X-123"),
        (["directed", "--overrule", "test_changed"], "--reason"),
        (["directed", "--overrule", "test_changed", "--sustain", "test_changed", "--reason", "Hm."], "both"),
        (["reject"], "--reason"),
    ],
)
def test_a_bad_ruling_changes_no_record(shop, args, word):
    shop.commit({"test_shop.py": BASE["test_shop.py"]})
    shop.check("--no-run")
    before, done = log(shop), shop.run("decide", *args)
    assert done.returncode == 2 and word in done.stderr and log(shop) == before


def test_a_ruling_on_a_check_holds_in_a_review_and_forces_a_reviewer(shop):
    shop.commit(NEW_VALUES)
    ruled = shop.outcome("decide", "directed", "--overrule", shop.check().id_of("test_changed"), "--reason", "Meant.")
    assert (ruled["status"], ruled["verdict"]) == ("passed", None)
    assert shop.review().codes == {"no_reviewer"}
    assert shop.review("--attended")["verdict"] == "ACCEPT"


def test_a_sustained_suggestion_fails_and_is_carried(project):
    project.reviewer("openai", findings=[finding(severity="P3")])
    project.review()
    assert project.outcome("decide", "directed", "--sustain", "R1-F1", "--reason", "It matters.")["status"] == "failed"
    project.reviewer("openai")
    project.commit({"shop.py": BUGGY + "\n"})
    assert project.review()["status"] == "failed"
    project.reviewer("google", ruling=REJECT | {"trace": [{"path": "shop.py", "line": 7, "quote": ">= 50"}]})
    project.commit({"shop.py": FIXED})
    assert project.review()["verdict"] == "ACCEPT"


def test_proceed_confirms_the_judges_drafts(signing):
    ids = [signal["id"] for signal in signing.review()["signals"]]
    signing.reviewer("google", report={"drafts": [{"id": id, "marker": "ACKNOWLEDGED"} for id in ids]})
    signing.policy["reviewers.google"]["size"] = "small"
    (signing.root / ".git/demur/jobs").rename(signing.folder / "old-jobs")
    assert signing.review().codes == {"sign_off"}
    judge = signing.calls("judge")[-1]
    assert judge["family"] == "google" and "openai" not in judge["prompt"]
    assert signing.outcome("decide", "proceed")["verdict"] == "ACCEPT"


def test_siding_with_a_finder_overrides_the_verifier(signing):
    signing.reviewer("openai", findings=[finding()])
    signing.reviewer("google", ruling=REJECT)
    assert signing.review().codes == {"sign_off"}
    assert signing.outcome("decide", "directed", "--rule", "R1-F1=SIDED WITH openai").codes == {"finding_confirmed"}
    assert signing.outcome("decide", "directed", "--overrule", "R1-F1", "--reason", "A slip.").codes == {"sign_off"}


def test_no_judge_is_paid_once_the_work_has_moved(signing):
    signing.reviewer("openai", write={str(signing.root / "late.txt"): "Later.\n"})
    assert "drift" in signing.review().codes and signing.calls("judge") == []


@pytest.mark.parametrize("no_color", ["", "1"])
def test_one_key_for_each_decision_at_a_terminal(shop, no_color):
    shop.env["NO_COLOR"] = no_color
    shop.policy["review"]["sign_off"] = ["S"]
    shop.commit(NEW_VALUES)
    shop.review()
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(shop.command("decide"), cwd=shop.root, env=shop.env, **streams) as decide:
        screen = b""
        for question in (b"despite", b"The whole change", b"ACCEPT"):
            while question not in screen:
                screen += os.read(ours, 1 << 16)
            while question != b"ACCEPT" and termios.tcgetattr(theirs)[3] & termios.ICANON:
                time.sleep(0.01)  # a key that comes before the terminal is raw is thrown away
            os.write(ours, b"a")
    assert decide.returncode == 0 and b"== 5" in screen and b"== 6" in screen
    assert (b"\x1b[" in screen) == (not no_color)


# Rounds


def test_a_rebase_keeps_reports_and_sign_off(project):
    project.policy["review"]["sign_off"] = ["S"]
    project.reviewer("openai")
    project.review()
    project.run("decide", "proceed")
    project.git("checkout", "-q", "main")
    project.commit({"later.py": "LATER = 1\n"})
    project.git("rebase", "-q", "main", "work")
    assert gate(project).returncode == 1
    again = project.review()
    assert (again["verdict"], again["round"], len(project.calls())) == ("ACCEPT", 1, 1)


def test_a_later_round_reads_only_what_changed_and_skips_taken_ids(project):
    project.reviewer("openai", findings=[finding(reproduction=reproduction())])
    project.review()
    other = finding(
        title="No empty order is refused", line=2, quote="return sum(prices)", expected="An error.", actual="Zero."
    )
    project.reviewer("openai", findings=[other | {"severity": "P3"}])
    project.commit({"shop.py": FIXED})
    outcome = project.review()
    assert project.calls()[-1]["request"]["files"] == ["shop.py"]
    assert {(found["id"], found["closed"]) for found in outcome["findings"]} == {("R1-F1", True), ("R1-F2", False)}


def test_a_reproduction_that_fails_in_another_way_goes_to_a_verifier(project):
    project.reviewer("openai", findings=[finding(reproduction=reproduction())])
    project.review()
    project.reviewer("openai")
    project.reviewer("google", ruling=REJECT | {"trace": [{"path": "shop.py", "line": 7, "quote": ">= 50"}]})
    project.commit({"shop.py": FIXED.replace("shipping", "fee"), "test_shop.py": NEW_TESTS.replace("shipping", "fee")})
    assert project.review()["verdict"] == "ACCEPT" and len(project.calls("verify")) == 1


def test_a_recreated_or_merged_branch_starts_a_new_case(project):
    assert project.review("--tier", "M")["tier"] == "M"
    project.git("checkout", "-q", "main")
    project.git("merge", "-q", "work")
    project.git("checkout", "-q", "work")
    project.commit({"shop.py": FIXED})
    assert project.review()["tier"] == "S" and project.review("--tier", "M")["tier"] == "M"
    project.git("checkout", "-q", "--detach")
    project.git("branch", "-D", "work")
    project.git("checkout", "-q", "-b", "work")
    assert project.review()["tier"] == "S"
    assert len(list((project.root / ".git/demur/archive").iterdir())) == 2


# What a contract adds


def work_order(project, front="", design="", name="wo-01-fees.md"):
    done = "## Done =\n- Totals add up. `test: test_shop.py::test_total`\n"
    return project.outside(name, f"---\nid: wo-01\nverified: true\ngate_floor: [tdd]\n{front}---\n{design}{done}")


def test_a_waiver_counts_only_from_outside_the_change(shop):
    shop.commit({"test_shop.py": BASE["test_shop.py"]})
    waiver = "oracle_update: {classes: [test-delete], reason: Moved elsewhere, by: Dev}\n"
    assert shop.check("--contract", work_order(shop, waiver))["status"] == "passed"
    inside = work_order(shop, waiver, name="repo/wo-01-fees.md")
    assert shop.check("--contract", inside, "--case", "own").codes == {"test_changed"}


@pytest.mark.parametrize(
    ("design", "code"), [("## Build context\nOne threshold.\n", "design_change"), ("", "finding_confirmed")]
)
def test_design_change_needs_a_design(project, design, code):
    project.reviewer("openai", findings=[finding(design_change=True)])
    project.reviewer("google", ruling=CONFIRM)
    assert project.review("--contract", work_order(project, design=design)).codes == {code}
    assert ("One threshold." in project.calls()[0]["prompt"]) == bool(design)


def test_a_reviewer_proposes_evidence_and_demur_checks_it(project):
    contract = project.outside("a.md", "## Done when\n- Shipping is priced.\n- Refunds work.\n")
    said = [
        {"id": f"AC-{n}", "status": "pass", "test": f"test_shop.py::test_{name}"}
        for n, name in ((1, "shipping"), (2, "refund"))
    ]
    project.reviewer("openai", report={"criteria": said})
    outcome = project.review("--contract", contract)
    assert [criterion["status"] for criterion in outcome["criteria"]] == ["pass", "not_verified"]


def test_amending_closes_the_gate_until_the_next_review(project):
    path = project.outside("a.md", "## Done when\n- Totals. `test: test_total`\n")
    project.review("--contract", path)
    project.outside("a.md", "## Done when\n- Shipping. `test: test_shipping`\n")
    assert project.run("case", "amend", "--reason", "New scope.").returncode == 0
    assert "contract changed" in gate(project).stdout
    assert project.review()["criteria"][0]["text"].startswith("Shipping") and gate(project).returncode == 0
    assert json.loads(project.run("case", "list", "--json").stdout)["cases"][0]["verdict"] == "ACCEPT"


def test_a_handoff_inside_the_change_stays_out_of_the_first_pass(project):
    project.commit({"HANDOFF.md": "ZEBRA-STORY\n"})
    project.reviewer("openai")
    assert project.review("--handoff", "HANDOFF.md")["tier"] == "S"
    assert "ZEBRA-STORY" not in project.calls()[0]["prompt"] and "HANDOFF.md" not in project.calls()[0]["visible"]


def test_a_cut_off_log_closes_the_gate_and_says_how_to_recover(project, monkeypatch):
    project.review()
    project.run("decide", "reject", "--reason", "No.")
    (path,) = (project.root / ".git/demur").glob("cases/*/log.jsonl")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    monkeypatch.setenv("HOME", project.env["HOME"])
    outcome = demur.gate(cwd=project.root, base="main", config=project.folder / "policy.toml")
    assert outcome.exit_code == 1 and "move it away" in outcome.objections[0].action
