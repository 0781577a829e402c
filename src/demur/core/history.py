"""What `check --history` found. The fields are those of `--json`."""

from demur.core.objection import Objection
from demur.core.outcome import Status
from demur.core.record import Record


class PastCommit(Record, frozen=True):
    commit: str
    subject: str
    status: Status
    objections: tuple[Objection, ...]

    @property
    def is_stopped(self) -> bool:
        return self.status in ("failed", "pending")


class HistoryCheck(Record, frozen=True, kw_only=True):
    schema: int = 1
    commits: tuple[PastCommit, ...]
    stopped: int
    incomplete: int
    skipped: int
    """Commits with no parent to compare with: the first one, or the edge of a shallow clone."""
