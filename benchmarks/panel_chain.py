"""An L review with reviewers that take a fixed time, against its longest chain of dependent calls.

With a handoff and a serious finding in the second pass, that chain is three calls: pass 1, pass 2, the verifier.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MAX_RATIO = 1.15
CHAIN = 3

REVIEWER = """\
import json, os, sys, time
request = json.load(open(os.environ["DEMUR_REQUEST"]))
time.sleep(float(sys.argv[1]))
cited = {"path": f"part_{request['pass']}.py", "line": 1, "quote": "VALUE"}
finding = {"id": "F1", "severity": "P1", "title": cited["path"], "expected": "", "actual": "", **cited}
ruling = {"resolution": "confirmed", "reason": "", "trace": [cited]}
rulings = [ruling | {"id": each["id"]} for each in request["candidates"]]
report = {"nonce": request["nonce"], "status": "COMPLETE", "coverage_gaps": [], "files_read": request["files"]}
print(json.dumps(report | {"findings": [finding] * (request["seat"] == "R1"), "rulings": rulings}))
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="what each call takes")
    seconds = parser.parse_args().seconds
    command = json.dumps([sys.executable, "-c", REVIEWER, str(seconds)])
    seats = [f'reviewers.{name} = {{ backend = "command", family = "{name}", command = {command} }}' for name in "ab"]
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        root, env = Path(folder), {"PATH": os.environ["PATH"], "HOME": home, "DEMUR_DETECT": "0"}
        (root / "demur.toml").write_text("\n".join(['tests.command = "true"', *seats]))
        for step in (
            "init -q -b main",
            "add -A",
            "-c user.name=bench -c user.email=bench@example.com commit -qm Start",
        ):
            subprocess.run(["git", *step.split()], cwd=root, env=env, check=True)
        for number in range(12):
            (root / f"part_{number}.py").write_text(f"VALUE = {number}\n")
        Path(home, "handoff.md").write_text("Done.\n")
        review = [Path(sys.executable).with_name("demur"), "review", "--author=human", f"--handoff={home}/handoff.md"]
        started = time.perf_counter()
        outcome = json.loads(subprocess.run([*review, "--json"], cwd=root, env=env, capture_output=True).stdout)
        wall = time.perf_counter() - started
    calls = sum(len(seat["attempts"]) for seat in outcome["seats"])
    assert (outcome["tier"], outcome["status"], calls) == ("L", "failed", 12), outcome
    ratio = wall / (CHAIN * seconds)
    print(f"{calls} calls of {seconds:g} s in {wall:.1f} s: {ratio:.2f} times the chain; load {os.getloadavg()[0]:.1f}")
    return int(ratio > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
