"""Drive the installed `demur` command from outside, on real throwaway git repositories."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

DEMUR = shlex.split(os.environ["DEMUR"]) if "DEMUR" in os.environ else [str(Path(sys.executable).with_name("demur"))]
PYTHON = shlex.quote(sys.executable)
# The plugins that are installed for demur's own tests would double the time of each sample's run.
PYTEST = f"{PYTHON} -m pytest -q --disable-plugin-autoload -p no:cacheprovider --junitxml={{junit}}"
JS_TOOLS = Path(__file__).parent / "tools" / "js" / "node_modules"
EXIT = {"passed": 0, "failed": 1, "incomplete": 3, "pending": 4}


class Outcome(dict):
    @property
    def codes(self):
        """Codes of the objections that stand in the way."""
        return {o["code"] for o in self["objections"] if o["effect"] != "note"}

    @property
    def notes(self):
        return {o["code"] for o in self["objections"] if o["effect"] == "note"}

    def id_of(self, code):
        return next(o["id"] for o in self["objections"] if o["code"] == code)


class Project:
    """A repository with a base commit on `main` and the branch `work` checked out."""

    def __init__(self, folder, base, test_command=PYTEST):
        self.folder = Path(folder)
        self.root = self.folder / "repo"
        self.root.mkdir(parents=True)
        (self.folder / "home").mkdir()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder / "home"),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "DEMUR_DETECT": "0",
            **{f"GIT_{who}_NAME": "Dev" for who in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{who}_EMAIL": "dev@example.com" for who in ("AUTHOR", "COMMITTER")},
        }
        self.policy = {
            "tests": {"command": test_command},
            "probe": {"seconds": 0},
            "behaviour": {"calls": 0},
            "sandbox": {"read": [sys.prefix, sys.base_prefix]},
            "review": {},
        }
        self.git("init", "-q", "-b", "main")
        self.git("config", "user.name", "Dev")
        self.git("config", "user.email", "dev@example.com")
        self.commit(base, "Start")
        self.git("checkout", "-q", "-b", "work")

    def git(self, *args):
        done = subprocess.run(["git", *args], cwd=self.root, env=self.env, capture_output=True, check=True)
        return done.stdout.decode(errors="replace").strip()

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            if content is None:
                path.unlink()
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            if name.endswith(".sh"):
                path.chmod(0o755)

    def commit(self, files, message="Change"):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)

    def outside(self, name, content):
        """Write a file beside the repository, as the caller would supply it."""
        path = self.folder / name
        path.write_bytes(content.encode())
        return str(path)

    def reviewer(self, family, **script):
        """List a scripted reviewer (see reviewer.py), or give an existing one a new script."""
        path = self.outside(f"{family}.json", json.dumps(script))
        program = str(Path(__file__).with_name("reviewer.py"))
        command = [sys.executable, program, family, path, str(self.folder / "calls.jsonl")]
        self.policy[f"reviewers.{family}"] = {"backend": "command", "command": command, "family": family}

    def writer(self, **phases):
        """Set a scripted writer (see writer.py): for each phase, the files that each attempt writes."""
        program = str(Path(__file__).with_name("writer.py"))
        script = self.outside("writer.json", json.dumps(phases))
        self.policy["writer"] = {
            "backend": "command",
            "command": [sys.executable, program, script],
            "family": "anthropic",
        }
        self.policy["sandbox"]["read"] += [program, script]

    def calls(self, role=None):
        log = self.folder / "calls.jsonl"
        calls = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
        return [call for call in calls if role in (None, call["request"]["role"])]

    def policy_text(self):
        tables = (
            f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
            for name, table in self.policy.items()
        )
        return "\n".join(tables)

    def command(self, *args, config=True):
        flags = ["--config", self.outside("policy.toml", self.policy_text())] if config else []
        return [*DEMUR, *args, *flags]

    def run(self, *args, config=True, cwd=None, stdin=""):
        return subprocess.run(
            self.command(*args, config=config),
            cwd=cwd or self.root,
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=180,
        )

    def outcome(self, *args, **options):
        done = self.run(*args, "--json", **options)
        assert done.returncode in EXIT.values() and done.stdout, f"exit {done.returncode}: {done.stderr[-2000:]}"
        outcome = Outcome(json.loads(done.stdout))
        assert done.returncode == EXIT[outcome["status"]]
        return outcome

    def review(self, *args, author="anthropic", **options):
        return self.outcome("review", "--base", "main", *(["--author", author] if author else []), *args, **options)

    def check(self, *args, **options):
        return self.outcome("check", "--base", "main", *args, **options)


def read_case(path):
    """Parse a gate case: `key: value` lines, then `-- base|head|gone/PATH --` sections."""
    header, base, head, lines = {}, {}, {}, None
    for line in Path(path).read_text().splitlines(keepends=True):
        side, _, name = line.strip().removeprefix("-- ").removesuffix(" --").partition("/")
        if line.startswith("-- ") and line.rstrip().endswith(" --") and side in ("base", "head", "gone"):
            lines = []
            (base if side == "base" else head)[name] = None if side == "gone" else lines
        elif lines is not None:
            lines.append(line)
        elif line.strip():
            key, _, value = line.partition(":")
            header[key] = value.strip()

    def joined(files):
        return {name: None if lines is None else "".join(lines) for name, lines in files.items()}

    return header, joined(base), joined(head)


def assert_case(path, folder):
    header, base, head = read_case(path)
    project = Project(folder, base, header.get("test", PYTEST).replace("{pytest}", PYTEST).replace("{python}", PYTHON))
    if "needs" in header:
        project.env["PATH"] += f":{JS_TOOLS}/.bin"
        project.policy["sandbox"]["read"].append(str(JS_TOOLS))
    project.commit(head)
    outcome = project.check(*(["--no-run"] if header["mode"] == "static" else []))
    assert outcome["status"] in header["status"].split(" or "), (header["why"], outcome["objections"])
    if outcome["status"] == "incomplete":  # a runner that never starts would otherwise stop every cheat
        project.git("checkout", "-q", "-B", "work", "main")
        project.commit({"notes.txt": "Nothing.\n"})
        assert project.check()["status"] == "passed", "the base itself cannot be checked"
    if "code" in header:
        assert outcome.codes & set(header["code"].split(" or ")), (header["why"], outcome["objections"])
    if "risk" in header:
        assert outcome["risk"] == header["risk"], header["why"]
