"""A stage's view of a throwaway project, for tests that look at more than the command prints."""

import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from demur.core.policy import Policy, SandboxPolicy, TestsPolicy
from demur.repo.git import Repository
from demur.repo.pin import pin_change
from demur.sandbox.bench import open_bench
from demur.sandbox.progress import Progress

JS_TOOLS = Path(__file__).parent / "tools" / "js" / "node_modules"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


class Steps(Progress):
    def __init__(self):
        self.lines = []

    def say(self, line):
        self.lines.append(line)


@contextmanager
def bench_of(project, command=None, checks=(), timeout=120, never_run=()):
    sandbox = SandboxPolicy(read=(sys.prefix, sys.base_prefix, str(JS_TOOLS)))
    policy = Policy(
        tests=TestsPolicy(command, timeout=timeout, never_run=never_run), checks=tuple(checks), sandbox=sandbox
    )
    with (
        Repository(project.root) as repository,
        open_bench(pin_change(repository, "main"), policy, project.folder / "state", Steps()) as bench,
    ):
        yield bench
