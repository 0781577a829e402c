"""Hand a review's jobs to the fleet, and wait for their results."""

import asyncio
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from msgspec.structs import replace
from temporalio import exceptions
from temporalio.client import ActivityFailureError, Client
from temporalio.common import ActivityIDConflictPolicy, RetryPolicy
from temporalio.service import RPCError

from demur.core.calls import Answer, CallJob, Failure
from demur.core.errors import UsageError
from demur.core.policy import Policy
from demur.core.record import Record, digest
from demur.core.runs import Run, RunJob
from demur.repo.pin import Change
from demur.repo.remote import GIT_SECONDS, JobRemote, Message
from demur.sandbox.fleet.protocol import HEARTBEAT, JobResult, Kind, RunRequest, connect, queue_of, unreachable
from demur.sandbox.progress import Progress

_ATTEMPTS = 3


@contextmanager
def open_fleet(change: Change, policy: Policy, progress: Progress) -> Iterator["Fleet"]:
    """An interrupted command clears nothing: its jobs go on, and the next command finds their results."""
    fleet = Fleet(change, policy, progress)
    try:
        yield fleet
    except Exception:
        fleet.clear()
        raise
    fleet.clear()


class Fleet:
    """An `Engine`. It reaches neither the server nor the remote until a job is not in the cache."""

    def __init__(self, change: Change, policy: Policy, progress: Progress) -> None:
        self._change, self._policy, self._engine, self._progress = change, policy, policy.engine, progress
        self._remote = JobRemote(change.repository, policy.engine.remote)
        self._client: Client | None = None
        self._connecting = threading.Lock()
        self._troubles: dict[Kind, UsageError] = {}
        self._ended: list[Message] = []
        self._read: set[str] = set()

    def key(self, job: RunJob) -> str:
        return digest("fleet run", self._request(job), self._engine.address, self._engine.namespace, self._engine.queue)

    def run(self, job: RunJob) -> Run:
        seconds = job.timeout + self._policy.tests.timeout  # `tests.setup` may come first
        result = self._submit("runs", self.key(job), self._request(job), job.tree.hash, seconds)
        assert result.run
        there, here = re.compile(rf"{re.escape(result.root)}(?![\w.-])"), str(self._change.repository.root)
        reports = {name: there.sub(lambda _: here, text) for name, text in result.run.reports.items()}
        return replace(result.run, output=there.sub(lambda _: here, result.run.output), reports=reports)

    def call(self, job: CallJob) -> Answer | Failure:
        key = digest("fleet call", job.key, job.tree.hash, self._engine.queue)
        try:
            result = self._submit("calls", key, job, job.tree.hash, job.timeout)
        except UsageError as error:
            return Failure("crash", error.cause.rstrip("."), error.remedy)
        if result.failure:
            return result.failure
        assert result.answer
        return replace(result.answer, text=result.answer.text.replace(result.nonce, job.request.nonce))

    def clear(self) -> None:
        try:
            if self._ended:
                self._remote.clear(self._ended, self._read)
        except UsageError as error:
            self._progress.say(f"Some of demur's refs stay on the remote until a later review: {error.cause}")

    def _request(self, job: RunJob) -> RunRequest:
        return RunRequest(job, self._policy.tests, self._policy.sandbox, self._change.pin.base)

    def _submit(self, kind: Kind, key: str, request: Record, tree: str, seconds: float) -> JobResult:
        if kind in self._troubles:  # or each later job would wait as long again
            raise self._troubles[kind]
        client = self._connected()
        message = self._remote.send(key, "job", request, tree, self._change.pin.base)
        try:
            made = asyncio.run(self._execute(client, kind, message, seconds + GIT_SECONDS))
        except (RPCError, TimeoutError) as error:
            raise self._troubles.setdefault(kind, unreachable(self._engine, error)) from None
        except ActivityFailureError as error:
            raise self._explained(kind, error.cause) from None
        finally:
            self._ended.append(message)
        result = self._remote.receive(made, JobResult)
        self._read.add(key)
        return result

    def _connected(self) -> Client:
        with self._connecting:
            if not self._client:
                self._client = asyncio.run(connect(self._engine, quiet=True))
                self._progress.say(f"Sending jobs to the fleet at {self._engine.address}")
            return self._client

    async def _execute(self, client: Client, kind: Kind, message: Message, seconds: float) -> str:
        # Temporal keeps the limits below. This one is for a server that has stopped keeping them.
        async with asyncio.timeout(_ATTEMPTS * (self._engine.wait + seconds) + 60):
            made: str = await client.execute_activity(
                kind,
                args=[message.key, message.commit],
                id=message.key,
                id_conflict_policy=ActivityIDConflictPolicy.USE_EXISTING,
                task_queue=queue_of(self._engine, kind),
                schedule_to_start_timeout=timedelta(seconds=self._engine.wait),
                start_to_close_timeout=timedelta(seconds=seconds),
                heartbeat_timeout=5 * HEARTBEAT,
                retry_policy=RetryPolicy(maximum_attempts=_ATTEMPTS),
            )
        return made

    def _explained(self, kind: Kind, cause: BaseException | None) -> UsageError:
        queue = queue_of(self._engine, kind)
        match cause:
            case exceptions.TimeoutError(type=exceptions.TimeoutType.SCHEDULE_TO_START):
                why = f"No worker took a job from the queue {queue} within {self._engine.wait:g} s."
                remedy = f"Start `demur worker {kind}`, or if they are all busy, raise `engine.wait`."
                return self._troubles.setdefault(kind, UsageError(why, remedy))
            case exceptions.ApplicationError(message=message, details=[str(remedy)]):
                return UsageError(f"On a worker, {message}", remedy)
        return UsageError(f"The workers of {queue} did not finish the job: {cause}.", "See their output.")
