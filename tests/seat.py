"""Put one question to a backend, whose model is the scripted server.

An agent CLI is the pinned copy in tools/agents. It runs with a network of its own that has only loopback, an emptied
environment, a new home folder and made-up keys. This file is also the program that asks from inside that network.
"""

import base64
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec
import pytest
from model_server import PORT

from demur.core.calls import Answer, Failure, Request, RunGrant
from demur.core.pin import Pin
from demur.core.policy import Policy, Reviewer, SandboxPolicy
from demur.panel.backends import Call, backend_of
from demur.panel.backends.models import resolve
from demur.panel.roster import detect
from demur.panel.run_tool import RunTool

AGENTS = Path(__file__).parent / "tools/agents/node_modules/.bin"
URL = f"http://127.0.0.1:{PORT}"
KEY = "made-up-key-0123456789"
TOKEN = "made-up-subscription-token"
PROGRAMS = ("node", "git", "bwrap", "sh", "bash", "env", "cat", "touch", "true", "dirname")
PICTURE = "home, {dark}.png"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
REPORT = {"status": "COMPLETE", "findings": [{"title": "Naïve sum", "fix": None}]}


class Fix(msgspec.Struct):
    default: str


class Finding(msgspec.Struct):
    title: str
    fix: Fix | None = None


class Report(msgspec.Struct):
    status: Literal["COMPLETE", "INCOMPLETE"]
    findings: tuple[Finding, ...] = ()


def ask(
    folder,
    reviewer,
    prompt="Review calc.py.",
    timeout=60,
    images=(),
    kind="auto",
    readable=(),
    checkout=None,
    with_tool=False,
):
    reviewer = resolve(msgspec.convert(reviewer, Reviewer))
    request = Request("discover", "R1", images=tuple(images), schema=msgspec.json.schema(Report))
    call = Call(reviewer, request, prompt, folder / "snapshot", folder / "scratch", timeout, checkout=checkout)
    if with_tool:  # it is offered, and has no runner to be used with
        call = replace(call, tool=RunTool(RunGrant(Pin("", "", "", "", ""), Policy()), None, call.scratch))
    return backend_of(reviewer).ask(replace(call, confinement=SandboxPolicy(kind), readable=tuple(map(Path, readable))))


def lay_out(folder):
    for name in ("snapshot", "scratch"):
        (folder / name).mkdir()
    (folder / "snapshot/calc.py").write_text("INSIDE_THE_SNAPSHOT = 1\n")
    (folder / "snapshot" / PICTURE).write_bytes(base64.b64decode(PIXEL))
    (folder / "packages").mkdir()
    (folder / "packages/lib.py").write_text("IN_A_PACKAGE = 1\n")
    (folder / "outside.txt").write_text("OUTSIDE_THE_SNAPSHOT\n")


class Machine:
    """A machine on which at most one agent CLI is installed, and nobody is logged in yet."""

    def __init__(self, folder, cli=None):
        if cli and not (AGENTS / cli).exists():
            pytest.skip(f"needs {cli}: run `npm install` in tests/tools/agents")
        if absent := [name for name in PROGRAMS if not shutil.which(name)]:
            pytest.skip(f"needs {', '.join(absent)}")
        self.folder, self.cli, self.home = folder, cli, folder / "home"
        for name in ("bin", "tmp", "home/.claude", "home/.codex", "home/.gemini"):
            (folder / name).mkdir(parents=True)
        for program in [*map(shutil.which, PROGRAMS), *([AGENTS / cli] if cli else [])]:
            (folder / "bin" / Path(program).name).symlink_to(program)
        self.env = {
            "PATH": str(folder / "bin"),
            "HOME": str(self.home),
            "TMPDIR": str(folder / "tmp"),
            "LANG": "C.UTF-8",
            "ANTHROPIC_BASE_URL": URL,
            "OPENAI_BASE_URL": f"{URL}/v1",
            "GOOGLE_GEMINI_BASE_URL": URL,
            # Whatever else a CLI wants to reach, it meets the scripted server, which refuses.
            "HTTPS_PROXY": URL,
            "NO_PROXY": "127.0.0.1",
        }

    def subscribe(self):
        far = 4_000_000_000
        oauth = {"accessToken": TOKEN, "expiresAt": far * 1000, "scopes": ["user:inference"], "subscriptionType": "max"}
        oauth["refreshToken"] = "made-up"
        (self.home / ".claude/.credentials.json").write_text(json.dumps({"claudeAiOauth": oauth}))
        google = {"access_token": TOKEN, "refresh_token": "made-up", "expiry_date": far * 1000}
        (self.home / ".gemini/oauth_creds.json").write_text(json.dumps(google))
        claims = {"exp": far, "https://api.openai.com/auth": {"chatgpt_plan_type": "pro", "chatgpt_account_id": "a"}}
        identity = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.x"
        tokens = {"id_token": identity, "access_token": TOKEN, "refresh_token": "made-up", "account_id": "a"}
        (self.home / ".codex/auth.json").write_text(
            json.dumps({"tokens": tokens, "last_refresh": "2096-01-01T00:00:00Z"})
        )

    def run(self, script, command, cwd=None):
        steps, log = self.folder / "script.json", self.folder / "requests.json"
        steps.write_text(json.dumps(script))
        alone = [shutil.which("bwrap"), "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
        server = [sys.executable, Path(__file__).with_name("model_server.py"), steps, log]
        done = subprocess.run(
            [*alone, *server, *command],
            cwd=cwd or self.folder,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert done.stdout, done.stderr
        self.requests = json.loads(log.read_text())
        self.sent = json.dumps(self.requests)
        return json.loads(done.stdout)

    def ask(self, *script, reviewer=None, **options):
        question = {"reviewer": {"backend": self.cli, **(reviewer or {})}, **options}
        result = self.run(script, [sys.executable, __file__, "ask", json.dumps(question)])
        return msgspec.convert(result, Failure if "code" in result else Answer)

    def examine(self, **reviewer):
        """What is wrong with the reviewer, whether it is metered, and which reviewers are detected."""
        return self.run([], [sys.executable, __file__, "examine", json.dumps({"backend": self.cli, **reviewer})])


def examine(fields):
    reviewer = resolve(msgspec.convert(fields, Reviewer))
    backend = backend_of(reviewer)
    return {"fault": backend.diagnose(reviewer), "metered": backend.is_metered(reviewer), "detected": list(detect())}


if __name__ == "__main__":
    given = json.loads(sys.argv[2])
    sys.stdout.buffer.write(msgspec.json.encode(ask(Path.cwd(), **given) if sys.argv[1] == "ask" else examine(given)))
