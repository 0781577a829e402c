"""Run jobs through a real Runner, on a harness project."""

import sys
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pytest
from changes import needs, open_under

from demur.core.pin import Edit
from demur.core.policy import Policy
from demur.core.runs import RunJob
from demur.sandbox.progress import Progress

LACKING = [sys.executable, str(Path(__file__).with_name("lacking.py"))]
ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
SANDBOXES = [pytest.param("bubblewrap", marks=needs("bwrap")), pytest.param("landlock", marks=ON_LINUX)]
KINDS = [*SANDBOXES, "none"]


class Runs(Progress):
    """One process's worth of runs, with the steps that were shown."""

    def __init__(self):
        self.steps = []

    def say(self, line):
        self.steps.append(line)

    def __call__(self, command, edits=None, keep=True, timeout=60, **job):
        changes = (Edit(path, None if text is None else text.encode()) for path, text in (edits or {}).items())
        tree = self.opened.change.head.edited(*changes)
        return self.opened.runner.run(RunJob(tree, command, timeout, **job), "run", lambda run: keep)


@contextmanager
def runs_of(project, kind, tests=None, **sandbox):
    policy = msgspec.convert({"tests": tests or {}, "sandbox": {"kind": kind, **sandbox}}, Policy)
    runs = Runs()
    state = Path(project.git("rev-parse", "--path-format=absolute", "--git-common-dir"), "demur")
    with open_under(project, policy, state, runs) as runs.opened:
        yield runs


def run_once(project, kind, command, edits=None, **settings):
    with runs_of(project, kind, **settings) as run:
        return run(command, edits, keep=False)
