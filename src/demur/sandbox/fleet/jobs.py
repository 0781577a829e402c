"""Do one job on a worker, in the same way as a review does it on one machine."""

import os
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from demur.core.calls import CallJob, Failure
from demur.core.pin import Tree
from demur.core.policy import Policy, Reviewer
from demur.core.record import digest
from demur.panel.backends import Call, backend_of
from demur.repo.git import Repository
from demur.repo.snapshot import materialise
from demur.repo.store.state import state_folder
from demur.sandbox.fleet.protocol import Result, RunOrder
from demur.sandbox.progress import Progress
from demur.sandbox.runner import Runner
from demur.sandbox.secrets import learn_for_runs


@dataclass(frozen=True)
class Site:
    """What a job is done with."""

    repository: Repository
    scratch: Path


def run(site: Site, order: RunOrder) -> Result:
    policy, repository = Policy(tests=order.tests, sandbox=order.sandbox), site.repository
    learn_for_runs(repository, order.job.tree.hash, policy, state_folder(repository))
    runner = Runner(repository, Tree(order.base), policy, state_folder(repository), site.scratch, Progress())
    # Which runs are worth keeping is for the client to say, who reads their reports.
    return Result(run=runner.run(order.job, "", keep=lambda run: False), root=str(repository.root))


def call(site: Site, job: CallJob, reviewers: list[Reviewer]) -> Result:
    """A job only chooses among the worker's own reviewers, so it cannot name a command, or send a key elsewhere."""
    reviewer = next((each for each in reviewers if digest(each) == job.reviewer), None)
    if not reviewer:
        remedy = "Give the workers for calls the same `[reviewers]` as this review, and start them again."
        return Result(failure=Failure("missing", "the worker's policy does not list this reviewer", remedy))
    backend, snapshot, scratch = backend_of(reviewer), site.scratch / "snapshot", site.scratch / "scratch"
    if unfit := backend.diagnose(reviewer):
        return Result(failure=replace(unfit, message=f"on the worker, {unfit.message}"))
    scratch.mkdir()
    materialise(site.repository, job.tree, snapshot)

    def write_base(folder: Path) -> None:
        if job.base:
            materialise(site.repository, job.base, folder)

    asked = Call(reviewer, job.request, job.prompt, snapshot, scratch, job.timeout, job.key, write_base=write_base)
    answer = backend.ask(asked)
    if isinstance(answer, Failure):
        return Result(failure=answer)
    text = answer.text.replace(f"{snapshot}{os.sep}", "")
    return Result(answer=replace(answer, text=text), nonce=job.request.nonce)
