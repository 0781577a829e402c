"""Ways to reach a model. Each is a module that has the functions of `Backend`, or an object `BACKEND` that has them."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

from msgspec.structs import replace

from demur.core.calls import Answer, Failure, Request
from demur.core.policy import Reviewer, SandboxPolicy
from demur.sandbox.command import Workspace

if TYPE_CHECKING:
    from demur.panel.run_tool import RunTool


class ToolError(Exception):
    """A tool could not do what was asked. The message is for the model."""


class Tool(NamedTuple):
    """A function that demur offers to a model."""

    name: str
    description: str
    schema: dict[str, Any]
    use: Callable[[bytes], str]
    """Takes its arguments as JSON. Raises ToolError."""


@dataclass(frozen=True)
class Call:
    """One attempt to get an answer from a reviewer or a writer."""

    reviewer: Reviewer
    request: Request
    prompt: str
    snapshot: Path
    """This call's own copy of the tree."""
    scratch: Path
    """An empty folder beside it."""
    timeout: float
    key: str = ""
    """The same whenever this question is asked again, though the nonce differs. A repair adds the word "repair"."""
    state: Path = Path()
    """Where demur keeps its records."""
    say: Callable[[str], None] = lambda line: None
    workspace: Workspace | None = None
    """Given to a writer, which then runs in it and may edit the snapshot. `scratch` is its home folder."""
    write_base: Callable[[Path], None] = lambda folder: None
    """Fills a folder with the project as it was before the change."""
    readable: tuple[Path, ...] = ()
    """Folders of installed packages, which the reviewer may read at these paths as well as its snapshot."""
    tool: "RunTool | None" = None
    confinement: SandboxPolicy = SandboxPolicy()  # noqa: RUF009 (frozen)
    checkout: Path | None = None
    """The user's, which an agent CLI may not see."""
    max_cost: float | None = None
    """Dollars that the call may not pass."""
    must_stop: Callable[[], bool] = lambda: False
    """Asked again and again while an agent CLI runs."""

    @property
    def functions(self) -> list[Tool]:
        return [self.tool.function] if self.tool else []

    def full_prompt(self, program: Path | None = None) -> str:
        """With what there is to say of the run tool. `program` is that tool, for a backend that has no functions."""
        return self.prompt + (self.tool.instructions(program) if self.tool else "")

    def seen(self, path: Path) -> Path:
        """Where the called program finds a file of the snapshot or of a writer's scratch folder."""
        return self.workspace.seen(path) if self.workspace else path


class Backend(Protocol):
    def ask(self, call: Call) -> Answer | Failure:
        """Make one attempt. Retries belong to the caller, who records them."""

    def diagnose(self, reviewer: Reviewer) -> Failure | None:
        """Why this reviewer cannot answer, found without spending anything."""

    def is_metered(self, reviewer: Reviewer) -> bool:
        """Whether calls are paid for one by one, and so count towards the cost cap."""


def make(call: Call) -> Answer | Failure:
    """The backend's reply, with the reviewer's uses of the run tool."""
    reply = backend_of(call.reviewer).ask(call)
    return replace(reply, uses=reply.uses or call.tool.uses) if call.tool else reply


def backend_of(reviewer: Reviewer) -> Backend:
    module = importlib.import_module(f"demur.panel.backends.{reviewer.backend}")
    return cast(Backend, getattr(module, "BACKEND", module))
