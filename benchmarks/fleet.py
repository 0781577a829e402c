"""The same reviews on four workers of each kind against one, with a reviewer that takes a fixed time. Linux only."""

import argparse
import copy
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from fleets import Fleet, temporal_server
from harness import Project
from sample import BASE, SOURCE

MAX_RATIO = 0.35
SLOTS = 2
AT_ONCE = 12  # reviews; more than four workers have slots, so that no slot waits for a review to start


def cpu_of(*pids: int | str) -> float:
    """Seconds, with those of the children that have ended."""
    stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(ticks) for stat in stats for ticks in stat[11:15]) / os.sysconf("SC_CLK_TCK")


def client(project: Project, number: int) -> Project:
    """A clone with an uncommitted change of its own, so that no job is shared."""
    clone = copy.copy(project)
    clone.folder = project.folder / f"client-{number}"
    clone.root = clone.folder / "repo"
    project.git("clone", "-q", "-b", "main", ".", str(clone.root))
    clone.write({"shop.py": f"{SOURCE}\n\nMOST_ITEMS = {number}\n"})
    return clone


def review(project: Project) -> float:
    """Its seconds, which on one worker are mostly spent in the queue."""
    argv, started = project.command("review", "--base", "main", "--author", "anthropic"), time.perf_counter()
    done = subprocess.run(argv, cwd=project.root, env=project.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return time.perf_counter() - started


def seconds_on(workers: int, reviews: int, answering: float, folder: Path) -> float:
    project = Project(folder, BASE, test_command="true")
    project.reviewer("openai", sleep=answering)
    with temporal_server(folder) as server, Fleet(project, server.address) as fleet:
        project.policy["engine"]["wait"] = reviews * answering + 60
        crew = [fleet.worker(kind, "--slots", str(SLOTS)) for kind in ("runs", "calls") for _ in range(workers)]
        clients = [client(project, number) for number in range(reviews)]
        parts = {"client": ["self"], "workers": [worker.pid for worker in crew], "server": [server.pid]}
        before, started = {part: cpu_of(*pids) for part, pids in parts.items()}, time.perf_counter()
        with ThreadPoolExecutor(AT_ONCE) as pool:
            longest = max(pool.map(review, clients))
        seconds = time.perf_counter() - started
        assert len(project.calls()) == reviews and not fleet.refs()
        jobs = sum(worker.log.read_text().count(" finished") for worker in crew) / reviews
        cpu = ", ".join(f"{part} {(cpu_of(*pids) - before[part]) / reviews:.2f} s" for part, pids in parts.items())
        memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        print(f"{workers} of each kind: {seconds:.1f} s, and {longest:.1f} s for the longest review")
        print(f"A review: {jobs:g} jobs; CPU: {cpu}", flush=True)
        if workers == 1:  # later, the first server counts among the children
            print(f"A client's memory: {memory:.0f} MB")
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=18, help="what each call to the reviewer takes")
    parser.add_argument("--reviews", type=int, default=40)
    given = parser.parse_args()
    print(f"{given.reviews} reviews, {AT_ONCE} at once; {given.seconds:g} s a call; {SLOTS} slots in each worker")
    with tempfile.TemporaryDirectory() as folder:
        one, four = (seconds_on(count, given.reviews, given.seconds, Path(folder, str(count))) for count in (1, 4))
    print(f"Four against one: {four / one:.2f}, at most {MAX_RATIO}")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[1]:.1f}")
    return int(four / one > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
