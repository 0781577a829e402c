"""The run tool, as `inbox` and `command` reviewers use it."""

import json
import subprocess

import pytest
from changes import needs
from harness import PYTHON, Project
from runs import runs_of
from sample import CHANGE, CONFIRM, finding, reproduction

TRYING = """
import json, os, subprocess, sys
if program := json.load(open(os.environ["DEMUR_REQUEST"]))["run"]:
    subprocess.run([program], input=b'{"command": "cat shop.py", "on": "base"}', stdout=sys.stderr, check=True)
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""
SECRET = "ghp_" + "Zq3xT9vLm2Wk7Rb5Nc8Yd1Hf4Js6Pa0Ue9Gi"


class Question:
    """One that waits in the inbox, while no review is running."""

    def __init__(self, project, **review):
        project.policy["reviewers.host"] = {"backend": "inbox", "family": "openai"}
        project.policy["reviewers.other"] = {"backend": "inbox", "family": "google"}
        project.policy["review"] |= {"timeout": 0.1, **review}
        project.policy["tests"]["command"] = "true"
        self.done = project.run("review", "--base", "main", "--author", "anthropic")
        [self.folder] = (prompt.parent for prompt in (project.root / ".git").rglob("prompt.md"))
        self.request = json.loads((self.folder / "request.json").read_text())

    def run(self, **trial):
        options = {"input": json.dumps(trial), "capture_output": True, "text": True, "env": {"PATH": "/usr/bin:/bin"}}
        return subprocess.run([self.request["run"]], cwd="/", **options)

    def answer(self, **fields):
        clean = {"status": "COMPLETE", "files_read": self.request["files"], "coverage_gaps": [], "findings": []}
        (self.folder / "answer.json").write_text(json.dumps({"nonce": self.request["nonce"], **clean, **fields}))


def test_an_inbox_waits_and_its_reviewer_tries_a_reproduction_meanwhile(project):
    project.env |= {"SIGNING_SALT": "/k3Yq/9xT2", "TOOL_HOME": "/usr/absent"}
    question = Question(project, runs=1)
    program = (question.folder / "run").read_text()
    assert "k3Yq" not in program and "TOOL_HOME=/usr/absent" in program
    assert question.done.returncode == 3
    assert "failed" not in question.done.stdout and str(question.folder) in question.done.stdout
    assert question.request["run"] in (question.folder / "prompt.md").read_text()

    tried = question.run(**reproduction(), on="both").stdout
    endings = [line for line in tried.splitlines() if line.startswith("On the")]
    assert endings == ["On the head: exit 1", "On the head with the fix: exit 0", "On the base: exit 1"]
    assert tried.index("AssertionError") < tried.index("has no attribute 'shipping'")
    refused = question.run(command="echo again")
    assert (refused.returncode, refused.stdout.strip()) == (2, "You have no runs left. Report what you know.")

    question.answer()
    assert project.review()["verdict"] == "ACCEPT"
    shown = project.run("show", "R1", config=False).stdout
    assert all(text in shown for text in ("repro.py", "assert shop.shipping(50) == 0", "with the fix: exit 0"))


@pytest.mark.slow
def test_a_mending_and_a_verification_are_waited_for_in_turn(project):
    Question(project).answer(findings=[finding(reproduction=reproduction("pass\n"))])
    mending = Question(project)
    assert mending.request["role"] == "mend" and mending.request["run"] and str(mending.folder) in mending.done.stdout
    mending.answer(findings=[finding(reproduction=reproduction())])
    verifying = Question(project)
    assert verifying.request["role"] == "verify" and str(verifying.folder) in verifying.done.stdout
    verifying.answer(rulings=[{"id": "R1-F1", **CONFIRM}])
    outcome = project.review()
    assert outcome.codes == {"finding_confirmed"} and outcome["findings"][0]["proof"]["flips"] == "fix"


@pytest.mark.slow
def test_a_run_is_confined_masked_bounded_and_leaves_nothing(bare):
    bare.commit({"settings.txt": f"{SECRET}\n"})
    bare.git("branch", "-f", "main")
    bare.commit(CHANGE, "THE_AUTHORS_ACCOUNT")
    private, question = bare.outside("home/private.txt", "IN_THE_HOME"), Question(bare)

    first = question.run(command=f"git log; cat settings.txt {private}; echo LEFT > shop.py; seq 9000").stdout
    assert "    Start" in first and "[secret]" in first and "characters left out" in first and len(first) < 9000
    assert [word for word in ("THE_AUTHORS_ACCOUNT", SECRET, "IN_THE_HOME") if word in first] == []
    chance = {"command": f"cat shop.py; {PYTHON} -c 'import os; print(os.urandom(9).hex())'"}
    once, again = (question.run(**chance).stdout.partition("Uses left")[0] for _ in range(2))
    assert once == again and "def shipping" in once and bare.git("status", "--porcelain") == ""

    outside = {"command": "true", "files": [{"path": "../x", "content": ""}]}
    for trial, cause in (({"command": "true", "edits": []}, "`edits`"), (outside, "not a path inside")):
        refused = question.run(**trial)
        assert refused.returncode == 2 and cause in refused.stdout


@pytest.mark.parametrize(("table", "setting"), [("review", {"runs": 0}), ("sandbox", {"kind": "none"})])
def test_there_is_no_tool_when_it_is_off_or_nothing_confines_it(project, table, setting):
    project.policy[table] |= setting
    question = Question(project)
    assert question.request["run"] is None and not (question.folder / "run").exists()
    assert "You can run code" not in (question.folder / "prompt.md").read_text()


@pytest.mark.slow
def test_a_command_reviewer_has_the_program_and_an_answer_without_it_is_another(project):
    project.reviewer("openai")
    project.policy["reviewers.openai"]["command"].insert(1, project.outside("trying.py", TRYING))
    project.policy["tests"]["command"] = "true"
    assert project.review()["verdict"] == "ACCEPT"
    seat = json.loads(project.run("show", "R1", "--json", config=False).stdout)
    [use] = seat["attempts"][0]["uses"]
    assert "def total" in use["result"] and "def shipping" not in use["result"]
    project.policy["review"]["runs"] = 0
    project.review()
    assert [bool(call["request"]["run"]) for call in project.calls()] == [True, False]


@pytest.mark.slow
@needs("go")
def test_what_a_reviewer_prints_does_not_cost_other_runs_their_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("GOPROXY", "off")  # so no other environment can be made
    project = Project(tmp_path, {"go.mod": "module shop\n\ngo 1.20\n\nrequire example.com/absent v1.0.0\n"})
    with runs_of(project, "auto") as run:
        lie = run("go version; echo 'go: module lookup disabled by GOPROXY=off'; exit 1", untrusted=True)
        assert "installing its dependencies failed" in lie.problem
        assert run("go version").exit_code == run("go env GOOS", untrusted=True).exit_code == 0
