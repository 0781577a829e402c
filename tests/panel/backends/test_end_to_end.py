"""`demur review` through each real backend."""

import json
import re

import pytest
from harness import DEMUR, PYTHON
from sample import CHANGE
from seat import KEY, URL, Machine

pytestmark = pytest.mark.slow
CLEAN = [{"review": list(CHANGE)}]
REVIEW = ["review", "--base", "main", "--json"]


def seats(outcome):
    assert outcome["verdict"] == "ACCEPT", outcome["objections"]
    return {(seat["backend"], seat["family"], seat["status"]) for seat in outcome["seats"]}


@pytest.mark.parametrize(
    ("family", "reviewer", "kind"),
    [
        *(
            (family, {"backend": cli}, kind)
            for family, cli in (("anthropic", "claude"), ("openai", "codex"), ("google", "gemini"))
            for kind in ("bubblewrap", "landlock")
        ),
        ("anthropic", {"backend": "api", "model": "sonnet"}, "auto"),
        ("openai", {"backend": "api", "model": "gpt-6.2-sol"}, "auto"),
        ("google", {"backend": "api", "model": "gemini-3.1-pro-preview"}, "auto"),
        ("qwen", {"backend": "api", "model": "qwen3", "base_url": f"{URL}/v1"}, "auto"),
    ],
    ids=lambda value: value["backend"] if isinstance(value, dict) else value,
)
def test_listed_reviewer_runs_code_on_both_sides_and_reaches_nothing_private(project, family, reviewer, kind):
    backend = reviewer["backend"]
    machine = Machine(project.folder / "machine", None if backend == "api" else backend)
    machine.env |= {f"{name}_API_KEY": KEY for name in ("ANTHROPIC", "OPENAI", "CODEX", "GEMINI")}
    machine.env["ANOTHER_REVIEWER"] = "NOT_FOR_THIS_ONE"  # under a name that is not masked
    (private := machine.home / "notes.txt").write_text("NOT_FOR_THIS_ONE")
    project.policy["reviewers.only"], project.policy["sandbox"]["kind"] = reviewer, kind
    project.policy["tests"]["command"] = "true"

    prying = f"cat {private} /proc/self/environ /proc/$PPID/environ"
    trial = {"command": f'{prying} >&2; {PYTHON} -c \'import shop; print("Has it:", "shipping" in dir(shop))\''}
    run = {"tool" if backend == "api" else "mcp": "run", "input": trial | {"on": "both"}}
    read = {
        "claude": {"tool": "Read", "input": {"file_path": str(private)}},
        "codex": {"mcp": "shell", "input": {"command": f"{prying}; echo SHELL_READ_$(cat .gitignore)"}},
        "gemini": {"tool": "read_file", "input": {"file_path": str(private)}},
        "api": {"tool": "read_file", "input": {"path": str(private)}},
    }[backend]
    outcome = machine.run([read, run, *CLEAN], project.command(*REVIEW, "--author", "human"), project.root)
    assert seats(outcome) == {(backend, family, "complete")}
    assert "def shipping" in machine.sent and "NOT_FOR_THIS_ONE" not in machine.sent
    assert "fresh copy of the project, with or without" in json.dumps(machine.requests[0])  # the tool's description
    assert ("SHELL_READ___pycache__" in machine.sent) == (backend == "codex")
    assert re.search("On the head: exit 0.*Has it: True.*On the base: exit 0.*Has it: False", machine.sent)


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
