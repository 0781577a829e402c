"""The store and the job cache: repeats are free, and a killed run continues."""

import json
import os
import signal
import subprocess
import time

import pytest
from sample import CONFIRM, finding, modules, reproduction

REVIEW = ("review", "--base", "main", "--author", "anthropic", "--json")


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state and not state.startswith("Z")


def start(project):
    pipe = subprocess.PIPE
    return subprocess.Popen(project.command(*REVIEW), cwd=project.root, env=project.env, stdout=pipe, stderr=pipe)


def test_a_repeat_makes_no_call_and_no_run(project):
    project.reviewer("openai", findings=[finding(reproduction=reproduction())])
    project.reviewer("google", ruling=CONFIRM)
    first, again = project.run(*REVIEW), project.run(*REVIEW)
    assert "reproduction" in first.stderr and again.stderr == ""
    assert len(project.calls()) == 2
    assert json.loads(first.stdout)["objections"] == json.loads(again.stdout)["objections"]
    assert len((project.root / ".git/demur/metrics.jsonl").read_text().splitlines()) == 1


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_continues(project, ending):
    project.reviewer("openai", findings=[finding()])
    project.reviewer("google", sleep=100)
    with start(project) as review:
        wait_until(lambda: project.calls("verify"))
        os.kill(review.pid, ending)
        assert b"Traceback" not in review.communicate(timeout=60)[1] and review.returncode != 0
    wait_until(lambda: not is_running(project.calls("verify")[0]["pid"]))
    project.reviewer("google", ruling=CONFIRM)
    assert project.review().codes == {"finding_confirmed"}
    assert len(project.calls("discover")) == 1


def test_a_second_run_waits_and_pays_nothing(project):
    project.reviewer("openai", sleep=1)
    with start(project) as one, start(project) as other:
        assert [json.loads(each.communicate()[0])["verdict"] for each in (one, other)] == ["ACCEPT", "ACCEPT"]
    assert len(project.calls()) == 1


def test_only_the_seat_that_failed_is_asked_again(project):
    project.commit(modules(3))
    project.reviewer("openai")
    project.reviewer("google", exit=1)
    assert project.review().codes == {"seat_failed"}
    project.reviewer("google")
    assert project.review()["status"] == "passed"
    assert sorted(call["family"] for call in project.calls()) == ["google", "google", "openai"]


def test_findings_of_a_report_with_a_gap_are_kept(project):
    project.reviewer("openai", findings=[finding(reproduction=reproduction())], report={"status": "INCOMPLETE"})
    assert project.review().codes == {"finding_confirmed", "coverage_gap"}
    project.reviewer("openai")
    assert project.review().codes == {"finding_confirmed"}


@pytest.mark.parametrize("damage", [lambda text: text.rsplit("\n", 2)[0] + "\n", lambda text: text[:-9], str.upper])
def test_a_damaged_log_is_named(project, damage):
    project.check("--no-run")
    (log,) = (project.root / ".git/demur").glob("cases/*/log.jsonl")
    log.write_text(damage(log.read_text()))
    done = project.run("show", config=False)
    assert done.returncode == 2 and "edited or cut off" in done.stderr and str(log.parent) in done.stderr


def test_show_gives_the_packet_a_finding_and_the_raw_answer(project):
    project.env["ACME_API_KEY"] = key = "made-up-0123456789"
    report = f"My key is {key}.\n```json\n{{report}}\n```"
    project.reviewer("openai", raw=report, findings=[finding(reproduction=reproduction())])
    packet = project.run(*REVIEW[:-1]).stdout

    def show(*args):
        return project.run("show", *args, config=False).stdout

    assert show() == packet
    assert all(text in show("r1-f1") for text in ("AssertionError", "With the fix: exit 0", "Shipping is free at 50."))
    assert "My key is [secret]." in show("R1") and "Provenance" in show("--all")
    records = (path for path in (project.root / ".git/demur").rglob("*") if path.is_file())
    assert not [path for path in records if key.encode() in path.read_bytes()]
