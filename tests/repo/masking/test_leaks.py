"""Plant a different secret in every input, run every command, and search all that demur sent, stored and printed."""

import json
import subprocess
import sys
from pathlib import Path

import builds
import pytest
from harness import Project
from planted import noise, parts_in, token
from pull_server import GitHub
from sample import BASE, BUGGY, CHANGE, finding, reproduction

from demur.cli import _COMMANDS

# It keeps a copy of every file that it is shown, and then answers as the usual scripted reviewer.
COPYING = 'cp -r . "$(mktemp -d "$0/seen-XXXXXX")"; exec "$@"'
PRINTING = """import os

def test_printing():
    print(os.environ["LOGIN"], os.environ["DATABASE_URL"], open(".env").read())
    assert open("old.txt").read() == os.environ["LOGIN"]
"""
CALL = """import demur
print(demur.check(base="main", no_run=True))
try:
    demur.gate(base="{}")
except demur.UsageError as error:
    print(error)
"""


class Trial:
    def __init__(self, folder):
        self.folder, self.secrets, self.printed, self.commands = folder, {}, [], set()

    def token(self, source):
        return self.secrets.setdefault(source, token(source))

    def password(self, source):
        return self.secrets.setdefault(source, noise(source))

    def run(self, *args, exits, config=True, **options):
        done = self.project.run(*args, config=config, **options)
        assert done.returncode == exits, (args, done.stdout[-1500:], done.stderr[-1500:])
        self.commands.add(args[0])
        self.printed.append(done.stdout + done.stderr)
        return done.stdout

    def leaks(self, sent=()):
        kept = ("repo/.git/demur", "repo/.demur", "home", "seen", "exported")
        files = [self.folder / "calls.jsonl", *(path for name in kept for path in (self.folder / name).rglob("*"))]
        texts = {str(path): path.read_text(errors="replace") for path in files if path.is_file()}
        texts |= {"the screen": "".join(self.printed), "a service": repr(sent)}
        planted = self.secrets.items()
        return [(source, place) for place, text in texts.items() for source, each in planted if parts_in(text, each)]


def set_up(trial):
    files = {
        "old.txt": trial.token("an untouched file"),
        "test_printing.py": PRINTING,
        ".gitignore": "__pycache__/\n.env\n",
        "notes.md": f"Use {trial.token('a removed line')}\n",
    }
    project = trial.project = Project(trial.folder, BASE | files)
    address = f"# See pg://app:{trial.password('the diff')}@db\n"
    subject = f"Add shipping for pg://app:{trial.password('a commit message')}@db"
    project.commit(CHANGE | {"shop.py": BUGGY + address, "notes.md": "Ask.\n"}, subject)
    project.write({".env": f"SEED={trial.password('a carried file')}\n"})
    project.env |= {
        "LOGIN": trial.password("a passed variable"),
        "DATABASE_URL": f"pg://app:{trial.password('a passed address')}@db",
        "DEMUR_CASE_KEY": trial.password("a variable named as a key") * 2,
    }
    project.policy["sandbox"]["env"] = ["LOGIN", "DATABASE_URL"]
    project.policy["tests"]["carry"] = [".env"]
    project.policy["review"]["author"] = "anthropic"
    code = "import shop\nprint(open('old.txt').read()[9:])\nassert not shop.shipping(50)\n"
    code += f"# {trial.token('a reproduction')}\n"
    found = finding(actual=f"It logs {trial.token('a finding')}", reproduction=reproduction(code))
    project.reviewer("openai", findings=[found], raw=f"With {trial.token('an answer')}\n```json\n{{report}}\n```")
    (trial.folder / "seen").mkdir()
    project.policy["reviewers.openai"]["command"][:0] = ["sh", "-c", COPYING, str(trial.folder / "seen")]
    report = {"summary": f"Used {trial.token('a writer')}"}
    drafted = [{"@report": report | {"spec": builds.spec(["double"])}}]
    project.writer(**builds.script(["double"], spec=drafted, repair=[{"@report": report}]))
    return project


def review_and_read(trial, project):
    project.write({".env.local": f"DB_PASSWORD={trial.password('an untracked file')}\n"})
    contract = project.outside(
        "contract.md", f"## Done when\n- {trial.token('a contract')} ships. `test: test_shipping`\n"
    )
    handoff = project.outside("handoff.md", f"I used {trial.token('a handoff')}.\n")
    trial.run("case", "sync", "--contract", contract, "--answer", trial.token("an answer on scope"), exits=0)
    trial.run("check", "--history", "1", "--no-run", exits=0)
    trial.run("review", "--handoff", handoff, exits=1)
    assert project.calls() and list(trial.folder.glob("seen/*/old.txt"))
    for view in (["--all"], ["R1"], ["R1-F1"], ["--format", "html"], ["--format", "sarif"], ["--json"]):
        trial.run("show", *view, exits=0)
    trial.run("gaps", exits=0)
    trial.run("gate", exits=1)
    reason = f"{trial.token('a reason')} {trial.secrets['a passed variable']} {trial.secrets['a carried file']}"
    trial.run("decide", "--sustain", "R1-F1", "--reason", reason, exits=1)
    trial.run("hook", "stop", stdin=json.dumps({"cwd": str(project.root)}), exits=0)
    call = [sys.executable, "-P", "-c", CALL.format(trial.token("an argument of the API"))]
    trial.printed.append(subprocess.check_output(call, cwd=project.root, env=project.env, text=True))


def talk_to_mcp(trial, project):
    start = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    calls = [{"name": "show", "arguments": {}}, {"name": trial.token("a call by MCP"), "arguments": {}}]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(project.command("mcp"), cwd=project.root, env=project.env, **pipes) as server:
        for id, (method, params) in enumerate([("initialize", start), *(("tools/call", call) for call in calls)]):
            print(json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}), file=server.stdin)
            trial.printed.append(server.stdout.readline())
            assert "result" in json.loads(trial.printed[-1])
    trial.commands.add("mcp")


def publish_and_build(trial, project, forge):
    forge.open(text=f"Try {trial.token('a pull request')}")
    trial.run("publish", "--pr", "1", exits=0)
    trial.run("fix", exits=1)
    ticket = {"number": 1, "title": f"Double {trial.token('a title')}", "body": trial.token("a ticket")}
    forge.script.append((200, ticket | {"html_url": forge.url, "state": "open"}, {}))
    trial.run("build", "#1", "--pattern", "standard", exits=4)
    trial.run("resume", exits=4)
    project.git("checkout", "-q", "main")
    project.commit({"demur.toml": project.policy_text()})
    forge.push("main")
    trial.run("ci", "--pr", "1", config=False, exits=0)
    project.git("checkout", "-q", "work")


def the_rest(trial, project):
    trial.run("backlog", "task", "Tidy", "--description", trial.token("a card"), config=False, exits=0)
    note = {"text": f"Saw {trial.token('a note')}", "negative": False}
    notes = project.outside("notes.yaml", json.dumps({"operations": [], "notes": [note]}))
    trial.run("retro", trial.token("a question"), "--no-model", "--apply", notes, exits=0)
    trial.run("dashboard", config=False, exits=0)
    trial.run("doctor", "--base", trial.token("an argument"), exits=1)
    trial.run("worker", trial.token("a bad argument"), exits=2)
    trial.run("demo", trial.token("an extra argument"), config=False, exits=2)
    trial.run("init", config=False, exits=0)
    project.commit({"added.py": f"TOKEN = '{trial.token('an added line')}'\n"}, trial.token("a commit's subject"))
    trial.run("check", "--no-run", exits=1)
    trial.run("show", "--format", "html", exits=0)


@pytest.mark.slow
def test_no_secret_leaves_by_any_command(tmp_path):
    project = set_up(trial := Trial(tmp_path))
    review_and_read(trial, project)
    talk_to_mcp(trial, project)
    with GitHub(project) as forge:
        publish_and_build(trial, project, forge)
    the_rest(trial, project)
    assert trial.commands == set(_COMMANDS), "plant a secret in each input of the new command, and run it here"
    made = project.git("log", "--all", "--patch", "--not", "main", "work")
    assert trial.leaks([made, *(request.body for request in forge.requests)]) == []


def test_the_search_finds_a_secret_that_demur_cannot_know(tmp_path):
    trial = Trial(tmp_path)
    trial.project = Project(tmp_path, BASE)
    trial.run("backlog", "task", trial.password("a word with no shape"), config=False, exits=0)
    assert [Path(place).parent.name for _, place in trial.leaks()] == ["backlog", ""]
