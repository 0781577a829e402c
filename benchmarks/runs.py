"""What `demur check` costs beside a repository's own test command, and whether `--quick` misses a bug.

Each turn edits one line anew, as a developer would, so no run is recalled and the suite alone has its caches warm.
A target holds only for a suite of the length that it names. Exits with 1 when one is missed. Bubblewrap hides its
processes from the columns for CPU and memory: those are demur's own.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from measuring import DEMUR, Project, Sample, by_turns, is_met, machine

from demur.core.pin import Edit
from demur.core.policy import Policy, SandboxPolicy
from demur.core.runs import RunJob
from demur.repo.git import Repository
from demur.repo.pin import pin_change
from demur.sandbox.progress import Progress
from demur.sandbox.startup import open_runner

SWAPS = {" == ": " != ", " < ": " >= ", " > ": " <= ", " + ": " - ", " - ": " + ", " += ": " -= ", "if ": "if not "}
SWAPS |= {" and ": " or ", "True": "False", "False": "True", "return ": "return None and ", " not ": " "}


class Subject:
    """A copy of a repository, in which one line of one file is edited."""

    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.project, self.options, self._turns = Project(folder), options, count(1)
        self.project.git("fetch", "-q", str(options.repository.resolve()))
        self.project.git("reset", "-q", "--hard", "FETCH_HEAD")
        (self.project.root / ".git/info/exclude").write_text("__pycache__\n.pytest_cache\ntarget\n")
        self.source = self.project.root / options.source
        self.original, self._policy = self.source.read_text(), folder / "demur.toml"
        if self.original.count(options.line) != 1:
            sys.exit(f"{options.source} must hold `{options.line}` once.")

    def edit(self, line: str) -> None:
        self.source.write_text(self.original.replace(self.options.line, line.format(next(self._turns))))

    def argv(self, *flags: str, policy: str = "") -> list[str]:
        self._policy.write_text(f"tests.command = {json.dumps(self.options.command)}\n{policy}")
        return [DEMUR, "check", "--json", "--config", str(self._policy), *flags]

    def alone(self) -> Sample:
        self.edit(self.options.harmless)
        sample, output = self.project.measure("/bin/sh", "-c", f"{self.options.command} && echo PASSED")
        return sample if output.endswith(b"PASSED\n") else sys.exit(f"The suite fails: {output.decode()[-3000:]}")

    def check(self, *flags: str, policy: str = "") -> Sample:
        self.edit(self.options.harmless)
        sample, output = self.project.measure(*self.argv(*flags, policy=policy))
        return sample if json.loads(output)["status"] == "passed" else sys.exit(f"Not passed: {output.decode()}")

    def first_failure(self) -> Sample:
        self.edit(self.options.bug)
        started, streams = time.perf_counter(), {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(self.argv(), cwd=self.project.root, env=self.project.env, **streams) as process:
            if not any(b" fails" in line for line in process.stdout):
                sys.exit("No test fails for that bug.")
            seconds = time.perf_counter() - started
            process.terminate()
            process.communicate()
        return Sample(seconds, 0, 0)


def times(subject: Subject, runs: int) -> Iterator[bool]:
    works = {"the suite alone": subject.alone, "check": subject.check}
    works["with no lines or behaviour"] = lambda: subject.check(policy='tests.coverage = "off"\nbehaviour.calls = 0')
    if subject.options.bug:
        works |= {"check --quick": lambda: subject.check("--quick"), "the first failure": subject.first_failure}
    suite, check, plain, *sooner = (sample.wall for sample in by_turns(runs, works))
    if suite < 5:
        yield is_met("Seconds that check adds", check - suite, 1.5)
        return
    yield from (is_met("check", check / suite, 1.25), is_met("With no lines or behaviour", plain / suite, 1.05))
    for name, seconds in zip(("--quick", "The first failure"), sooner, strict=False):
        yield is_met(name, seconds / suite, 0.2) or suite < 20


def misses(subject: Subject, wanted: int) -> Iterator[bool]:
    """Mutants of the file's indented lines, in a seeded order. A bug fails the suite alone, with no hang."""
    project, text, bugs, missed, narrowed = subject.project, subject.original, 0, 0, 0
    places = list(re.finditer(rf"(?m)^ {{4,}}[^#>\"'\n]*?({'|'.join(map(re.escape, SWAPS))})", text))
    subject.check()
    for place in random.Random(1).sample(places, len(places)):
        subject.source.write_text(text[: place.start(1)] + SWAPS[place[1]] + text[place.end(1) :])
        suite = f"PYTHONDONTWRITEBYTECODE=1 timeout 60 {subject.options.command} >/dev/null; echo $?"
        if project.measure("/bin/sh", "-c", suite)[1] == b"1\n":
            outcome = json.loads(project.measure(*subject.argv("--quick"))[1])
            bugs, narrowed = bugs + 1, narrowed + any(check["narrowed"] for check in outcome["checks"])
            missed += all(raised["code"] != "tests_failed" for raised in outcome["objections"])
            print(f"line {text.count(chr(10), 0, place.start()) + 1}: {outcome['status']}, {outcome['disclosures']}")
        if bugs == wanted:
            break
    yield is_met(f"Of {bugs} bugs, {narrowed} met only some tests. Missed", missed, 0) and bugs == wanted


def further_runs(folder: Path, runs: int) -> Iterator[bool]:
    """One edited file in a made-up tree of 2,000, of which the test imports a quarter."""
    project, turns, command = Project(folder), count(), f"{sys.executable} -m pytest -q -p no:cacheprovider"
    body = "".join(f"def f{n}(a, b):\n    return [a + {n} for _ in range(b)]\n" for n in range(40))
    modules = [f"shop/p{n // 50}/m{n}" for n in range(2000)]
    test = "".join(f"import {name.replace('/', '.')}\n" for name in modules[::4]) + "def test_it(): pass\n"
    project.commit("main", [("test_shop.py", test), *((f"{name}.py", body) for name in modules)])
    policy = Policy(sandbox=SandboxPolicy(read=(sys.prefix, sys.base_prefix)))
    with Repository(project.root) as repository:
        change = pin_change(repository, "main", "main")
        with open_runner(change, policy, folder / "state", Progress()) as runner:

            def run() -> Sample:
                tree = change.head.edited(Edit(f"{modules[0]}.py", b"TURN = %d\n" % next(turns)))
                started, cpu = time.perf_counter(), time.process_time()
                if (done := runner.run(RunJob(tree, command, 600), "")).exit_code != 0:
                    sys.exit(f"The run fails: {done.problem or done.output}")
                return Sample(time.perf_counter() - started, time.process_time() - cpu, 0)

            works = {"the command alone": lambda: project.measure(*command.split())[0], "a further run": run}
            alone, further = by_turns(runs, works)
    yield is_met("Seconds that a further run adds", further.wall - alone.wall, 0.3)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "repository", type=Path, nargs="?", help="its HEAD is copied; without one, a further run is timed"
    )
    parser.add_argument("command", nargs="?", help="its test command")
    parser.add_argument("source", nargs="?", help="the path of a source file in it")
    parser.add_argument("line", nargs="?", help="a line of a function there")
    parser.add_argument("harmless", nargs="?", help="what replaces it, with a new number for each {0}")
    parser.add_argument("bug", nargs="?", help="the same with a bug, to time --quick and the first failure too")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--bugs", type=int, help="time nothing, and try --quick on so many bugs in a Python file")
    options = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        if not options.repository:
            return int(not all(further_runs(Path(name), options.runs)))
        subject = Subject(Path(name), options)
        return int(not all([*misses(subject, options.bugs)] if options.bugs else [*times(subject, options.runs)]))


if __name__ == "__main__":
    sys.exit(main())
