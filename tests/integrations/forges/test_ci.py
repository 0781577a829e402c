"""`demur ci`: each run is in a fresh clone of the default branch, as on a hosted runner."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import harness
import pytest
import yaml
from forge_server import TOKEN
from pull_server import GitHub, GitLab
from runs import LACKING
from sample import CONFIRM, FIXED, NEW_TESTS, finding, reproduction

pytestmark = [
    pytest.mark.slow,
]
one_service = pytest.mark.parametrize("forge", [GitHub], indirect=True)
ROOT, KEY = Path(__file__).parents[3], "made-up-case-key-" * 2


def set_policy(project, forge):
    """On the default branch, after the change has branched off."""
    project.git("checkout", "-q", "main")
    project.commit({"demur.toml": project.policy_text()})
    project.git("checkout", "-q", "work")
    forge.push("main")


@pytest.fixture(autouse=True)
def set_up(project, forge):
    project.env["DEMUR_CASE_KEY"] = KEY
    project.policy["review"]["author"] = "anthropic"
    project.reviewer("openai")
    project.reviewer("google", ruling=CONFIRM)
    set_policy(project, forge)


def checkout(project, forge):
    folder = project.folder / "runner"
    shutil.rmtree(folder, ignore_errors=True)
    project.git("clone", "-q", "--no-local", "--single-branch", str(forge.folder), str(folder))
    project.git("-C", str(folder), "remote", "set-url", "origin", f"{forge.url}/acme/shop")
    return folder


def job(project, forge, exit=0, flags=("--pr", "1")):
    done = project.run("ci", *flags, config=False, cwd=checkout(project, forge))
    assert done.returncode == exit, done.stdout + done.stderr
    return done.stdout + done.stderr


def job_after(event, project, forge, exit=0):
    project.env["GITHUB_EVENT_PATH"] = project.outside("event.json", json.dumps(event))
    return job(project, forge, exit, flags=())


def relayed(title, branch="work"):
    return {"workflow_run": {"event": "pull_request", "display_title": title, "head_branch": branch, "head_sha": "0"}}


def break_shipping(project, forge, branch):
    """Push a commit on top of main that passes by itself, and fails once the change is merged with it."""
    project.git("checkout", "-q", "-B", branch, "main")
    project.commit({"test_other.py": "import shop\n\n\ndef test_other():\n    assert not hasattr(shop, 'shipping')\n"})
    project.git("checkout", "-q", "work")
    forge.push(branch)
    return forge.git("rev-parse", branch)


def push(project, forge, files):
    project.commit(files)
    forge.push()


def test_the_case_survives_and_a_ruling_needs_a_person_with_write_access(project, forge):
    project.reviewer("openai", findings=[finding(reproduction=reproduction())])
    job(project, forge)
    calls = len(project.calls())
    for login in ("visitor", "agent"):
        forge.say(login, "/demur overrule R1-F1 fifty is meant to pay")
    forge.say("maintainer", "> /demur overrule R1-F1 is only quoted")
    job(project, forge)
    assert forge.status == "failure" and len(project.calls()) == calls, "a repeat is free"

    project.reviewer("openai")
    push(project, forge, {"notes.md": "Another roll of the dice.\n"})
    job(project, forge)
    assert forge.status == "failure", "the finding is carried"
    edited = forge.say("maintainer", "Thanks")
    edited.update(body="/demur reject no", updated_at=forge.now(), editor={"id": 3})
    ruling = forge.say("maintainer", "/demur allow R1-F1 fifty is meant to pay\r\n")
    if isinstance(forge, GitLab):
        ruling["updated_at"] = forge.now()  # as a thumbs-up does
    job(project, forge), job(project, forge)
    assert forge.status == "success" and (len(forge.summaries), len(forge.inline)) == (1, 1)
    assert forge.git("grep", "-c", '"ruled"', "refs/demur/pr-1", "--", "cases/*/log.jsonl").endswith(":1")


@one_service
def test_a_sign_off_is_for_what_the_person_had_seen(project, forge):
    project.policy["review"]["sign_off"] = ["S"]
    set_policy(project, forge)
    forge.say("maintainer", "/demur proceed")
    job(project, forge)
    assert forge.status == "pending" and "no summary yet" in forge.summaries[0]
    forge.say("maintainer", "/demur proceed")
    push(project, forge, {"shop.py": FIXED})
    forge.pace = 5
    job(project, forge)
    assert forge.status == "pending", "it was about the commit before"
    forge.say("maintainer", "/demur proceed")
    forge.pace = 100
    forge.say("maintainer", "Thanks").update(body="/demur proceed", updated_at=forge.now())
    forge.say("maintainer", "/demur rule X-1 REAL")
    forge.say("maintainer", "/demur")
    job(project, forge)
    assert forge.status == "pending"
    assert all(why in forge.summaries[0] for why in ("minute before", "was edited", "No signal", "whole command"))
    forge.say("maintainer", "/demur proceed")
    job(project, forge)
    assert forge.status == "success"
    forge.say("maintainer", "/demur reject not this quarter")
    job(project, forge)
    assert forge.status == "failure" and "not this quarter" in forge.summaries[0]


def test_the_merge_is_tested_with_the_present_tip_of_the_base(project, forge):
    break_shipping(project, forge, "main")
    job_after({"client_payload": {"number": "1"}}, project, forge)
    assert forge.status == "failure" and "only once merged" in forge.summaries[0]


@one_service
def test_a_merge_queue_gets_the_verdict_on_what_it_would_merge(project, forge):
    main = forge.git("rev-parse", "main")
    job_after(relayed("1", branch=f"gh-readonly-queue/main/pr-2-{main}"), project, forge)
    before = len(project.calls()), forge.summaries, forge.git("rev-parse", "refs/demur/pr-1")
    first, behind = forge.enqueue(main), forge.enqueue(break_shipping(project, forge, "ahead"))
    job_after(first, project, forge), job_after(behind, project, forge)
    commits = [forge.git("rev-parse", "work"), *(event["workflow_run"]["head_sha"] for event in (first, behind))]
    states = {status["sha"]: status["state"] for status in forge.statuses}
    assert states == dict(zip(commits, ["success", "success", "failure"], strict=True))
    assert before == (len(project.calls()), forge.summaries, forge.git("rev-parse", "refs/demur/pr-1"))

    forge.say("maintainer", "/demur reject not today")
    assert "not today" in job_after(first, project, forge) and forge.status == "failure"
    push(project, forge, {"late.py": "A = 1\n"})
    assert "is not the merge" in job_after(first, project, forge, exit=2)


def test_a_fork_is_checked_and_a_maintainer_starts_the_rest(project, forge):
    forge.pulls[0]["fork"] = True
    assert "INCOMPLETE" in job(project, forge).upper()
    assert forge.status == "failure" and "/demur review" in forge.summaries[0] and not project.calls()
    forge.say("maintainer", "/demur review")
    job(project, forge)
    assert forge.status == "success" and (calls := len(project.calls()))
    push(project, forge, {"shop.py": FIXED})
    job(project, forge)
    assert forge.status == "failure" and len(project.calls()) == calls


@one_service
def test_a_change_sees_no_key_and_chooses_no_policy(project, forge):
    project.env["OPENAI_API_KEY"] = "made-up-model-key"
    looks = "\n\ndef test_no_keys():\n    import os\n    assert 'made-up' not in str(os.environ)\n"
    push(project, forge, {"test_shop.py": NEW_TESTS + looks})
    job(project, forge)
    assert forge.status == "success" and forge.statuses[-1]["name"] == "demur"

    project.git("checkout", "-q", "-b", "own", "main")
    project.commit({"demur.toml": '[tests]\ncommand = "true"\n'})
    project.git("checkout", "-q", "-B", "work")
    project.commit({"shop.py": "def total(prices):\n    return 0\n"})
    forge.push("own"), forge.push()
    forge.pulls[0]["target"] = "own"
    job(project, forge)
    assert (forge.status, forge.statuses[-1]["name"]) == ("failure", "demur/own")
    assert "test_total" in forge.summaries[0]


@one_service
@pytest.mark.parametrize(
    ("sandbox", "remedy"), [({"kind": "none"}, "Remove `kind"), ({"env": ["GITHUB_TOKEN"]}, "from sandbox.env")]
)
def test_a_policy_that_would_expose_the_keys_is_refused(project, forge, sandbox, remedy):
    project.policy["sandbox"] |= sandbox
    set_policy(project, forge)
    assert remedy in job(project, forge, exit=2) and forge.status == "failure"


@one_service
@pytest.mark.skipif(sys.platform != "linux", reason="is about bubblewrap")
def test_no_working_sandbox_is_an_error_with_its_remedy(project, forge, monkeypatch):
    project.outside("bwrap", "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n")
    (project.folder / "bwrap").chmod(0o755)
    project.env["PATH"] = f"{project.folder}:{project.env['PATH']}"
    monkeypatch.setattr(harness, "DEMUR", [*LACKING, "landlock", *harness.DEMUR])
    assert "apparmor_restrict_unprivileged_userns=0" in job(project, forge, exit=2) and not project.calls()


@one_service
def test_a_case_that_was_forged_set_back_or_deleted_is_refused(project, forge):
    job(project, forge)
    accepted = forge.git("rev-parse", "refs/demur/pr-1")
    forge.say("maintainer", "/demur reject no")
    job(project, forge)
    seal = forge.git("log", "-1", "--format=%B", "refs/demur/pr-1")
    forged = forge.git("commit-tree", f"{accepted}^{{tree}}", "-p", "refs/demur/pr-1", "-m", seal)
    for args, why in (([forged], "not sealed"), ([accepted], "set back"), (["-d"], "deleted")):
        forge.git("update-ref", "refs/demur/pr-1", *args)
        assert why in job(project, forge, exit=2) and forge.status == "failure"
    del project.env["DEMUR_CASE_KEY"]
    assert "openssl rand" in job(project, forge, exit=2)


@one_service
def test_events_that_ask_for_nothing_cost_nothing(project, forge):
    events = [
        {"issue": {"number": 1}, "comment": {"body": "/demur proceed"}},
        {"object_kind": "note", "object_attributes": {"note": "<!-- demur summary -->"}, "merge_request": {"iid": 1}},
    ]
    for event in events:
        assert "no review" in job_after(event, project, forge)
    assert "run-name" in job_after(relayed("Add shipping"), project, forge, exit=2)
    assert not forge.requests
    forge.pulls[0]["state"] = "closed"
    assert "closed" in job(project, forge) and not forge.statuses


@pytest.mark.parametrize(
    ("forge", "kind"), [(GitHub, "action"), (GitHub, "github"), (GitLab, "gitlab")], indirect=["forge"]
)
def test_the_shell_steps(project, forge, kind):
    """All but those that need root, which install bubblewrap."""
    source = project.folder / "source"
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "action.yml"):
        shutil.copy(ROOT / name, source)
    for command in ("init -q", "add .", "commit -q -m demur"):
        project.git("-C", str(source), *command.split())
    if kind == "action":
        steps = yaml.safe_load((source / "action.yml").read_text())["runs"]["steps"]
    else:
        done = project.run("init", "--ci", kind, "--from", source.as_uri(), "--json", config=False)
        written = yaml.safe_load(Path(json.loads(done.stdout)["paths"][-1]).read_text())
        steps = written["jobs"]["review"]["steps"] if kind == "github" else [written["demur"]]
    event = {"issue": {"number": 1, "pull_request": {"url": "…"}}, "comment": {"body": "/demur review"}}
    event = {"action": event, "github": relayed("1")}.get(kind)
    event = event or {"object_kind": "merge_request", "object_attributes": {"iid": 1}}
    env = project.env | {
        "RUNNER_TEMP": str(project.folder),
        "TMPDIR": str(project.folder),
        "GITHUB_ACTION_PATH": str(source),
    }
    env["TRIGGER_PAYLOAD" if kind == "gitlab" else "GITHUB_EVENT_PATH"] = project.outside("event", json.dumps(event))
    if kind != "gitlab":
        del env["GITHUB_TOKEN"], env["DEMUR_CASE_KEY"]
    values = {"github.token": TOKEN, "inputs.token": TOKEN, "secrets.DEMUR_CASE_KEY": KEY, "inputs.case-key": KEY}
    # pip finds its index and its cache as it does for whoever runs the tests.
    env |= {name: value for name, value in os.environ.items() if re.match(r"(?i)PIP_|SSL_|\w+_PROXY$", name)}
    env |= {"PIP_CACHE_DIR": str(ROOT / ".tools/pip-cache"), "PIP_NO_COMPILE": "0", "no_proxy": "127.0.0.1"}

    def evaluated(expression):
        choices = (values.get(each) or each.partition("'")[2][:-1] for each in expression[1].split(" || "))
        return next(filter(None, choices), "")

    folder = checkout(project, forge)
    for step in steps:
        if (script := step.get("run") or "\n".join(step.get("script", ()))) and "sudo" not in script:
            given = step.get("env") or step.get("variables", {})
            given = {k: re.sub(r"\$\{\{ (.+?) }}", evaluated, v) for k, v in given.items()}
            done = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", script], cwd=folder, env=env | given, capture_output=True
            )
            assert done.returncode == 0, done.stderr.decode()
    assert forge.status == "success" and "ACCEPT" in forge.summaries[0]
