"""What a client and a worker agree on: the records that they exchange, their queues, and the way to Temporal."""

from datetime import timedelta
from functools import cache
from typing import Literal

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError

from demur.core.calls import Answer, Failure
from demur.core.errors import UsageError
from demur.core.policy import EnginePolicy, SandboxPolicy, TestsPolicy
from demur.core.record import Record
from demur.core.runs import Run, RunJob

Kind = Literal["runs", "calls"]

HEARTBEAT = timedelta(seconds=3)
_CONNECTING = timedelta(seconds=10)


class RunRequest(Record, frozen=True):
    job: RunJob
    tests: TestsPolicy
    sandbox: SandboxPolicy
    base: str


class JobResult(Record, frozen=True):
    """Holds one of a run, an answer and a failure."""

    run: Run | None = None
    answer: Answer | None = None
    failure: Failure | None = None
    root: str = ""
    """The worker's checkout, which a run's output names."""
    nonce: str = ""
    """The one that the answer carries, which may be an earlier client's."""

    @property
    def is_final(self) -> bool:
        """Whether it stands when the same job is asked for again."""
        return bool(self.answer or (self.run and self.run.is_settled))


def queue_of(engine: EnginePolicy, kind: Kind) -> str:
    return f"{engine.queue}-{kind}"


async def connect(engine: EnginePolicy, quiet: bool) -> Client:
    """TLS and an API key come from Temporal's own variables, such as TEMPORAL_API_KEY."""
    try:
        settings = ClientConfig.load_client_connect_config(disable_file=True)
        settings["target_host"], settings["namespace"] = engine.address or "", engine.namespace
        return await Client.connect(**settings, connect_timeout=_CONNECTING, runtime=_silent() if quiet else None)
    except (RuntimeError, ValueError) as error:
        raise unreachable(engine, error) from None


async def count_workers(engine: EnginePolicy, kind: Kind) -> int:
    """Those that have asked for a job in the last few minutes."""
    client = await connect(engine, quiet=True)
    request = DescribeTaskQueueRequest(
        namespace=engine.namespace,
        task_queue=TaskQueue(name=queue_of(engine, kind)),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    try:
        return len((await client.workflow_service.describe_task_queue(request, timeout=_CONNECTING)).pollers)
    except RPCError as error:
        raise unreachable(engine, error) from None


def unreachable(engine: EnginePolicy, error: Exception) -> UsageError:
    # The SDK wraps the cause in several layers of Rust's debug output, with the cause itself quoted last.
    why = str(error).split('"')[-2:][0] or "it does not answer"
    cause = f"Temporal at {engine.address} cannot be used: {why.rstrip('.')}."
    return UsageError(cause, "Start the server, or correct `engine.address` and `engine.namespace`.")


@cache
def _silent() -> Runtime:
    return Runtime(telemetry=TelemetryConfig(logging=None))
