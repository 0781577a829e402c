"""Replaced by `startup.open_runner`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from demur.core.policy import Policy
from demur.repo.pin import Change
from demur.sandbox.progress import Progress
from demur.sandbox.startup import open_runner


@contextmanager
def open_bench(change: Change, policy: Policy, state: Path, progress: Progress) -> Iterator[SimpleNamespace]:
    with open_runner(change, policy, state, progress) as runner:
        yield SimpleNamespace(change=change, policy=policy, runner=runner)
