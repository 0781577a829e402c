"""Everything that the checks look at."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from demur.agency.citations import Cited
from demur.agency.reading import handoff_sections, read
from demur.errors import UsageError
from demur.formats.contract import read_contract
from demur.formats.exports.engagement import last_ruling
from demur.formats.markdown import Section
from demur.records import Tier
from demur.records.contract import Contract
from demur.records.events import History, Ruled
from demur.records.outcome import Outcome
from demur.records.pin import ChangedFile

ENTRIES = """criteria.md plan.md handoff.md acceptance-log.md scope-sync.md validation-log.md human-directive.md
    consilium-summary.md iteration validation-outputs executor-reports tasks screens traces"""


class NotYetDue(Exception):
    """The check can only hold after a later step. Its arguments are the reason, and that step."""


@dataclass(frozen=True)
class Engagement:
    folder: Path
    root: Path
    tier: Tier
    round: int
    files: tuple[ChangedFile, ...]
    """The work, without the paperwork."""
    tree: Collection[str]
    history: History
    frozen: Contract | None = None
    outcome: Outcome | None = None
    """Of the work as it is now. None during a review, before the first one, and after a later edit."""
    reviewing: bool = False

    def text(self, name: str) -> str:
        return read(self.folder, name)

    @cached_property
    def contract(self) -> Contract:
        try:
            return self.frozen or contract_in(self.folder)
        except UsageError:
            raise NotYetDue("criteria.md cannot be read", "Mend criteria.md first.") from None

    @cached_property
    def handoff(self) -> dict[str, Section]:
        return handoff_sections(self.text("handoff.md"))

    def section(self, number: str) -> str:
        return self.handoff[number].body if number in self.handoff else ""

    @property
    def ruled(self) -> Ruled | None:
        return last_ruling(self.history, self.outcome.pin.patch) if self.outcome else None

    def reviewed(self) -> Outcome:
        if not self.outcome:
            raise NotYetDue("the work as it stands has not been reviewed", "Run `demur review`.")
        return self.outcome

    def places(self, cited: Cited) -> list[Path]:
        """Where it is from the root or from the folder, or else every file whose path ends so."""
        exact = [path for start in (self.root, self.folder) if (path := start / cited.path).exists()]
        ending = (self.root / name for name in self.tree if name.endswith(f"/{cited.path}"))
        own = (path for path in self.folder.rglob("*") if path.name == cited.path)
        inside = (self.root.resolve(), self.folder.resolve())
        return [
            path
            for path in exact or [*ending, *own]
            if path.exists() and any(map(path.resolve().is_relative_to, inside))
        ]

    def phantoms(self, cited: Iterable[Cited]) -> Iterator[str]:
        gone = {f"/{file.old_path}" for file in self.files if file.change in ("deleted", "renamed")}
        for one in dict.fromkeys(cited):
            places, folder = self.places(one), one.path.endswith("/")
            if not places:
                known = (*gone, *(f"/{name}" for name in self.tree)) if folder else gone
                if not any(f"/{one.path}" in name if folder else name.endswith(f"/{one.path}") for name in known):
                    yield f"{one.path} does not exist"
            elif one.last is not None and not any(0 < one.last <= _length(path) for path in places):
                yield f"{one.path} has no line {one.last}"


def contract_in(folder: Path) -> Contract:
    return read_contract(read(folder, "criteria.md").encode(), "criteria.md")


def _length(path: Path) -> int:
    return len(path.read_bytes().splitlines()) if path.is_file() else 0
