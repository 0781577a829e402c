"""Open a throwaway project's change with a runner, for tests that look at more than the command prints."""

import shutil
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from harness import JS_TOOLS

from demur.core.policy import Policy, SandboxPolicy, TestsPolicy
from demur.repo.git import Repository
from demur.repo.pin import pin_change
from demur.sandbox.progress import Progress
from demur.sandbox.startup import open_runner


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


class Steps(Progress):
    def __init__(self):
        self.lines = []

    def say(self, line):
        self.lines.append(line)


@contextmanager
def open_change(project, command=None, checks=(), timeout=120, never_run=()):
    sandbox = SandboxPolicy(read=(sys.prefix, sys.base_prefix, str(JS_TOOLS)))
    policy = Policy(
        tests=TestsPolicy(command, timeout=timeout, never_run=never_run), checks=tuple(checks), sandbox=sandbox
    )
    with open_under(project, policy, project.folder / "state", Steps()) as opened:
        yield opened


@contextmanager
def open_under(project, policy, state, progress):
    """The project's change from main, and a runner for it."""
    with Repository(project.root) as repository:
        change = pin_change(repository, "main")
        with open_runner(change, policy, state, progress) as runner:
            yield SimpleNamespace(
                change=change, runner=runner, policy=policy, progress=progress, scratch=runner.scratch
            )
