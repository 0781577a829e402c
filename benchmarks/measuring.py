"""Time commands by turns in a bare environment, and hold the figures against targets."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import NamedTuple

DEMUR = str(Path(sys.executable).with_name("demur"))
POLICY = 'tests.command = "true"\nreview.author = "human"\n'
_REVIEWER = """\
import json, os
request = json.load(open(os.environ["DEMUR_REQUEST"]))
report = {"nonce": request["nonce"], "status": "COMPLETE", "coverage_gaps": [], "findings": []}
print(json.dumps(report | {"files_read": request["files"]}))
"""
INSTANT = f'{{ backend = "command", family = "instant", command = {json.dumps([sys.executable, "-c", _REVIEWER])} }}'


class Sample(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    """Of the largest process."""


class Project:
    """A new repository, with a home folder of its own."""

    def __init__(self, folder: Path) -> None:
        self.root = Path(tempfile.mkdtemp(dir=folder))
        home = tempfile.mkdtemp(dir=folder)
        self.env = {"PATH": os.environ["PATH"], "HOME": home, "LANG": "C.UTF-8", "DEMUR_DETECT": "0"}
        self.git("init", "-q", "-b", "main")

    def git(self, *args: str) -> bytes:
        return subprocess.run(["git", *args], cwd=self.root, env=self.env, check=True, stdout=subprocess.PIPE).stdout

    def commit(self, branch: str, files: Iterable[tuple[str, str | None]]) -> None:
        """On top of main, and checked out."""
        with subprocess.Popen(
            ["git", "fast-import", "--quiet"], cwd=self.root, env=self.env, stdin=subprocess.PIPE
        ) as git:
            parent = "" if branch == "main" else "from refs/heads/main^0\n"
            git.stdin.write(f"commit refs/heads/{branch}\ncommitter A <a@b.c> 0 +0000\ndata 0\n{parent}".encode())
            for path, text in files:
                entry = f"D {path}\n" if text is None else f"M 644 inline {path}\ndata {len(text)}\n{text}\n"
                git.stdin.write(entry.encode())
        self.git("checkout", "-qf", branch)

    def measure(self, *argv: str, **env: str) -> tuple[Sample, bytes]:
        started = time.perf_counter()
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(argv, cwd=self.root, env=self.env | env, **streams) as process:
            output = process.stdout.read()
            _, _, usage = os.wait4(process.pid, 0)
        wall, unit = time.perf_counter() - started, 1 if sys.platform == "darwin" else 1024
        return Sample(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6), output

    def demur(self, *args: str, expect: Callable[[dict], bool]) -> Sample:
        """With no records and no cache."""
        shutil.rmtree(self.root / ".git/demur", ignore_errors=True)
        sample, output = self.measure(DEMUR, *args, "--json")
        if not (output and expect(json.loads(output))):
            sys.exit(f"`demur {' '.join(args)}` did not do the work that was to be timed: {output.decode()[-3000:]}")
        return sample


def small_change(folder: Path, reviewer: str = INSTANT) -> Project:
    """One uncommitted line on a branch."""
    project, source = Project(folder), "def add(a, b):\n    return a - b\n"
    project.commit("main", [("demur.toml", f"{POLICY}reviewers.instant = {reviewer}\n"), ("calc.py", source)])
    project.git("checkout", "-qb", "work")
    (project.root / "calc.py").write_text(source.replace("-", "+"))
    return project


def by_turns(runs: int, works: dict[str, Callable[[], Sample]]) -> list[Sample]:
    """Prints and returns the median times and the peak memory of each."""
    print(f"{f'Medians of {runs} runs':40}{'wall':>10}{'CPU':>10}{'memory':>10}")
    rounds = [[work() for work in works.values()] for _ in range(runs + 1)][1:]  # the first compiles bytecode
    results = []
    for name, samples in zip(works, zip(*rounds, strict=True), strict=True):
        walls, cpus, sizes = zip(*samples, strict=True)
        results.append(Sample(median(walls), median(cpus), max(sizes)))
        print("{:40}{:8.3f} s{:8.3f} s{:7.0f} MB".format(name, *results[-1]))
    return results


def is_met(what: str, figure: float, most: float) -> bool:
    print(f"{what}: {figure:.2f}, at most {most}: {'met' if figure <= most else 'MISSED'}")
    return figure <= most


def machine() -> str:
    system = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    return f"Python {platform.python_version()}, {system}"
