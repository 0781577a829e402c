"""Take jobs of one kind from their queue, until told to stop."""

import asyncio
import logging
import os
import signal
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError
from temporalio.worker import Worker

from demur.core.calls import Answer, CallJob, Failure
from demur.core.errors import UsageError
from demur.core.pin import Tree
from demur.core.policy import Policy
from demur.repo.git import Repository
from demur.repo.masking import masked
from demur.repo.remote import JobRemote
from demur.repo.scratch import scratch_folder, sweep
from demur.repo.store.state import state_folder
from demur.sandbox.fleet.protocol import HEARTBEAT, JobResult, Kind, RunRequest, connect, queue_of, unreachable
from demur.sandbox.isolation import choose_sandbox
from demur.sandbox.progress import Progress
from demur.sandbox.runner import Runner

CallModel = Callable[[CallJob, Repository, Path], Answer | Failure]


class FleetWorker:
    """A worker in a clone of the project. Raises UsageError if it is not fit for its kind of job."""

    def __init__(
        self,
        root: Path,
        policy: Policy,
        kind: Kind,
        say: Callable[[str], None],
        call: CallModel,
        key_names: Iterable[str],
    ) -> None:
        """`call` answers a job in an empty folder. `key_names` are the variables that may hold a model's key."""
        self._root, self._engine, self._kind, self._say, self._call = root, policy.engine, kind, say, call
        if not self._engine.address:
            raise UsageError("The policy has no `engine.address`.", "Set it to your Temporal server's host:port.")
        if kind == "runs":
            if held := sorted(filter(os.environ.get, key_names)):
                cause = f"A worker that executes code may hold no model key, and this one has {', '.join(held)}."
                raise UsageError(cause, "Unset that here. Keys belong to `demur worker calls`, on another machine.")
            choose_sandbox(policy.sandbox)
        elif not policy.reviewers:
            raise UsageError("The policy lists no reviewer.", "A worker calls only those in its own `[reviewers]`.")
        with Repository(root) as repository:
            JobRemote(repository, self._engine.remote).check()
        sweep()

    async def serve(self, slots: int) -> None:
        """SIGTERM lets the jobs in hand finish. Any other end leaves them to Temporal, which gives them out again."""
        client, queue = await connect(self._engine, quiet=False), queue_of(self._engine, self._kind)
        try:
            await client.count_activities()  # fails on a namespace that is not there, or a server that is too old
        except RPCError as error:
            raise unreachable(self._engine, error) from None
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.set_default_executor(ThreadPoolExecutor(slots))
        loop.add_signal_handler(signal.SIGTERM, stop.set)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a job that was cut short must not report how it ended
        logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # it repeats each failure with a traceback

        @activity.defn(name=self._kind)
        async def job(key: str, sent: str) -> str:
            work = asyncio.create_task(asyncio.to_thread(self._attempt, key, sent))
            while not work.done():
                activity.heartbeat()
                await asyncio.wait([work], timeout=HEARTBEAT.total_seconds())
            return work.result()

        async with Worker(
            client,
            task_queue=queue,
            activities=[job],
            max_concurrent_activities=slots,
            max_heartbeat_throttle_interval=HEARTBEAT,
            graceful_shutdown_timeout=timedelta(days=1),
        ):
            self._say(f"Taking jobs from {queue} at {self._engine.address}, {slots} at a time")
            await stop.wait()

    def _attempt(self, key: str, sent: str) -> str:
        """The hash of the result. What goes wrong is masked, since Temporal stores it."""
        started = time.monotonic()
        self._say(f"{key[:12]} started")
        try:
            with Repository(self._root) as repository, scratch_folder("job") as scratch:
                made = self._finish(repository, scratch, key, sent)
        except UsageError as error:
            cause, remedy = error.cause, error.remedy
        except Exception as error:
            cause, remedy = f"{type(error).__name__}: {error}.", "Run `demur doctor` on the worker."
        else:
            self._say(f"{key[:12]} finished in {time.monotonic() - started:.1f} s")
            return made
        self._say(f"{key[:12]} failed: {cause}")
        raise ApplicationError(masked(cause), remedy)

    def _finish(self, repository: Repository, scratch: Path, key: str, sent: str) -> str:
        remote = JobRemote(repository, self._engine.remote)
        if earlier := remote.result_of(key):  # its client was killed, or its worker just after the push
            return earlier
        if self._kind == "runs":
            result = _run(remote.receive(sent, RunRequest), repository, scratch)
        elif isinstance(answer := self._call(job := remote.receive(sent, CallJob), repository, scratch), Failure):
            result = JobResult(failure=answer)
        else:
            result = JobResult(answer=answer, nonce=job.request.nonce)
        return remote.send(key, "result" if result.is_final else "failure", masked(result), sent, sent).commit


def _run(request: RunRequest, repository: Repository, scratch: Path) -> JobResult:
    policy, state = Policy(tests=request.tests, sandbox=request.sandbox), state_folder(repository)
    runner = Runner(repository, Tree(request.base), policy, state, scratch, Progress())
    runner.learn_secrets(request.job.tree.hash)
    # Which runs are worth keeping is for the client to say, who reads their reports.
    return JobResult(run=runner.run(request.job, "", keep=lambda run: False), root=str(repository.root))
