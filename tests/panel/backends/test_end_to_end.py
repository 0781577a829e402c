"""`demur review` through each real backend."""

import pytest
from harness import DEMUR
from sample import CHANGE
from seat import KEY, URL, Machine

pytestmark = pytest.mark.slow
CLEAN = [{"review": list(CHANGE)}]
REVIEW = ["review", "--base", "main", "--json"]


def seats(outcome):
    assert outcome["verdict"] == "ACCEPT", outcome["objections"]
    return {(seat["backend"], seat["family"], seat["status"]) for seat in outcome["seats"]}


@pytest.mark.parametrize(
    ("family", "reviewer"),
    [
        ("anthropic", {"backend": "claude"}),
        ("openai", {"backend": "codex"}),
        ("google", {"backend": "gemini"}),
        ("anthropic", {"backend": "api", "model": "sonnet"}),
        ("openai", {"backend": "api", "model": "gpt-6.2-sol"}),
        ("google", {"backend": "api", "model": "gemini-3.1-pro-preview"}),
        ("qwen", {"backend": "api", "model": "qwen3", "base_url": f"{URL}/v1"}),
    ],
)
def test_listed_reviewer(project, family, reviewer):
    backend = reviewer["backend"]
    machine = Machine(project.folder / "machine", None if backend == "api" else backend)
    machine.env |= {f"{name}_API_KEY": KEY for name in ("ANTHROPIC", "OPENAI", "CODEX", "GEMINI")}
    project.policy["reviewers.only"] = reviewer
    outcome = machine.run(CLEAN, project.command(*REVIEW, "--author", "human"), project.root)
    assert seats(outcome) == {(backend, family, "complete")}
    assert "def shipping" in machine.sent


@pytest.mark.parametrize(("cli", "family"), [("claude", "anthropic"), ("codex", "openai")])
def test_one_logged_in_cli_and_no_policy(project, cli, family):
    machine = Machine(project.folder / "machine", cli)
    machine.subscribe()
    project.git("checkout", "-q", "main")
    project.commit({"test_shop.py": None})
    project.git("checkout", "-q", "-b", "untested")
    project.commit({"shop.py": CHANGE["shop.py"]})
    command = [*DEMUR, *REVIEW, "--author", family]
    refused = machine.run(CLEAN, command, project.root)
    assert "no_reviewer" in {objection["code"] for objection in refused["objections"]} and not machine.requests
    outcome = machine.run([{"review": ["shop.py"]}], [*command, "--same-family"], project.root)
    assert seats(outcome) == {(cli, family, "complete")}
