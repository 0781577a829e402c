"""Call a model on a fleet's worker, for a review that runs elsewhere."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from msgspec.structs import replace

from demur.core.calls import Answer, CallJob, Failure
from demur.core.policy import Policy
from demur.core.record import digest
from demur.panel.backends import Call, backend_of, make
from demur.panel.backends.models import catalogue, key_variables, resolve
from demur.panel.run_tool import RunTool, open_tool
from demur.repo.checkout import materialise
from demur.repo.git import Repository


class WorkerReviewers:
    """A job only chooses among the worker's own reviewers, so it cannot name a command, or send a key elsewhere."""

    def __init__(self, policy: Policy) -> None:
        self._by_digest = {digest(reviewer): reviewer for reviewer in map(resolve, policy.reviewers.values())}
        self._policy = policy

    def key_names(self) -> set[str]:
        """The variables that may hold a key for these or any other models."""
        known = {name for vendor in catalogue().vendors.values() for name in vendor.keys}
        return known.union(*map(key_variables, self._by_digest.values()))

    def call(self, job: CallJob, repository: Repository, folder: Path) -> Answer | Failure:
        if not (reviewer := self._by_digest.get(job.reviewer)):
            remedy = "Give the workers for calls the same `[reviewers]` as this review, and start them again."
            return Failure("missing", "the worker's policy does not list this reviewer", remedy)
        backend, snapshot, scratch = backend_of(reviewer), folder / "snapshot", folder / "scratch"
        if unfit := backend.diagnose(reviewer):
            return replace(unfit, message=f"on the worker, {unfit.message}")
        scratch.mkdir()
        materialise(repository, job.tree, snapshot)

        def write_base(target: Path) -> None:
            if job.base:
                materialise(repository, job.base, target)

        with self._tool(job, repository, scratch) as tool:
            call = Call(
                reviewer,
                job.request,
                job.prompt,
                snapshot,
                scratch,
                job.timeout,
                job.key,
                write_base=write_base,
                tool=tool,
                confinement=self._policy.sandbox,
                checkout=repository.root,
                max_cost=job.max_cost,
            )
            answer = make(call)
        if isinstance(answer, Failure):
            return answer
        return replace(answer, text=answer.text.replace(f"{snapshot}/", ""))

    def _tool(self, job: CallJob, repository: Repository, folder: Path) -> AbstractContextManager[RunTool | None]:
        """Its runs go to this worker's own fleet whatever the job says, since no code may run beside the keys."""
        if not job.grant:
            return nullcontext()
        policy = replace(job.grant.policy, engine=self._policy.engine)
        return open_tool(replace(job.grant, policy=policy), repository, folder)
