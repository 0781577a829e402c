"""How a phase can end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from demur.core.build import Build, Lane
from demur.core.objection import Objection
from demur.core.outcome import Escalation, Outcome, Status


@dataclass(frozen=True)
class Passed:
    lane: Lane
    note: str = ""
    keep: Callable[[Build], Build] = lambda build: build
    """What it adds to the build, which is saved in the same write as the step."""


@dataclass(frozen=True)
class Back:
    """The work goes back, with the reason."""

    lane: Lane
    cause: str
    """One line, and the same line when the same thing goes wrong again."""
    detail: str = ""
    to: str | None = None
    counts: bool = True


@dataclass
class Stop(Exception):
    """The build cannot go on by itself."""

    objections: Sequence[Objection] = ()
    escalation: Escalation | None = None
    asks: bool = False
    """It waits for a person's ruling. Otherwise `demur resume` simply tries again."""
    outcome: Outcome | None = None
    """The final review's, when that is where it stopped."""

    @property
    def status(self) -> Status:
        if self.outcome:
            return self.outcome.status
        return "pending" if self.asks else "incomplete"


def batching(objections: Sequence[Objection]) -> Callable[[Build], Build]:
    """A `keep` that holds decisions and notes over for the end of the build."""
    return lambda build: replace(build, batch=(*build.batch, *objections))
