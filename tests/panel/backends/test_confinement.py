"""What an agent CLI can reach, and what becomes of its login. A script stands in for Codex, and tries for itself."""

import json
import os
import subprocess
import sys

import pytest
from runs import SANDBOXES
from seat import KEY, ask, lay_out

STAND_IN = """
import json, os, pathlib, sys
if "exec" not in sys.argv:
    sys.exit(print("Logged in"))
def read(*paths):
    return os.popen(f"cat {' '.join(paths)} 2>&1").read()
def say(kind, **item):
    print(json.dumps({"type": "item.completed", "item": {"type": kind, **item}}))
login = pathlib.Path("~/.codex/auth.json").expanduser()
%s
print(json.dumps({"type": "turn.completed"}))
"""


def tokens(age):
    return json.dumps({"tokens": {"access_token": f"{age}-access", "refresh_token": f"{age}-refresh"}})


class Desk:
    def __init__(self, folder, monkeypatch):
        lay_out(folder)
        self.folder, self.login = folder, folder / "home/.codex/auth.json"
        self.login.parent.mkdir(parents=True)
        (folder / "bin").mkdir()
        for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
            monkeypatch.delenv(name)
        self.env = {"HOME": str(folder / "home"), "PATH": f"{folder}/bin:/usr/bin:/bin", "ANTHROPIC_API_KEY": KEY}
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)

    def ask(self, code, **options):
        (script := self.folder / "codex.py").write_text(STAND_IN % code)
        return ask(self.folder, {"backend": "codex", "command": [sys.executable, str(script)]}, **options)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    return Desk(tmp_path, monkeypatch)


@pytest.mark.parametrize("kind", SANDBOXES)
def test_it_sees_its_snapshot_its_packages_and_its_login_alone(desk, kind):
    files = dict.fromkeys(["home/.ssh/id", "home/.claude/.credentials.json", "home/.codex/history.jsonl"], "PRIVATE")
    files |= dict.fromkeys(["shop/.env", "shop/.git/demur/record"], "PRIVATE")
    files |= {"shop/.venv/lib/package.py": "A_PACKAGE", "home/.codex/auth.json": tokens("own")}
    for name, content in files.items():
        (desk.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (desk.folder / name).write_text(content)
    paths = [str(desk.folder / name) for name in files if "auth" not in name]
    reach = {"checkout": desk.folder / "shop", "readable": (desk.folder / "shop/.venv/lib",)}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=desk.env) as other:  # another reviewer, with its key
        paths += ["calc.py", f"/proc/{other.pid}/environ", "/proc/self/environ"]
        seen = desk.ask(f"say('agent_message', text=read(str(login), *{paths}))", kind=kind, **reach).text
    assert all(word in seen for word in ("INSIDE_THE_SNAPSHOT", "A_PACKAGE", "own-access"))
    assert "PRIVATE" not in seen and KEY not in seen


def test_a_renewed_login_is_kept_and_a_wiped_one_is_not(desk):
    desk.login.write_text(tokens("old"))
    desk.login.chmod(0o600)
    desk.ask(f"login.unlink(); login.write_text({tokens('new')!r})")
    assert desk.login.read_text() == tokens("new") and desk.login.stat().st_mode & 0o777 == 0o600
    desk.ask("login.write_text('{}')")
    assert desk.login.read_text() == tokens("new")


def test_a_seat_whose_login_was_renewed_by_another_tries_again(desk):
    desk.login.write_text(tokens("old"))
    refused = {"type": "turn.failed", "error": {"message": "Your refresh token was used. Please sign in again."}}
    renews = f"pathlib.Path({str(desk.login)!r}).write_text({tokens('new')!r})"  # unconfined, it can play both
    code = f"if 'old' in login.read_text(): {renews}; sys.exit(print(json.dumps({refused})))\n"
    code += "say('agent_message', text='Hi')"
    assert desk.ask(code, kind="none").text == "Hi"


def test_a_login_in_the_keyring_is_lent_without_the_token_that_could_not_go_back(desk):
    (desk.login.parent / "config.toml").write_text('cli_auth_credentials_store = "keyring"\n')
    (program := desk.folder / "bin/secret-tool").write_text(
        f"#!/bin/sh\n[ \"$3\" = 'Codex Auth' ] && echo '{tokens('kept')}'"
    )
    program.chmod(0o755)
    seen = desk.ask("say('agent_message', text=login.read_text())").text
    assert "kept-access" in seen and "kept-refresh" not in seen and not desk.login.exists()


@pytest.mark.slow
@pytest.mark.parametrize("gaps", [["No command would start."], []])
def test_a_seat_whose_every_command_failed_has_read_nothing(project, gaps):
    code = f"""
import re
for name in ("shop.py", "test_shop.py"):
    say("command_execution", command=f"cat {{name}}", aggregated_output="bwrap: no", exit_code=1, status="failed")
report = dict(status="COMPLETE", coverage_gaps={gaps}, files_read=["shop.py", "test_shop.py"], findings=[])
say("agent_message", text=json.dumps(dict(report, nonce=re.findall(r'"nonce": "(\\w+)"', sys.stdin.read())[0])))
"""
    program = project.outside("codex.py", STAND_IN % code)
    project.policy["reviewers.boxed"] = {"backend": "codex", "command": [sys.executable, program]}
    project.policy["tests"]["command"] = "true"
    assert project.review().codes == {"coverage_gap"}
