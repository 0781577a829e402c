"""A fleet that cannot do a job says why, and never passes it."""

import json
import shutil
import socket
import subprocess
import sys

import harness
import pytest
from changes import needs
from fleets import Fleet, running, temporal_server, until
from runs import LACKING

from demur.core.errors import UsageError
from demur.repo.git import Repository
from demur.repo.remote import JobRemote

pytestmark = [pytest.mark.slow, needs("temporal"), needs("bwrap")]

CHECK = ("check", "--base", "main")


def refusal(done):
    assert done.returncode == 2 and "Traceback" not in done.stderr and not done.stdout, done.stderr
    return done.stderr


def demur_after(prelude, project, *args):
    """The command, in an interpreter that has run `prelude`."""
    program = f"import sys\n{prelude}\nfrom demur.__main__ import main\nsys.exit(main())"
    argv = [sys.executable, "-c", program, *args, "--config", project.outside("policy.toml", project.policy_text())]
    return subprocess.run(argv, cwd=project.root, env=project.env, capture_output=True, text=True)


def test_without_an_address_nothing_of_it_is_imported(project):
    project.reviewer("openai")
    barred = "sys.modules['temporalio'] = sys.modules['demur.sandbox.fleet'] = None"
    assert demur_after(barred, project, "review", "--base", "main", "--author", "anthropic").returncode == 0


@pytest.mark.parametrize("args", [CHECK, ("worker", "runs")])
def test_a_missing_extra(project, fleet, args):
    assert "needs the `temporal` extra" in refusal(demur_after("sys.modules['temporalio'] = None", project, *args))


@pytest.mark.parametrize("args", [CHECK, ("worker", "runs")])
@pytest.mark.parametrize(
    "settings, said",
    [
        ({"namespace": "absent"}, "Namespace absent is not found"),
        ({"remote": ""}, "`engine.remote` is not set"),
        ({"remote": "../absent.git"}, "does not appear to be a git repository"),
    ],
)
def test_a_wrong_setting(project, fleet, args, settings, said):
    project.policy["engine"] |= settings
    assert said in refusal(project.run(*args))


def test_the_doctor_says_what_a_fleet_lacks(project, fleet):
    def said():
        found = json.loads(project.run("doctor", "--json").stdout)["diagnoses"]
        return [(each["status"], each["message"].partition(",")[0]) for each in found if each["subject"] == "fleet"]

    fleet.worker("runs")
    until(lambda: said() == [("ok", "1 worker for runs"), ("fail", "no worker takes calls")])
    project.policy["engine"]["namespace"] = "absent"
    [(status, message)] = said()
    assert status == "fail" and "Namespace absent is not found" in message


def test_a_server_that_is_down(project, fleet):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        project.policy["engine"]["address"] = f"127.0.0.1:{deaf.getsockname()[1]}"
        for args in (CHECK, ("worker", "runs")):
            assert "cannot be used: Connection refused." in refusal(project.run(*args))
        assert project.check("--no-run")["status"] == "passed"
    assert fleet.refs() == []


def test_a_server_that_dies_during_a_job(project):
    log = project.folder / "client.log"
    with temporal_server(project.folder) as server, Fleet(project, server.address) as fleet:
        project.policy["tests"]["command"] = "sleep 100"
        worker = fleet.worker("runs")
        with running(project.command(*CHECK), log, cwd=project.root, env=project.env) as client:
            until(lambda: "started" in worker.log.read_text())
            server.kill()
            assert client.wait(90) == 2
    assert f"Temporal at {server.address} cannot be used" in log.read_text() and "WARN" not in log.read_text()


def test_no_worker_on_a_queue(project, fleet):
    project.reviewer("openai")
    project.policy["engine"]["wait"] = 2
    assert "Start `demur worker runs`" in refusal(project.run(*CHECK))
    fleet.worker("runs")
    outcome = project.review()
    assert outcome["status"] == "incomplete" and "Start `demur worker calls`" in str(outcome["objections"])
    assert project.calls() == fleet.refs() == []


def test_a_tree_that_the_worker_cannot_fetch(project, fleet):
    fleet.worker("runs")
    project.policy["engine"]["remote"] = str(shutil.copytree(fleet.remote, project.folder / "another.git"))
    assert "On a worker, `git fetch` failed" in refusal(project.run(*CHECK))


def test_a_remote_that_never_answers(project, monkeypatch):
    monkeypatch.setattr("demur.repo.remote.GIT_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as mute, Repository(project.root) as repository:
        remote = JobRemote(repository, f"git://127.0.0.1:{mute.getsockname()[1]}/shop.git")
        with pytest.raises(UsageError, match="`git push` failed: it did not end within"):
            remote.check()


def test_a_worker_calls_only_its_own_reviewers(project, fleet):
    project.reviewer("openai")
    fleet.worker("runs"), fleet.worker("calls")
    project.policy["reviewers.openai"]["command"].insert(1, "-B")
    outcome = project.review()
    assert outcome["status"] == "incomplete" and "does not list this reviewer" in str(outcome["objections"])
    assert project.calls() == []


@pytest.mark.parametrize("variable", ["OPENAI_API_KEY", "MODEL_PASS"])
def test_a_worker_for_runs_does_not_start_with_a_model_key(project, fleet, variable):
    project.reviewer("openai")
    project.policy["reviewers.openai"]["api_key_env"] = "MODEL_PASS"
    project.env[variable] = "made-up"
    assert f"may hold no model key, and this one has {variable}" in refusal(project.run("worker", "runs"))


def test_a_worker_runs_nothing_unconfined_unless_the_job_says_so(project, fleet, monkeypatch):
    monkeypatch.setattr(harness, "DEMUR", [*LACKING, "landlock", *harness.DEMUR])
    (programs := project.folder / "bin").mkdir()
    (programs / "git").symlink_to(shutil.which("git"))
    project.env["PATH"] = str(programs)
    assert "No sandbox" in refusal(project.run("worker", "runs"))
    project.policy["sandbox"]["kind"] = "none"
    fleet.worker("runs")
    assert "no sandbox" in project.check()["disclosures"]
    project.policy["sandbox"]["kind"] = "auto"
    assert "No sandbox works" in str(project.check()["objections"])
