"""Four independent tasks under `parallel` against `standard`, from the plan's approval to the last merge."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from builds import approve, script, site

MAX_RATIO = 0.4
NAMES = ["alpha", "beta", "gamma", "delta"]


def seconds_of(pattern: str, writing: float) -> float:
    phases = script(NAMES)
    for name in ("test", "code"):
        phases[name][0]["@sleep"] = writing
    with tempfile.TemporaryDirectory() as folder:
        project = site(folder, **phases)
        project.outcome("build", "Add doubling", "--pattern", pattern)
        approve(project)
        project.run("decide", "proceed")
        started, pipe = time.perf_counter(), subprocess.PIPE
        with subprocess.Popen(
            project.command("resume"), cwd=project.root, env=project.env, stdout=pipe, stderr=pipe
        ) as run:
            (merged,) = [time.perf_counter() for line in run.stderr if b"4 merged" in line]
        assert run.returncode == 0
    return merged - started


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="what each call to the writer takes")
    writing = parser.parse_args().seconds
    standard, parallel = (seconds_of(pattern, writing) for pattern in ("standard", "parallel"))
    print(f"standard {standard:.1f} s, parallel {parallel:.1f} s: {parallel / standard:.2f}")
    return int(parallel / standard > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
