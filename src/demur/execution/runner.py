"""Run a job on a disposable snapshot, or recall its result."""

from collections.abc import Callable
from pathlib import Path

from demur.change.git import Repository
from demur.execution.progress import Progress
from demur.kernel.masking import Mask
from demur.records.policy import Policy
from demur.records.runs import Run, RunJob


class Runner:
    def __init__(
        self, repository: Repository, policy: Policy, state: Path, scratch: Path, mask: Mask, progress: Progress
    ) -> None:
        raise NotImplementedError

    @property
    def sandbox(self) -> str:
        """The kind in use: bubblewrap, sandbox-exec, wrapper or none."""
        raise NotImplementedError

    def run(self, job: RunJob, label: str, keep: Callable[[Run], bool] = lambda run: True) -> Run:
        raise NotImplementedError
