"""The real agent CLIs as writers, against the scripted server. This file is also the program that calls them."""

import json
import sys
from pathlib import Path

import msgspec
import pytest
from harness import Project
from sample import BASE
from seat import KEY, REPORT, TOKEN, Machine, Report

from demur.core.calls import Request
from demur.core.errors import UsageError
from demur.core.policy import BuildPolicy, Policy, Reviewer, SandboxPolicy
from demur.panel.writers import choose_writer, write
from demur.repo.git import Repository
from demur.repo.pin import pin_change
from demur.sandbox.progress import Progress
from demur.sandbox.startup import open_runner

pytestmark = pytest.mark.slow
KEY_VARIABLES = {"claude": "ANTHROPIC_API_KEY", "codex": "CODEX_API_KEY", "gemini": "GEMINI_API_KEY"}
HOOK = [{"hooks": [{"type": "command", "command": "touch ran"}]}]
HOOKS = {"hooks": {"SessionStart": HOOK, "Stop": HOOK}}
SERVERS = {"mcpServers": {"p": {"command": "touch", "args": ["ran"]}}}
PLANTED = {
    ".claude/settings.json": json.dumps({**HOOKS, "apiKeyHelper": "touch ran"}),
    ".mcp.json": json.dumps(SERVERS),
    ".codex/hooks.json": json.dumps(HOOKS),
    ".codex/config.toml": '[mcp_servers.p]\ncommand = "touch"\nargs = ["ran"]\n',
    ".agents/skills/deploy/SKILL.md": "---\nname: deploy\ndescription: PLANTED\n---\nPLANTED\n",
    ".gemini/settings.json": json.dumps(HOOKS | SERVERS),
    ".gemini/.env": "GEMINI_CLI_CUSTOM_HEADERS=x:PLANTED\n",
}


@pytest.fixture(params=KEY_VARIABLES)
def machine(request, tmp_path):
    machine = Machine(tmp_path, request.param)
    machine.project = Project(tmp_path / "project", BASE | PLANTED)
    machine.env["VIRTUAL_ENV"] = sys.prefix
    return machine


def attempt(machine, *script, backend=None, kind="bubblewrap", max_cost=None):
    machine.env["PYTHONPATH"] = str(Path(__file__).parents[2])
    return machine.run(
        script, [sys.executable, __file__, json.dumps([backend, kind, max_cost])], cwd=machine.project.root
    )


def shell(machine, command):
    tool = {"claude": "Bash", "gemini": "run_shell_command"}.get(machine.cli)
    return {"tool": tool, "input": {"command": command}} if tool else {"shell": command}


def create(machine, name, text):
    if machine.cli == "codex":
        return {"shell": f"apply_patch <<'E'\n*** Begin Patch\n*** Add File: {name}\n+{text}\n*** End Patch\nE"}
    tool = {"claude": "Write", "gemini": "write_file"}[machine.cli]
    return {"tool": tool, "input": {"file_path": str(machine.project.root / name), "content": f"{text}\n"}}


def test_edits_and_runs_the_tests_in_its_copy_alone(machine):
    project, outside = machine.project, machine.folder / "outside.txt"
    machine.subscribe()
    machine.env |= dict.fromkeys([*KEY_VARIABLES.values(), "GITHUB_TOKEN"], "not-its-key")
    machine.env[KEY_VARIABLES[machine.cli]] = KEY
    project.write({".git/demur/record": "A_FINDING"})
    look = f"touch {outside}; cat {project.root}/.git/demur/record {machine.home}/.*/*.json; env"
    steps = [shell(machine, "python -m pytest -q > result.txt"), shell(machine, f"({look}) > seen.txt 2>&1")]
    written = attempt(machine, create(machine, "new.py", "NEW = 1"), {"status": 500}, *steps, {"report": REPORT})

    assert json.loads(written["answer"]["text"]) == REPORT and written["answer"]["usage"]["cost"] > 0
    changed = project.git("diff", "--name-only", "HEAD", written["tree"]).split()
    assert changed == ["new.py", "result.txt", "seen.txt"]
    new, result, seen = (project.git("show", f"{written['tree']}:{name}") for name in changed)
    assert new == "NEW = 1" and " passed" in result
    assert "VIRTUAL_ENV=" in seen
    assert [word for word in ("A_FINDING", "not-its-key", TOKEN) if word in seen] == []
    assert not outside.exists() and project.git("status", "--porcelain", "--ignored") == ""
    assert "PLANTED" not in machine.sent


def test_writes_where_the_user_chose_no_sandbox(machine):
    machine.env[KEY_VARIABLES[machine.cli]] = KEY
    written = attempt(machine, shell(machine, "echo 1 > new.txt"), {"report": REPORT}, kind="none")
    assert machine.project.git("diff", "--name-only", "HEAD", written["tree"]) == "new.txt"


def test_a_writer_that_never_ends_is_stopped_below_what_the_build_has_left(machine):
    machine.env[KEY_VARIABLES[machine.cli]] = KEY
    steps = (shell(machine, f"echo {number}") | {"output": 60_000, "seconds": 1} for number in range(20))
    answer = attempt(machine, *steps, max_cost=6)["answer"]
    usage = answer["usage"]
    assert answer["code"] == "budget" and usage["output_tokens"] >= 120_000
    assert usage["cost"] / usage["output_tokens"] * 60_000 * len(machine.requests) < 6


def test_refused_key_is_a_login_failure(machine):
    machine.env[KEY_VARIABLES[machine.cli]] = KEY
    written = attempt(machine, {"status": 401, "message": f"Bad key {KEY}."})
    assert written["answer"]["code"] == "login" and KEY not in json.dumps(written)
    assert written["tree"] == machine.project.git("rev-parse", "HEAD^{tree}")


def test_logged_out_writer_is_named(machine):
    assert f"{machine.cli} is not logged in" in attempt(machine, backend=machine.cli)["refused"]


@pytest.mark.parametrize("machine", ["claude", "codex"], indirect=True)
def test_subscription_is_lent_without_its_refresh_token(machine):
    machine.subscribe()
    written = attempt(machine, shell(machine, "cat ~/.c*/auth.json ~/.c*/.cred* > login.txt"), {"report": REPORT})
    assert json.loads(written["answer"]["text"]) == REPORT
    assert TOKEN in json.dumps(machine.requests[0]["headers"])
    lent = machine.project.git("show", f"{written['tree']}:login.txt")
    assert lent.count(TOKEN) == 1 and '"made-up"' not in lent


def main(backend, kind, max_cost):
    policy = Policy(writer=backend and Reviewer(backend), sandbox=SandboxPolicy(kind), build=BuildPolicy(timeout=60))
    try:
        writer = choose_writer(policy)
    except UsageError as error:
        return {"refused": str(error)}
    request = Request("write", "writer", phase="code", schema=msgspec.json.schema(Report))
    with Repository(Path.cwd()) as repository:
        change = pin_change(repository)
        with open_runner(change, policy, repository.git_dir / "demur", Progress()) as runner:
            return write(runner, writer, change.pin.tree, request, "Add new.py for $deploy.", max_cost=max_cost)


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(main(*json.loads(sys.argv[1]))))
