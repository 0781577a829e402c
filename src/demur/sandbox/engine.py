"""Somewhere else to do runs and model calls, such as a fleet. Without one, they are done in this process."""

from typing import Protocol

from demur.core.calls import Answer, CallJob, Failure
from demur.core.runs import Run, RunJob


class Engine(Protocol):
    """May be called from several threads."""

    def key(self, job: RunJob) -> str:
        """A hash of all that is known here to decide the run."""

    def run(self, job: RunJob) -> Run:
        """Raises UsageError when the engine cannot be used, as a broken sandbox does."""

    def call(self, job: CallJob) -> Answer | Failure:
        """Trouble with the engine fails this call alone."""
