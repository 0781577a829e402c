"""Ways to reach a model. Each is a module that has the functions of `Backend`, or an object `BACKEND` that has them."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, cast

from demur.core.calls import Answer, Failure, Request
from demur.core.policy import Reviewer
from demur.sandbox.command import Workspace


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

    def seen(self, path: Path) -> Path:
        """Where the called program finds a file of the snapshot or the scratch folder."""
        return self.workspace.seen(path) if self.workspace else path


class Backend(Protocol):
    def ask(self, call: Call) -> Answer | Failure:
        """Make one attempt. Retries belong to the caller, who records them."""

    def diagnose(self, reviewer: Reviewer) -> Failure | None:
        """Why this reviewer cannot answer, found without spending anything."""

    def is_metered(self, reviewer: Reviewer) -> bool:
        """Whether calls are paid for one by one, and so count towards the cost cap."""


def backend_of(reviewer: Reviewer) -> Backend:
    module = importlib.import_module(f"demur.panel.backends.{reviewer.backend}")
    return cast(Backend, getattr(module, "BACKEND", module))
