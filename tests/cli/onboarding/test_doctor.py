import json
import shutil

import harness
import pytest
from changes import needs
from harness import PYTEST
from runs import LACKING, ON_LINUX
from sample import TESTS


@pytest.fixture
def patient(bare):
    bare.policy["sandbox"]["kind"] = "none"
    bare.policy["tests"]["command"] = "true"
    bare.policy["review"]["author"] = "anthropic"
    bare.reviewer("openai")
    return bare


def doctor(project, **options):
    done = project.run("doctor", "--json", **options)
    report = json.loads(done.stdout)
    assert done.returncode == int(not report["ok"]) == any(line["status"] == "fail" for line in report["diagnoses"])
    assert all(line["remedy"] for line in report["diagnoses"] if line["status"] != "ok")
    return {line["subject"]: "{status}: {message} {remedy}".format(**line) for line in report["diagnoses"]}


def only_git_and(project, scripts):
    folder = project.folder / "bin"
    folder.mkdir()
    (folder / "git").symlink_to(shutil.which("git"))
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    project.env["PATH"] = str(folder)


@needs("bwrap")
def test_a_healthy_project_calls_no_reviewer_and_leaves_no_record(patient):
    patient.policy["sandbox"]["kind"], patient.policy["tests"]["command"] = "auto", PYTEST
    lines = doctor(patient)
    assert list(lines) == ["git", "policy", "sandbox", "check tests", "reviewer openai", "author"]
    assert all(line.startswith("ok") for line in lines.values()), lines
    assert "working: a temporary file, a terminal, a TCP socket, a socket file" in lines["sandbox"]
    assert "1 test passed" in lines["check tests"]
    assert not patient.calls() and not (patient.root / ".git/demur").exists()


@pytest.mark.parametrize(
    ("command", "tests", "status", "words"),
    [
        ("no-such-runner", TESTS, "fail", "sandbox.read"),
        ("true {junit}", TESTS, "fail", "ran no test"),
        ("false", TESTS, "fail", "exits with 1"),
        (PYTEST, "import generated_client\n", "fail", "tests.carry"),
        (PYTEST, TESTS + "import os\ndef test_url(): os.environ['DB_URL']\n", "note", "demur doctor --fix"),
    ],
)
def test_a_check_is_tried_on_the_working_tree(patient, command, tests, status, words):
    patient.policy["tests"]["command"] = command
    patient.write({"test_shop.py": tests})
    line = doctor(patient)["check tests"]
    assert line.startswith(status) and words in line, line


def test_a_state_folder_that_cannot_be_written(patient):
    patient.env["DEMUR_STATE_DIR"] = f"{patient.outside('file', '')}/state"
    line = doctor(patient)["records"]
    assert line.startswith("fail: Cannot write to") and "DEMUR_STATE_DIR" in line


def test_a_setting_that_stops_the_checks_is_not_blamed_on_git(patient):
    patient.policy["tests"]["carry"] = ["../elsewhere"]
    lines = doctor(patient)
    assert lines["check"].startswith("fail: tests.carry") and lines["git"].startswith("ok") and "author" in lines


def test_a_long_suite_is_cut_short(patient):
    patient.policy["tests"] = {"command": "sleep 60", "timeout": 0.5}
    assert doctor(patient)["check tests"].startswith("note: starts")


@pytest.mark.parametrize(("kind", "start"), [("auto", "note: landlock"), ("bubblewrap", "fail")])
def test_a_missing_bubblewrap(patient, kind, start):
    patient.policy["sandbox"]["kind"] = kind
    only_git_and(patient, {})
    lines = doctor(patient)
    assert lines["sandbox"].startswith(start) and "apt install bubblewrap" in lines["sandbox"]
    assert lines["author"].startswith("ok")


@ON_LINUX
def test_what_suites_need_is_tried_in_the_sandbox(patient, monkeypatch):
    """As in a container, where Landlock gives no socket, and with a compiler that needs a file outside the sandbox."""
    monkeypatch.setattr(harness, "DEMUR", [*LACKING, "pidfd_getfd", *harness.DEMUR])
    patient.policy["sandbox"]["kind"] = "landlock"
    only_git_and(patient, {"cc": f"true 2>&- < {patient.outside('licence', 'accepted')} || ! echo no licence"})
    lines = doctor(patient)
    assert "working: a temporary file" in lines["sandbox"] and "licence" in lines["C compiler"]
    assert all(lines[need].startswith("note: does not work") for need in ("terminal", "TCP socket", "socket file"))


def test_a_logged_out_cli_is_named(patient):
    del patient.policy["reviewers.openai"], patient.env["DEMUR_DETECT"]
    only_git_and(patient, {"claude": """echo '{"loggedIn": false}'; exit 1"""})
    lines = doctor(patient)
    assert "claude is not logged in" in lines["reviewer claude"] and lines["reviewer"].startswith("fail")


def test_a_listed_reviewer_that_is_missing(patient):
    patient.policy["reviewers.openai"]["command"] = ["no-such-reviewer"]
    assert doctor(patient)["reviewer openai"].startswith("fail: no-such-reviewer")


@pytest.mark.parametrize(
    ("review", "start"),
    [
        ({}, "note: not set"),
        ({"author": "antropic"}, "fail: The author's family"),
        ({"author": "openai"}, "fail: openai, which excludes every reviewer"),
        ({"author": "openai", "same_family": True}, "ok: openai, which also reviews"),
    ],
)
def test_the_author(patient, review, start):
    patient.policy["review"] = review
    assert doctor(patient)["author"].startswith(start)


def test_a_broken_policy_in_plain_text(patient):
    patient.policy["tests"]["comand"] = "true"
    done = patient.run("doctor")
    assert done.returncode == 1 and "fail  policy" in done.stdout and "Did you mean `command`?" in done.stdout


def test_outside_a_repository(patient):
    assert "not in a git working tree" in doctor(patient, cwd=patient.folder / "home")["git"]
