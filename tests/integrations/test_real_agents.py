"""The hook and the plugin in the real Claude Code and Codex, whose model is the scripted server."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import DEMUR
from sample import TESTS
from seat import KEY, URL, Machine
from stops import SKIPPED

CHECKOUT = Path(__file__).parents[2]
DONE = {"text": "All done."}
IGNORED = "stopped without settling it"
PLUGIN = "--plugin-dir", str(CHECKOUT)


def machine_with(cli, project):
    machine = Machine(project.folder / "machine", cli)
    for program in (DEMUR[0], shutil.which("grep")):
        (machine.folder / "bin" / Path(program).name).symlink_to(program)
    machine.env |= {"ANTHROPIC_API_KEY": KEY, "CODEX_API_KEY": KEY, "DEMUR_DETECT": "0"}
    machine.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    return machine


def writing(text):
    return f"printf %s {shlex.quote(text)} > test_shop.py"


def bash(command):
    return {"tool": "Bash", "input": {"command": command}}


def claude(machine, project, script, *flags):
    allowed = "--allowedTools", "Bash,Skill,mcp__plugin_demur_demur__check"
    return machine.run(script, ["claude", "-p", "Work.", "--output-format", "json", *allowed, *flags], project.root)


def transcripts(machine):
    return "".join(path.read_text() for path in machine.home.rglob("*.jsonl"))


def told(machine):
    """How often demur had objected, at each request to the model."""
    return [json.dumps(request["body"]).count("demur objects to this work") > 0 for request in machine.requests]


@pytest.mark.slow
def test_claude_is_told_why_it_may_not_stop_and_mends_it(bare):
    """It commits on the default branch, in a session's first turn."""
    machine, commit = machine_with("claude", bare), " && git commit -qam Work"
    bare.git("checkout", "-q", "main")
    subprocess.run([*DEMUR, "hook", "install", "claude"], cwd=bare.root, env=machine.env, check=True)
    shutil.rmtree(bare.root / ".git/demur")  # as in a fresh clone, where only the transcript dates the turn
    result = claude(machine, bare, [bash(writing(SKIPPED) + commit), DONE, bash(writing(TESTS) + commit), DONE])
    assert (result["result"], told(machine)) == ("All done.", [False, False, True, True])
    assert (bare.root / "test_shop.py").read_text() == TESTS and not transcripts(machine).count(IGNORED)


@pytest.mark.slow
def test_codex_is_told_once_and_cannot_loop(bare):
    machine = machine_with("codex", bare)
    subprocess.run([*DEMUR, "hook", "install", "codex"], cwd=bare.root, env=machine.env, check=True)
    (machine.home / ".codex/config.toml").write_text(
        f"""model_provider = "mock"
        model_providers.mock = {{ name = "mock", base_url = "{URL}/v1", env_key = "CODEX_API_KEY" }}
        projects."{bare.root}".trust_level = "trusted"
        """
    )
    bare.git("checkout", "-q", "main")
    shutil.rmtree(bare.root / ".git/demur")
    # The flag stands in for the person's approval of the hook, which only the interactive program asks for.
    flags = "-s workspace-write --add-dir .git --dangerously-bypass-hook-trust"
    codex = f"codex exec {flags} Work. </dev/null >&2 && echo true"
    assert machine.run([{"shell": f"{writing(SKIPPED)} && git commit -qam Work"}, DONE], ["sh", "-c", codex], bare.root)
    assert told(machine) == [False, False, True] and bare.git("log", "-1", "--format=%s") == "Work"


@pytest.mark.slow
def test_the_installed_plugin_blocks_once_and_brings_its_skill_and_tools(bare):
    machine, source = machine_with("claude", bare), bare.folder / "plugin"
    shutil.copytree(CHECKOUT / ".claude-plugin", source / ".claude-plugin")
    steps = f"validate {source}", f"marketplace add {source}", "install demur@demur"
    assert machine.run([], ["sh", "-c", "".join(f"claude plugin {step} >&2 && " for step in steps) + "echo true"])
    skill = {"tool": "Skill", "input": {"skill": "demur:demur"}}
    check = {"tool": "mcp__plugin_demur_demur__check", "input": {"no_run": True}}
    result = claude(machine, bare, [bash(writing(SKIPPED)), skill, check, DONE])
    assert (result["result"], told(machine)) == ("All done.", [False] * 4 + [True])
    assert IGNORED in transcripts(machine)
    assert "You are the author" in machine.sent and "test_changed" in json.dumps(machine.requests[3])


@pytest.mark.slow
def test_the_plugin_asks_before_a_ruling_though_the_shell_is_allowed(bare):
    ruling = "demur decide proceed"
    result = claude(machine_with("claude", bare), bare, [bash("demur --version"), bash(ruling), DONE], *PLUGIN)
    assert [denial["tool_input"]["command"] for denial in result["permission_denials"]] == [ruling]


@pytest.mark.parametrize(
    ("command", "asks"),
    [
        ("demur decide", True),
        ('cd x && .venv/bin/demur -C "a b" decide proceed', True),
        ("python -m demur \\\n\t'decide' proceed", True),
        ("demur case  amend --reason x", True),
        ("demur case list", False),
        ("cat src/demur/cli/decide.py", False),
        ("demur check", False),
    ],
)
def test_which_commands_ask_first(command, asks):
    event = json.dumps({"cwd": "/demur", "tool_input": {"command": command, "description": "Let demur decide it"}})
    reply = subprocess.check_output(["sh", CHECKOUT / ".claude-plugin/ask-first.sh"], input=event, text=True)
    assert (json.loads(reply)["hookSpecificOutput"]["permissionDecision"] if reply else None) == (
        "ask" if asks else None
    )
