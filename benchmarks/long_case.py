"""`show`, `decide` and `gate` on a case of 100 rounds, against a case of one."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from measuring import small_change

import demur

MAX_RATIO = 2
COMMANDS = (["show"], ["decide", "proceed"], ["gate"])


def case_of(rounds: int, folder: Path) -> Path:
    root = small_change(folder).root
    for number in range(rounds):
        (root / "calc.py").write_text(f"def add(a, b):\n    return a + b  # {number}\n")
        outcome = demur.review(cwd=root)
    assert (outcome.round, outcome.verdict) == (rounds, "ACCEPT"), outcome
    return root


def seconds(command: list[str], root: Path, env: dict[str, str]) -> float:
    started = time.perf_counter()
    subprocess.run(
        [Path(sys.executable).with_name("demur"), *command], cwd=root, env=env, check=True, capture_output=True
    )
    return time.perf_counter() - started


def main() -> int:
    ratios = []
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.environ["PATH"], "HOME": home, "LANG": "C.UTF-8", "DEMUR_DETECT": "0"}
        os.environ.clear()
        os.environ.update(env)
        cases = [case_of(rounds, Path(home)) for rounds in (1, 100)]
        for command in COMMANDS:
            turns = [[seconds(command, root, env) for root in cases] for _ in range(11)]
            short, long = map(median, zip(*turns, strict=True))
            ratios.append(long / short)
            print(f"{command[0]:8}{short * 1000:6.0f} ms{long * 1000:6.0f} ms{long / short:6.2f}")
    return int(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
