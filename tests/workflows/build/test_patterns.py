"""Each pattern from end to end, and the ways in which a writer is sent back."""

import json
import os
import subprocess
import time

import pytest
from builds import approve, green, plan, red, script, site, spec, steps, through_approvals
from harness import PYTHON
from msgspec.structs import replace
from sample import BASE, BUGGY, CHANGE, FIXED, REJECT, finding, reproduction

from demur.core.build import Ticket
from demur.core.calls import Usage
from demur.panel.backends import command as command_backend
from demur.repo.git import Repository
from demur.sandbox.progress import Progress
from demur.workflows.build import running
from demur.workflows.build.table import classify, prompts, table

pytestmark = pytest.mark.slow

TASK = ["test", "review-test", "code", "post-code", "review-code", "merge"]


@pytest.mark.parametrize(
    ("request_", "pattern"),
    [
        ("Add refresh tokens", "standard"),
        ("Add four exporters, in parallel", "parallel"),
        ("Fix the typo in the README", "small"),
        ("Orders of exactly 50 should ship free", "small"),
        ("SHOP-12 Add a missing check for an empty cart", "small"),
        ("[Bug] Tests crash when run in parallel", "small"),
        ("Fix the parsing of RFC 3339 dates", "small"),
        ("Fix the SQL injection in search", "quick-fix"),
        ("SHOP-12 add refunds", "standard"),
        ("Refactor the totals", "refactor"),
        ("Refactor the totals to support refunds", "standard"),
        ("Rename total to subtotal", "express"),
        ("Why is checkout slow?", "investigate"),
        ("Raise the memory limit in Terraform", "infra"),
        ("Write an ADR on queues", "analyse"),
    ],
)
def test_the_classifier(request_, pattern):
    assert classify(request_)[0] == pattern


def test_a_long_ticket_is_a_feature_unless_it_reports_a_bug():
    long = "Buyers ask for it. " * 40
    assert classify("Gift cards", long)[0] == classify("Gift cards", criteria=4)[0] == "standard"
    assert classify("Gift cards", f"{long} Steps to reproduce")[0] == "small"


def test_a_small_fix_costs_a_test_the_code_and_one_review(tmp_path):
    project = site(tmp_path, test=[red("alpha")], code=[green("alpha")])
    done = project.run("build", "Twice should double\n\nIt is *urgent*.", "--json")
    assert done.returncode == 0 and steps(json.loads(done.stdout)) == ["test", "code", "post-code", "finish"]
    assert "estimate: 3 calls (2 to write, 1 to review), no metered cost" in done.stderr.partition("\ntest")[0]
    (call,) = project.calls()
    assert "It is *urgent*." in call["prompt"]
    assert "Add `criteria` to your report" in call["prompt"]


def test_no_call_starts_that_would_pass_the_cap(tmp_path, monkeypatch):
    project = site(tmp_path, gather=[{}], explore=[{}], draft=[{"@report": {"document": "Use a queue."}}])
    project.policy["build"] = {"max_cost": 1}
    monkeypatch.setattr(command_backend, "is_metered", lambda reviewer: True)
    outcome = built_at(0.4, project, monkeypatch)
    assert (outcome.cost, [raised.code for raised in outcome.objections]) == (0.8, ["budget_exhausted"])


def built_at(price, project, monkeypatch):
    """A design, built in this process, where each call reports this price."""
    with monkeypatch.context() as patched, Repository(project.root) as repository:
        ask, request = command_backend.ask, "Write an ADR on queues"
        patched.setattr(command_backend, "ask", lambda call: replace(ask(call), usage=Usage(10, 0, 5, price)))
        patched.setattr(os, "environ", project.env)
        new = running.new_build(repository, request, Ticket(None, request, request), Progress())
        return running.run_build(repository, new, Progress(), project.outside("policy.toml", project.policy_text()))


def test_the_table_is_whole():
    for pattern in table().patterns.values():
        for names in (pattern.phases, pattern.each_task):
            assert all((table().phases[name].back or name) in names for name in names)
    assert {name for name, phase in table().phases.items() if phase.lens} <= prompts().keys()


def test_standard(tmp_path):
    project = site(tmp_path, **script(["alpha"]))
    outcome = through_approvals(project, "standard")
    before = ["align", "gather", "spec", "review-spec", "approve-spec", "plan", "review-plan", "approve-plan"]
    assert steps(outcome) == [*before, *(f"T1 {name}" for name in TASK), "tasks", "finish"]
    assert (outcome["verdict"], outcome["tier"], outcome["criteria"][0]["status"]) == ("ACCEPT", "S", "pass")
    assert len(project.git("rev-list", f"work..{outcome['branch']}").split()) == 5
    assert project.run("gate", "--base", "main", "--head", outcome["branch"]).returncode == 0
    (tests,) = [call for call in project.calls() if call["request"]["phase"] == "review-test"]
    assert "2 * n" not in tests["prompt"] and "NotImplementedError" in tests["prompt"]
    assert "✓ finish" in project.run("build", "--status").stdout

    def spared(*flags):
        files = project.outcome("check", "--base", "main", "--no-run", *flags)["files"]
        return {file["path"].rpartition("/")[2] for file in files if file["not_reviewed"]}

    project.git("checkout", "-q", outcome["branch"])
    project.commit({f"docs/dev/{outcome['branch'][6:]}/spec.json": "{}\n", "docs/dev/api/spec.json": "{}\n"})
    assert spared() == {"brief.md", "plan.json"} and spared("--case", "another") == set()


def test_parallel_merges_one_by_one_and_a_conflict_is_a_decision(tmp_path):
    names = ["alpha", "beta"]
    code = [{"@when": {f"Write {name}": green(name) | {"NOTES.md": f"{name}\n"} for name in names}}]
    project = site(tmp_path, **script(names, code=code))
    stopped = through_approvals(project, "parallel")
    assert stopped.codes == {"approval"} and "T2 conflicts" in stopped["objections"][0]["message"]
    outcome = approve(project)
    assert outcome["verdict"] == "ACCEPT" and steps(outcome).count("T1 code") == 1


def test_a_material_deviation_joins_the_batch(tmp_path):
    project = site(
        tmp_path, **script(["alpha"], code=[green("alpha") | {"requirements.txt": "# x\n", "more.py": "A = 1\n"}])
    )
    project.reviewer("openai", report={"advice": "revert"})
    outcome = through_approvals(project, "standard")
    assert outcome.codes == {"deviation"} and "as_built" in outcome.notes
    assert "advises: revert" in outcome["objections"][0]["message"]
    assert project.outcome("decide", "directed", "--overrule", "deviation", "--reason", "Fine.")["verdict"] == "ACCEPT"


def test_questions_redrafts_and_an_invalid_plan(tmp_path):
    asks = [
        {"@report": {"questions": ["Floats too?"]}, "@when": {"Only integers.": {"@report": {"document": "INTEGERS"}}}}
    ]
    cycle = [{"@report": {"tasks": [plan(["alpha"])[0] | {"depends_on": ["T1"]}]}}]
    specs = [{"@report": {"spec": spec(["beta"])}, "@when": {"Call it alpha.": {"@report": {"spec": spec(["alpha"])}}}}]
    project = site(tmp_path, **script(["alpha"], align=asks, plan=cycle, spec=specs))
    assert "Floats too?" in project.outcome("build", "Add doubling")["objections"][0]["message"]
    assert steps(project.outcome("resume")) == ["align!"]
    for reason in ("Only integers.", "Call it alpha."):
        project.run("decide", "directed", "--reason", reason)
        outcome = project.outcome("resume")
    assert all(words in outcome["objections"][0]["detail"] for words in ("alpha doubles", "Design:\nFunctions."))
    assert project.git("show", f"{outcome['branch']}:docs/dev/{outcome['branch'][6:]}/brief.md") == "INTEGERS"
    outcome = approve(project)
    assert steps(outcome)[-2:] == ["plan!", "plan!"] and "cycle" in outcome["escalation"]["message"]


def test_express_is_held_to_the_tests_that_were_red(tmp_path):
    project = site(tmp_path, gather=[{}], test=[red("alpha")], code=[{}, green("alpha")])
    outcome = project.outcome("build", "Just add doubling", "--pattern", "express")
    assert (outcome["pattern"], outcome["verdict"]) == ("express", "ACCEPT") and "code!" in steps(outcome)
    assert outcome["criteria"][0]["evidence"][0]["text"] == "test_alpha.py::test_alpha"


def test_a_refactoring_goes_back_with_the_call_that_differs(tmp_path):
    wrong, right = ({"shop.py": f"def total(prices):\n    return sum({each}(prices))\n"} for each in ("set", "list"))
    project = site(tmp_path, gather=[{}], refactor=[wrong, right])
    contract = project.outside("ticket.md", "## Done when\n- It still adds up. `test: test_total`\n")
    outcome = project.outcome("build", "Refactor total", "--contract", contract)
    assert outcome["verdict"] == "ACCEPT" and outcome["refactoring"]["functions"] == 1
    assert "post-refactor!" in steps(outcome)


def test_prose_needs_no_tests_unless_code_changes(tmp_path):
    project = site(tmp_path, test=[red("alpha")], code=[green("alpha")])
    assert steps(project.outcome("build", "Fix the typo in the docs"))[:2] == ["code!", "test"]


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        ({"test_alpha.py": red("alpha")["test_alpha.py"]}, "do not load"),
        (red("alpha") | green("alpha"), "beyond an empty stub"),
        ({"../outside.py": "A = 1\n"}, "changed nothing"),
    ],
)
def test_a_bad_test_phase_goes_back_and_then_escalates(tmp_path, attempt, cause):
    project = site(tmp_path, test=[attempt])
    outcome = project.outcome("build", "Fix doubling")
    assert steps(outcome) == ["test!", "test!"] and cause in outcome["escalation"]["message"]
    assert project.calls() == [] and not (tmp_path / "outside.py").exists()
    assert project.git("rev-parse", outcome["branch"]) == project.git("rev-parse", "HEAD")


def test_no_commit_joins_the_branch_unscanned(tmp_path):
    project = site(tmp_path, test=[red("alpha")])
    project.git("checkout", "-q", "main")
    project.commit({"demur.toml": project.policy_text() + "\n[[danger.rules]]\ndoes = 'wipes'\ncommand = '('\n"})
    outcome = project.outcome("build", "Fix doubling", config=False)
    assert outcome.codes == {"gate_error"}
    assert project.git("rev-parse", outcome["branch"]) == project.git("rev-parse", "HEAD")


def test_investigate_reports_what_demur_ran(tmp_path):
    experiment = {"command": f"{PYTHON} -c 'import shop; print(shop.total([20, 22]) * 101)'"}
    report = [{"@when": {"4242": {"@report": {"document": "It adds."}}}, "shop.py": "SABOTAGE\n"}]
    project = site(
        tmp_path, gather=[{}], explore=[{}], hypothesise=[{"@report": {"experiments": [experiment]}}], report=report
    )
    outcome = project.outcome("build", "Why is the total wrong?")
    assert outcome["status"] == "passed" and {file["path"].rpartition("/")[2] for file in outcome["files"]} == {
        "hypotheses.md",
        "report.md",
    }
    assert project.git("show", f"{outcome['branch']}:docs/dev/{outcome['branch'][6:]}/report.md") == "It adds."


@pytest.mark.parametrize("leave_out", [[], ["docs/**"]])
def test_analyse(tmp_path, leave_out):
    project = site(tmp_path, gather=[{}], explore=[{}], draft=[{"@report": {"document": "Use a queue.\0"}}])
    project.policy["review"]["leave_out"] = leave_out
    assert steps(project.outcome("build", "Write an ADR on queues")) == ["gather", "explore", "draft", "review-design"]
    assert "Use a queue." in project.calls()[0]["prompt"]


def test_infra_previews_and_never_applies(tmp_path):
    project = site(tmp_path, gather=[{}], explore=[{}], code=[{"main.tf": "size = 1\n"}, {"main.tf": "size = 2\n"}])
    project.policy["build"] = {"preview": "terraform plan && terraform apply"}
    assert project.run("build", "Resize in Terraform").returncode == 2
    project.policy["build"] = {"preview": "grep 2 main.tf"}
    contract = project.outside("a.md", "## Done when\n- It is 2. `command: grep 2 main.tf`\n")
    outcome = project.outcome("build", "Resize in Terraform", "--contract", contract)
    assert outcome["verdict"] == "ACCEPT" and steps(outcome)[2:] == ["code", "preview!", "code", "preview", "finish"]


@pytest.mark.parametrize(("repair", "verdict"), [(FIXED, "ACCEPT"), (BUGGY + "# Mended.\n", "REJECT")])
def test_fix_is_held_to_the_reproduction_and_keeps_it_as_a_test(tmp_path, repair, verdict):
    def on_windows(text):
        return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()

    project = site(tmp_path, code=[{"@when": {"shipping(50)": {"shop.py": repair}}}])
    project.write(CHANGE | {"shop.py": on_windows(BUGGY)})
    project.reviewer("openai", findings=[finding(reproduction=reproduction())])
    project.review()
    project.reviewer("openai")
    outcome = project.outcome("fix")
    assert (outcome["verdict"], bool(outcome["escalation"])) == (verdict, verdict == "REJECT")
    assert (project.root / "shop.py").read_bytes() == on_windows(BUGGY)
    project.git("checkout", "-qf", outcome["branch"])
    assert (project.root / "shop.py").read_bytes() == on_windows(repair)
    (test,) = project.root.glob("test_an_order*.py")
    assert test.read_bytes().endswith(b"():\r\n    assert shop.shipping(50) == 0\r\n")


def test_a_build_needs_an_independent_reviewer_before_it_starts(tmp_path):
    project = site(tmp_path, test=[red("alpha")])
    project.policy["reviewers.openai"]["family"] = "anthropic"
    done = project.run("build", "Fix doubling")
    assert done.returncode == 2 and "--same-family" in done.stderr and "demur/" not in project.git("branch")


def test_the_policy_is_the_bases_and_not_the_branchs(tmp_path):
    project = site(tmp_path, test=[red("alpha")], code=[green("alpha")])
    project.git("checkout", "-q", "main")
    project.commit({"demur.toml": project.policy_text()})
    project.git("checkout", "-q", "-B", "work")
    project.reviewer("google")
    del project.policy["reviewers.openai"]
    project.commit({"demur.toml": project.policy_text()})
    assert project.outcome("build", "Fix doubling", config=False)["verdict"] == "ACCEPT"
    assert [call["family"] for call in project.calls()] == ["openai"]


def test_a_dispute_in_a_phase_waits_for_a_person(tmp_path):
    project = site(tmp_path, gather=[{}], explore=[{}], draft=[{"@report": {"document": "Use a queue."}}])
    project.commit(CHANGE)
    project.reviewer("openai", findings=[finding()])
    project.reviewer("anthropic", ruling=REJECT)
    outcome = project.outcome("build", "Write an ADR on queues")
    assert outcome.codes == {"finding_disputed"} and "meant to pay" in outcome["objections"][0]["detail"]
    project.run("decide", "directed", "--overrule", "finding_disputed", "--reason", "It is.")
    assert project.outcome("resume")["status"] == "passed"


def test_no_report_rests_on_an_experiment_that_did_not_run(tmp_path):
    experiment = {"command": "true", "files": [{"path": "shop.py", "content": ""}]}
    project = site(
        tmp_path, gather=[{}], explore=[{}], hypothesise=[{"@report": {"experiments": [experiment]}}], report=[{}]
    )
    outcome = project.outcome("build", "Why is the total wrong?")
    assert outcome.codes == {"build_stopped"} and "report" not in steps(outcome)


def test_a_writers_summary_stays_text_in_the_commit(tmp_path):
    draft = [{"@report": {"document": "Use a queue.", "summary": "Done\x1b[2J\x00."}}]
    project = site(tmp_path, gather=[{}], explore=[{}], draft=draft)
    branch = project.outcome("build", "Write an ADR on queues")["branch"]
    assert project.git("log", "-1", "--format=%s", branch) == "Done\ufffd[2J\ufffd."


def test_what_the_phases_cost_is_in_the_metrics_once(tmp_path, monkeypatch):
    project = site(tmp_path, gather=[{}], explore=[{}], draft=[{"@report": {"document": "Use a queue."}}])
    for _ in range(2):
        built_at(0.25, project, monkeypatch)
    lines = map(json.loads, (project.root / ".git/demur/metrics.jsonl").read_text().splitlines())
    assert [(line["event"], line["tokens"], line["cost"]) for line in lines] == [("spent", 15, 0.25)] * 4
    project.commit(CHANGE)
    project.review()
    project.run("dashboard", config=False)
    assert "$1.00" in (project.root / ".git/demur/dashboard.html").read_text()


def test_killed_in_every_phase_it_repeats_and_doubles_nothing(tmp_path):
    whole = through_approvals(site(tmp_path / "whole", **script(["alpha"])), "standard")
    project, killed = site(tmp_path / "killed", BASE, **script(["alpha"])), set()
    for _ in range(40):
        command = project.command("build", "Add doubling", "--json")
        pipe = subprocess.PIPE
        with subprocess.Popen(command, cwd=project.root, env=project.env, stdout=pipe, stderr=pipe, text=True) as build:
            for line in build.stderr:
                if (phase := line.strip().removeprefix("T1 ")) in table().phases and phase not in killed:
                    killed.add(phase)
                    time.sleep(0.05 * (len(killed) % 5))
                    build.kill()
                    break
        if len(killed) == 2 and build.returncode < 0:
            assert "interrupted at" in project.run("build", "--status").stdout
        if build.returncode == 0:
            break
        if build.returncode == 4:
            project.run("decide", "proceed")
    outcome = project.outcome("resume")
    assert killed == {step["name"] for step in whole["phases"]} - {"merge"}
    assert (steps(outcome), outcome["verdict"]) == (steps(whole), "ACCEPT")
    assert len(project.git("rev-list", f"work..{outcome['branch']}").split()) == 5
    assert project.git("status", "--porcelain") == ""
