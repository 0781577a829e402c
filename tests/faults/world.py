"""A story's project, put back as it was before each fault, and everything that is seen of the commands run in it."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from faults.stories import BASE, GATE
from harness import Project

HERE = Path(__file__).parent
PATIENCE = 120
SEED = os.environ.get("FAULTS_SEED", "1")


@dataclass(repr=False)
class Ended:
    args: tuple
    exit_code: int
    stdout: str
    stderr: str

    def __repr__(self):
        return f"{self.args[0]}: {self.gist} {self.stderr[-400:]}"

    @property
    def outcome(self):
        with contextlib.suppress(ValueError):
            return json.loads(self.stdout)
        return {}

    @property
    def gist(self):
        """What two runs of one command must agree on."""
        outcome = self.outcome
        objections = {(o["code"], o["effect"], o.get("ruling")) for o in outcome.get("objections", ())}
        findings = [(found["id"], found["resolution"], found["evidence"]) for found in outcome.get("findings", ())]
        phases = [(step["name"], step["status"]) for step in outcome.get("phases", ())]
        plain = [outcome.get(key) for key in ("status", "verdict", "tier", "round")]
        return self.exit_code, *plain, objections, findings, phases


class Running:
    """Its output goes to files, which an orphan cannot hold open as it would a pipe."""

    def __init__(self, args, argv, cwd, env):
        self.args, self.files = args, [tempfile.TemporaryFile("w+") for _ in range(2)]  # noqa: SIM115
        out, err = self.files
        self.process = subprocess.Popen(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err)

    def end(self):
        wait_until(lambda: self.process.poll() is not None)
        with self.files[0] as out, self.files[1] as err:
            out.seek(0), err.seek(0)
            return Ended(self.args, self.process.returncode, out.read(), err.read())


def wait_until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


class World:
    """Always at the same path, which is part of a cached run's key."""

    def __init__(self, folder, story):
        self.name, self.folder, self.stage, self.kept = (
            story.__name__,
            folder / "now",
            folder / "stage",
            folder / "kept",
        )
        self.stage.mkdir()
        shutil.copy(HERE / "actor.py", self.stage)
        os.mkfifo(self.stage / "told")  # the one thing that a sandboxed run can write to
        self._pipe = os.open(self.stage / "told", os.O_RDWR | os.O_NONBLOCK)
        self._log, self._told = folder / "told.txt", b""
        self._log.touch()
        self.cue("", "")
        self.script({})
        self.project = self._project()
        self.commit, self.git, self.state = self.project.commit, self.project.git, self.project.root / ".git/demur"
        self.command, status = story(self)
        shutil.copytree(self.folder, self.kept)

        self.reset()
        self.rulings_before = self.rulings()
        self.undisturbed = self.run(*self.command, fault="")
        assert self.undisturbed.outcome.get("status") == status, self.undisturbed
        self.points, self.calls, self.events = sorted(self.told("point")), sorted(self.told("paid")), self.logged()
        self.round = self.undisturbed.outcome["round"]
        branch = self.undisturbed.outcome.get("branch")
        self.gate = (*GATE, "--head", branch) if branch else self.command if self.command[0] == "gate" else GATE

    def _project(self):
        files = {name: text.replace("STAGE", str(self.stage)) for name, text in BASE.items()}
        project = Project(self.folder, files, "sh tests/run.sh {junit}")
        shutil.rmtree(project.root / ".git/hooks")
        actor = {
            "backend": "command",
            "command": [sys.executable, "-IS", str(self.stage / "actor.py"), str(self.stage)],
        }
        for table, family in (("reviewers.a", "openai"), ("reviewers.b", "google"), ("writer", "anthropic")):
            project.policy[table] = actor | {"family": family}
        project.policy["sandbox"]["read"].append(str(self.stage))
        project.outside("handoff.md", "Shipping is free from 50.\n")
        (self.folder / "tmp").mkdir()
        project.env["TMPDIR"] = str(self.folder / "tmp")
        if "FAULTS_SOURCE" in os.environ:
            project.env["PYTHONPATH"] = os.environ["FAULTS_SOURCE"]
        self._policy = json.dumps(project.policy)
        return project

    def script(self, entries):
        (self.stage / "script.json").write_text(json.dumps(entries).replace("STAGE", str(self.stage)))

    def cue(self, who, act):
        """Have the test run or the call named `who` run the shell commands `act`."""
        fired = f"echo fired >{self.stage}/told"
        (self.stage / "cue.sh").write_text(f"case $1 in {who}) {fired}\n{act}\nesac\n" if who else ":")

    def reset(self):
        shutil.rmtree(self.folder)
        shutil.copytree(self.kept, self.folder)
        self.project.policy = json.loads(self._policy)
        self.cue("", "")
        self.told("")
        self._told = b""
        self._log.write_bytes(b"")

    def start(self, *args, fault=None, within=()):
        """With `fault`, even an empty one, the hook is loaded."""
        env = dict(self.project.env)
        if fault is not None:
            env["PYTHONPATH"] = os.pathsep.join(filter(None, (str(HERE / "hook"), env.get("PYTHONPATH"))))
            env |= {"FAULT": fault, "FAULT_FOLDER": str(self.folder), "FAULT_TOLD": str(self._log)}
        return Running(args, [*within, *self.project.command(*args, "--json")], self.project.root, env)

    def run(self, *args, **options):
        return self.start(*args, **options).end()

    def tell(self, line):
        os.write(self._pipe, f"{line}\n".encode())

    def told(self, word):
        """What the hook and the scripts have said since the reset, in lines that begin with this word."""
        with contextlib.suppress(BlockingIOError):
            self._told += os.read(self._pipe, 2**20)
        lines = (line.partition(" ") for line in (self._told + self._log.read_bytes()).decode().splitlines())
        return [rest for first, _, rest in lines if first == word]

    def chosen(self, stage, count, seed, kinds=""):
        """Points of a stage, from as many different places in the code as there are."""
        points = [point for point in self.points if re.match(f"({stage}) ({kinds})", point)]
        points.sort(key=lambda point: hashlib.sha256(f"{SEED} {self.name} {seed} {point}".encode()).digest())
        places = [point.rpartition(" ")[0] for point in points]
        turns = [places[:index].count(place) for index, place in enumerate(places)]
        assert points, f"{self.name} never reaches {stage}"
        return [point for _, point in sorted(zip(turns, points, strict=True), key=lambda pair: pair[0])][:count]

    def logged(self):
        logs = sorted(self.state.glob("cases/*/log.jsonl"))
        return [json.loads(line)["event"] for log in logs for line in log.read_bytes().splitlines()]

    def rulings(self):
        return [event["reason"] for event in self.logged() if event["type"] == "ruled"]
