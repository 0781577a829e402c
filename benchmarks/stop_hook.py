"""The Stop hook on an unchanged tree against `python -c pass`, by turns. Exits with 1 when the target is missed."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from measuring import DEMUR, small_change

MAX_RATIO = 8


def milliseconds(argv: list[str], root: Path, env: dict[str, str]) -> float:
    event = json.dumps({"hook_event_name": "Stop", "cwd": str(root), "stop_hook_active": False})
    started = time.perf_counter()
    done = subprocess.run(argv, cwd=root, env=env, input=event, capture_output=True, text=True, check=True)
    elapsed = time.perf_counter() - started
    assert not done.stdout, done.stdout
    return elapsed * 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--repository", type=Path, help="Measure in a clone of this, in place of a two-file sample.")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        project, hook = small_change(Path(folder)), [DEMUR, "hook", "stop"]
        root, env = project.root, project.env
        if flags.repository:
            root = Path(folder, "clone")
            subprocess.run(["git", "clone", "--quiet", flags.repository, root], env=env, check=True)
            (root / "calc.py").write_text("ONE = 1\n")
        first = milliseconds(hook, root, env)
        commands = [sys.executable, "-c", "pass"], hook
        turns = [[milliseconds(argv, root, env) for argv in commands] for _ in range(flags.runs)]
    floor, unchanged = map(median, zip(*turns, strict=True))
    ratio = unchanged / floor
    print(f"Medians of {flags.runs} runs, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}.")
    print(f"python -c pass: {floor:.1f} ms. Unchanged tree: {unchanged:.1f} ms. Changed, one run: {first:.0f} ms.")
    print(f"Ratio {ratio:.1f} (target: at most {MAX_RATIO}): {'met' if ratio <= MAX_RATIO else 'MISSED'}.")
    return int(ratio > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
