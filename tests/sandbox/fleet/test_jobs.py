"""Reviews on a real Temporal server, with workers that share nothing with the client but a git remote."""

import asyncio
import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from changes import needs
from fleets import running, until
from model_server import ModelServer
from sample import BUGGY, CONFIRM, finding, reproduction
from temporalio.client import Client

pytestmark = [pytest.mark.slow, needs("temporal"), needs("bwrap")]

KEY = "made-up-key-0123456789"
REVIEW = ("review", "--base", "main", "--author", "anthropic")


def essence(value):
    """An outcome without its timings, nonces, and the hash of a policy that names the engine."""
    if isinstance(value, dict):
        varying = ("seconds", "started", "answer", "policy")
        return {key: essence(item) for key, item in value.items() if key not in varying}
    return [essence(item) for item in value] if isinstance(value, list) else value


def started(worker):
    return worker.log.read_text().count(" started")


def payloads(project):
    async def read():
        engine = project.policy["engine"]
        client = await Client.connect(engine["address"])
        found = []
        async for each in client.list_activities(f"TaskQueue STARTS_WITH '{engine['queue']}'"):
            handle = client.get_activity_handle(each.activity_id, run_id=each.activity_run_id)
            described = await handle.describe(include_input=True)
            found += [*await described.input(), await handle.result()]
        return found

    return asyncio.run(read())


def test_a_worker_killed_during_a_call_changes_nothing_in_the_outcome(project, fleet):
    project.write({"notes.py": "UNCOMMITTED = True\n"})
    project.reviewer("openai", findings=[finding(reproduction=reproduction())], ruling=CONFIRM)
    engine = project.policy.pop("engine")
    local, paid = project.review(), len(project.calls())
    assert local["findings"][0]["proof"]["flips"]
    shutil.rmtree(project.root / ".git/demur")
    (project.folder / "calls.jsonl").unlink()

    project.policy["engine"] = engine
    project.reviewer("openai", findings=[finding(reproduction=reproduction())], ruling=CONFIRM, sleep=4)
    runs, callers = fleet.worker("runs"), [fleet.worker("calls", "--slots", "1") for _ in range(2)]
    output = project.folder / "outcome.json"
    with subprocess.Popen(
        project.command(*REVIEW, "--json"), cwd=project.root, env=project.env, stdout=output.open("w")
    ):
        until(lambda: len(project.calls()) == 2)  # two seats, one on each worker
        callers[0].kill()
    assert essence(json.loads(output.read_text())) == essence(local)
    assert len(project.calls()) == sum(map(started, callers)) == paid + 1
    assert started(runs) >= 3  # the tests, and the reproduction with and without its fix
    assert fleet.refs() == []

    jobs = sum(map(started, [runs, *callers]))
    assert project.review()["status"] == local["status"]
    assert sum(map(started, [runs, *callers])) == jobs


def test_a_worker_killed_during_a_run_leaves_it_to_another(project, fleet):
    project.policy["tests"]["command"] = f"sleep 2; {project.policy['tests']['command']}"
    workers = [fleet.worker("runs"), fleet.worker("runs")]
    log = project.folder / "client.log"
    with running(project.command("check", "--base", "main"), log, cwd=project.root, env=project.env) as client:
        until(lambda: next(filter(started, workers), None)).kill()
        assert client.wait(90) == 0, log.read_text()
    assert project.check()["checks"][0]["passed"] == 2


@pytest.mark.parametrize("ending, finished", [(signal.SIGKILL, True), (signal.SIGINT, False)])
def test_a_call_is_paid_for_once_though_its_client_is_killed(project, fleet, ending, finished):
    project.policy["tests"]["command"] = "true"
    project.reviewer("openai", sleep=2 if finished else 5)
    fleet.worker("runs")
    caller = fleet.worker("calls")
    with running(project.command(*REVIEW), project.folder / "client.log", cwd=project.root, env=project.env) as client:
        until(project.calls)
        client.send_signal(ending)
        assert client.wait(30) == (-9 if finished else 130)
    if finished:
        until(lambda: "finished" in caller.log.read_text())
    assert project.review()["status"] == "passed"
    assert len(project.calls()) == 1
    call = caller.log.read_text().splitlines()[1].split()[0]
    assert [ref.split("-")[1] for ref in fleet.refs() if call in ref] == ["job"]  # the killed client's own


def test_a_failed_call_is_made_again_and_a_stopped_worker_finishes_its_job(project, fleet):
    project.policy["tests"]["command"] = "true"
    project.reviewer("openai", exit=1)
    fleet.worker("runs")
    caller = fleet.worker("calls")
    assert project.review()["status"] == "incomplete"
    project.reviewer("openai", sleep=2)
    with running(project.command(*REVIEW), project.folder / "client.log", cwd=project.root, env=project.env) as client:
        until(lambda: len(project.calls()) == 2)
        caller.terminate()
        assert (caller.wait(60), client.wait(60), len(project.calls())) == (0, 0, 2)


def test_only_the_worker_for_calls_has_the_key(project, fleet):
    project.policy["tests"]["command"] = "true"
    run = {"tool": "run", "input": {"command": "grep -c shipping shop.py", "on": "both"}}
    script = [{"status": 401, "message": f"{KEY} is revoked"}, run, {"review": ["shop.py", "test_shop.py"]}]
    with ModelServer(script) as api:
        reviewer = {"backend": "api", "model": "qwen3", "base_url": f"{api.url}/v1", "api_key_env": "MODEL_PASS"}
        project.policy["reviewers.qwen"] = reviewer
        runs, calls = fleet.worker("runs"), fleet.worker("calls", MODEL_PASS=KEY)
        refused, before, accepted = project.review(), started(runs), project.review()
    assert (refused["status"], accepted["status"]) == ("incomplete", "passed")
    assert "is revoked" in json.dumps(refused)
    assert [KEY in json.dumps(request["headers"]) for request in api.requests] == [True, True, True]
    assert re.search("On the head: exit 0.*On the base: exit 1", json.dumps(api.requests[-1]))
    assert started(runs) == before + 2 and "grep -c shipping" in project.run("show", "R1", config=False).stdout
    everything = fleet.git("cat-file", "--batch-all-objects", "--batch")
    assert "is revoked" in everything
    assert KEY not in everything + json.dumps(refused) + runs.log.read_text() + calls.log.read_text()
    if sys.platform == "linux":
        assert KEY.encode() not in Path(f"/proc/{runs.pid}/environ").read_bytes()


def test_payloads_are_hashes_however_large_the_job_and_its_result(project, fleet):
    padding = f"{sys.executable} -c \"print('<!--' + 'x' * 5_000_000 + '-->')\" >> {{junit}}"
    project.policy["tests"]["command"] += f" && {padding}"
    project.write({"shop.py": BUGGY + f"# {'long ' * 30_000}\n"})
    project.reviewer("openai")
    fleet.worker("runs"), fleet.worker("calls")
    outcome = project.review()
    assert (outcome["status"], outcome["checks"][0]["passed"]) == ("passed", 2)
    assert len(project.calls()[0]["prompt"]) > 150_000
    assert set(map(len, until(lambda: payloads(project)))) == {40, 64}


def test_a_secret_that_only_the_client_knows_of_is_masked_in_a_run(project, fleet):
    project.env["DEPLOY_TOKEN"] = "a-value-that-only-the-client-knows"
    project.write(
        {"test_noise.py": "def test_noise():\n    raise OSError('a-value-that-' + 'only-the-client-knows')\n"}
    )
    project.git("checkout", "main", "test_shop.py")
    fleet.worker("runs", DEPLOY_TOKEN="")
    shown = json.dumps(project.check())
    assert "[secret]" in shown and project.env["DEPLOY_TOKEN"] not in shown


def test_what_was_abandoned_a_day_ago_is_cleared(project, fleet):
    old, recent = "refs/demur/fleet/abc-job-1000000000-0", "refs/demur/fleet/abc-job-9000000000-0"
    for ref in (old, recent, "refs/demur/other"):
        fleet.git("update-ref", ref, "main")
    fleet.worker("runs")
    assert project.check()["status"] == "passed"
    assert fleet.refs() == [recent, "refs/demur/other"]
