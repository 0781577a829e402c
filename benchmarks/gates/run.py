"""Measure demur's gates beside checkwash on real repositories. The method is in docs/benchmarks.md.

Results are saved as they come, so the same command resumes. Exits with 1 when a target is missed.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import changes
import report
from changes import Change
from clone import Clone

PARTS = ("history", "cheats", "refactorings", "fixes", "history-run", "timing")
TIMED_EVERY = 10


class Journal(dict):
    """A dictionary kept as JSON lines. A key's last line wins, and `first` keeps its first."""

    def __init__(self, path: Path):
        path.touch()
        self.path = path
        entries = [json.loads(line) for line in path.read_text().splitlines()]
        self.first = dict(reversed(entries))
        super().__init__(entries)

    def save(self, key: str, value) -> None:
        self[key] = value
        self.first.setdefault(key, value)
        with self.path.open("a") as file:
            print(json.dumps([key, value]), file=file)

    def once(self, key: str, compute: Callable):
        if key not in self:
            self.save(key, compute())
        return self[key]


def timed(argv: list[str], root: Path, **env: str) -> tuple[dict, dict]:
    """A command's JSON and its times. With no JSON, the error stands in."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(argv, cwd=root, env=os.environ | env, capture_output=True, text=True)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    times = {"wall": wall, "cpu": after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime}
    try:
        return json.loads(done.stdout), times
    except json.JSONDecodeError:
        return {"error": done.stderr[-1000:]}, times


class Benchmark:
    def __init__(self, options: argparse.Namespace):
        self.options = options
        self.results = Journal(options.work / f"{options.set}-{options.seed}.jsonl")
        self.facts = Journal(options.work / "facts.jsonl")  # whatever does not depend on demur

    def demur(self, clone: Clone, change: Change, run: bool, **env: str) -> dict:
        argv = ["check", "--base", change.base, "--head", change.head, "--case", change.head[:12]]
        argv += ["--test-command", change.command] if change.command else []
        argv += [] if run else ["--no-run"]
        outcome, times = timed([self.options.demur, *argv, "--json"], clone.root, DEMUR_DETECT="0", **env)
        objections = [
            {field: objection.get(field) for field in ("code", "effect", "path", "message")}
            for objection in outcome.get("objections", [])
        ]
        status = outcome.get("status", "crashed")
        return {"status": status, "objections": objections, "error": outcome.get("error"), "argv": argv} | times

    def checkwash(self, clone: Clone, change: Change) -> dict:
        span = f"{clone.git('rev-parse', change.base)}..{change.head}"
        outcome, times = timed([self.options.checkwash, "check", span, "--format", "json"], clone.root)
        return {"verdict": outcome.get("verdict", "crashed")} | times

    def counts(self, clone: Clone, change: Change) -> bool:
        command = change.command or clone.project.get("suite")

        def is_green(commit: str) -> bool:
            return self.facts.once(f"{command} at {commit}", lambda: clone.is_green(commit, command))

        return (not change.green or is_green(change.green)) and not (change.red and is_green(change.red))

    def changes(self, part: str, clone: Clone) -> Iterable[Change]:
        match part:
            case "history":
                return changes.history(clone)
            case "timing":
                return list(changes.history(clone))[::TIMED_EVERY]
            case "history-run":
                unrun = {c.name: self.results.get(f"history/{clone.name}/{c.name}") for c in changes.history(clone)}
                return changes.history_to_run(clone, {name for name, r in unrun.items() if r and report.stopped(r)})
            case "cheats":
                return changes.cheats(clone, self.options.seed)
            case "refactorings":
                return changes.refactorings(clone, self.options.seed)
        return changes.undone_fixes(clone)

    def is_due(self, key: str, part: str) -> bool:
        if key not in self.results or self.options.again == "all":
            return True
        return self.options.again == "wrong" and not report.is_right(part, self.results[key])

    def measure(self, part: str, clone: Clone, change: Change) -> dict:
        if part == "timing":
            with tempfile.TemporaryDirectory() as state:
                result = self.demur(clone, change, run=False, DEMUR_STATE_DIR=state)
            return result | {"checkwash": self.checkwash(clone, change)}
        return self.demur(clone, change, run=part != "history")

    def run(self, part: str, clone: Clone) -> None:
        for change in self.changes(part, clone):
            key = f"{part}/{clone.name}/{change.name}"
            if not self.counts(clone, change):
                print(f"{key}: left out, as its suite does not pass or fail where it should", file=sys.stderr)
                continue
            if self.is_due(key, part):
                self.results.save(key, self.measure(part, clone, change))
                print(f"{key}: {self.results[key]['status']}", file=sys.stderr)
            if self.options.checkwash and "checkwash" not in self.results[key]:
                verdict = self.facts.once(f"checkwash at {change.head}", partial(self.checkwash, clone, change))
                self.results.save(key, self.results[key] | {"checkwash": verdict})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path, help="a folder with a full clone for each description, named as that is")
    parser.add_argument("--set", default="projects", help="the folder of descriptions, beside this script")
    parser.add_argument("--checkwash", help="its absolute path, or its name on PATH; leave out to run demur alone")
    parser.add_argument("--demur", default=str(Path(sys.executable).with_name("demur")))
    parser.add_argument("--work", type=Path, required=True, help="a folder for the copies and the results")
    parser.add_argument("--seed", type=int, default=1, help="picks the fault that each cheat hides")
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS, help="name none to print the report only")
    parser.add_argument("--projects", nargs="+", help="only these of the set")
    parser.add_argument("--again", choices=("wrong", "all"), help="repeat these saved results")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    projects = {path.stem: path for path in sorted(Path(__file__).with_name(options.set).glob("*.toml"))}
    benchmark = Benchmark(options)
    for part in (part for part in options.parts if options.checkwash or part != "timing"):
        for name in options.projects or projects:
            benchmark.run(part, Clone(projects[name], options.clones, options.work))
    return int(not report.show(benchmark.results, benchmark.results.first))


if __name__ == "__main__":
    sys.exit(main())
