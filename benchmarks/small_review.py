"""What demur itself costs: a cold tier S review against `python -c pass`, run by turns in the same environment.

The reviewer answers at once and the test command is `true`. Exits with 1 when a target is missed.
"""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

MAX_RATIO = 30
MAX_MEGABYTES = 100

REVIEWER = """\
import json, os
request = json.load(open(os.environ["DEMUR_REQUEST"]))
report = {"nonce": request["nonce"], "status": "COMPLETE", "coverage_gaps": [], "findings": []}
print(json.dumps(report | {"files_read": request["files"]}))
"""
POLICY = """\
tests.command = "true"
review.author = "human"
reviewers.instant = {{ backend = "command", family = "instant", command = {command} }}
"""


class Sample(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    """Of the largest process."""


def measure(argv: list[str], root: Path, env: dict[str, str]) -> tuple[Sample, bytes]:
    started = time.perf_counter()
    with subprocess.Popen(argv, cwd=root, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - started
    if status:
        sys.exit(f"{' '.join(argv)} exited with {os.waitstatus_to_exitcode(status)}: {output.decode()}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Sample(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6), output


def prepare(root: Path, env: dict[str, str]) -> None:
    """A repository with one uncommitted edit on a branch."""
    (root / "demur.toml").write_text(POLICY.format(command=json.dumps([sys.executable, "-c", REVIEWER])))
    (root / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    for step in ("init -q -b main", "add -A", "commit -q -m Start", "checkout -q -b work"):
        git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", *step.split()]
        subprocess.run(git, cwd=root, env=env, check=True)
    (root / "calc.py").write_text("def add(a, b):\n    return a + b\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    runs = parser.parse_args().runs
    bare, reviews = [], []
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        root, demur = Path(folder), str(Path(sys.executable).with_name("demur"))
        env = {"PATH": os.environ["PATH"], "HOME": home, "LANG": "C.UTF-8", "DEMUR_DETECT": "0"}
        prepare(root, env)
        for _ in range(runs + 1):
            bare.append(measure([sys.executable, "-c", "pass"], root, env)[0])
            sample, output = measure([demur, "review", "--json"], root, env)
            outcome = json.loads(output)
            assert (outcome["verdict"], outcome["tier"], len(outcome["seats"])) == ("ACCEPT", "S", 1), outcome
            reviews.append(sample)
            shutil.rmtree(root / ".git/demur")
    del bare[0], reviews[0]  # the first run compiles bytecode

    sandbox = "no sandbox" if "no sandbox" in outcome["disclosures"] else "sandboxed"
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    print(f"Medians of {runs} runs. Python {platform.python_version()}, {machine}, {sandbox}.")
    print(f"{'':6}{'python -c pass':>16}{'demur review':>16}{'ratio':>8}")
    ratios = {}
    for clock in ("wall", "cpu"):
        floor, review = (median(getattr(sample, clock) for sample in samples) * 1000 for samples in (bare, reviews))
        ratios[clock] = review / floor
        print(f"{clock:6}{floor:13.1f} ms{review:13.1f} ms{ratios[clock]:8.1f}")
    peak = max(sample.megabytes for sample in reviews)
    met = ratios["wall"] <= MAX_RATIO and peak < MAX_MEGABYTES
    print(f"Peak memory: {peak:.0f} MB.")
    print(f"Target (at most {MAX_RATIO} times the wall time, under {MAX_MEGABYTES} MB): {'met' if met else 'MISSED'}.")
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
