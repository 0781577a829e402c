"""What `demur review` does about a service's errors, prices and cache, with the real SDKs."""

import json
import os
from contextlib import ExitStack

import pytest
from model_server import CACHED, FRESH, OUTPUT, ModelServer
from sample import CHANGE, modules
from seat import KEY

from demur.core.options import Options
from demur.pipeline.review import review
from demur.sandbox.progress import Progress

pytestmark = pytest.mark.slow

CLEAN = {"review": list(CHANGE)}
MORE = modules(6, lines=20)


@pytest.fixture
def serve(project):
    """List a reviewer that has a server of its own. Claude's stands in for Anthropic's, and so is metered."""

    def listed(model, *script):
        server = servers.enter_context(ModelServer(script))
        reviewer = project.policy[f"reviewers.{model}"] = {"backend": "api", "model": model}
        project.env |= {"HTTPS_PROXY": server.url, "NO_PROXY": "127.0.0.1"}
        if model == "sonnet":
            project.env |= {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": KEY}
        else:
            reviewer["base_url"] = f"{server.url}/v1"
        return server

    with ExitStack() as servers:
        yield listed


def attempts(outcome):
    [seat] = outcome["seats"]
    return [(each["reviewer"], (each.get("failure") or {}).get("code")) for each in seat["attempts"]]


def test_rate_limit_is_retried_after_the_stated_wait(project, serve):
    serve("qwen3", {"status": 429, "headers": {"Retry-After": 2}}, CLEAN)
    outcome = project.review()
    assert (outcome["verdict"], attempts(outcome)) == ("ACCEPT", [("qwen3", "rate_limit"), ("qwen3", None)])
    refused, answered = outcome["seats"][0]["attempts"]
    assert answered["started"] - refused["started"] - refused["seconds"] > 1.9


@pytest.mark.parametrize(
    ("error", "code", "tries"),
    [
        ({"status": 429, "type": "insufficient_quota"}, "quota", 1),
        ({"status": 401}, "login", 1),
        ({"status": 503}, "outage", 3),
    ],
)
def test_next_eligible_reviewer_stands_in_and_a_repeat_asks_nobody(project, serve, error, code, tries):
    servers = serve("qwen3", error), serve("sonnet", CLEAN), serve("llama4", CLEAN)
    for outcome in (project.review(), project.review()):
        assert (outcome["verdict"], outcome["seats"][0]["family"]) == ("ACCEPT", "meta")
        assert attempts(outcome) == [("qwen3", code)] * tries + [("llama4", None)]
    assert [len(server.requests) for server in servers] == [tries, 0, 1]


def test_model_of_the_authors_family_in_anothers_place_fails_the_seat(project, serve):
    serve("qwen3", {**CLEAN, "model": "claude-opus-5-5"})
    spare = serve("llama4", CLEAN)
    outcome = project.review()
    assert (outcome["status"], outcome.codes, spare.requests) == ("incomplete", {"seat_failed"}, [])
    assert outcome["seats"][0]["model"] == "claude-opus-5-5"


def test_cost_cap_stops_the_review_before_any_call(project, serve):
    server = serve("sonnet", CLEAN)
    project.commit(MORE)
    project.policy["review.max_cost"] = {"S": 0.01, "M": 0.01, "L": 0.01}
    outcome = project.review(author="openai")
    assert (outcome["status"], outcome.codes, server.requests) == ("incomplete", {"budget_exhausted"}, [])
    assert "about $" in json.dumps(outcome["objections"])


@pytest.mark.parametrize(("left", "is_asked"), [(1, False), (5, True)])
def test_a_builds_reviewers_stay_below_what_it_has_left(project, serve, monkeypatch, left, is_asked):
    server = serve("sonnet", {"tool": "read_file", "input": {"path": "shop.py"}, "output": 100_000})
    project.commit(MORE)
    monkeypatch.setattr(os, "environ", project.env)
    config = project.outside("policy.toml", project.policy_text())
    outcome = review(Options(str(project.root), "main", config=str(config), author="openai"), Progress(), budget=left)
    assert {raised.code for raised in outcome.standing} == {"budget_exhausted"}
    assert bool(server.requests) == is_asked and len(server.requests) <= (outcome.cost or 0) < left


def test_seats_are_estimated_then_priced_and_share_a_cached_prefix(project, serve):
    server = serve("sonnet", {"review": [*CHANGE, *MORE]})
    project.commit(MORE)
    done = project.run("review", "--base", "main", "--author", "openai", "--json")
    outcome = json.loads(done.stdout)
    assert (outcome["verdict"], len(outcome["seats"])) == ("ACCEPT", 2)
    assert done.stderr.index("$") < done.stderr.index("R1 pass 1"), done.stderr
    for usage in (seat["usage"] for seat in outcome["seats"]):
        assert usage.pop("cost") > 0
        assert usage == {"input_tokens": FRESH + CACHED, "cached_tokens": CACHED, "output_tokens": OUTPUT}
    first, second = (request["body"] for request in server.requests)
    (shared, own), (same, other) = first["messages"][0]["content"], second["messages"][0]["content"]
    assert (shared, first["tools"], first.get("system")) == (same, second["tools"], second.get("system"))
    assert shared["cache_control"]["type"] == "ephemeral"
    assert "def shipping" in shared["text"] and shared["text"].rstrip().endswith("END>>>")
    assert own != other and own["text"].startswith("\n## Your seat")


def test_host_agent_fills_a_seat_between_runs_and_repairs_its_report(project):
    project.policy["reviewers.host"] = {"backend": "inbox", "family": "openai", "folder": "inbox"}
    project.policy["review"]["timeout"] = 0.1

    def answer(**report):
        [folder] = (project.root / "inbox").iterdir()
        nonce = json.loads((folder / "request.json").read_text())["nonce"]
        (folder / "answer.json").write_text(json.dumps({"nonce": nonce, **report}))

    assert project.review().codes == {"seat_waiting"}
    answer(status="FINE")
    assert project.review().codes == {"seat_waiting"}
    answer(status="COMPLETE", files_read=list(CHANGE), coverage_gaps=[], findings=[])
    assert project.review()["verdict"] == "ACCEPT"
    assert not list((project.root / "inbox").iterdir())
