"""An engagement: a folder of paperwork about a piece of work, with the work's files and records."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from demur.contracts.agency.citations import Cited, citations
from demur.contracts.agency.reading import handoff_sections, labelled, passages, read
from demur.contracts.formats.contract import read_contract
from demur.contracts.formats.markdown import Section, lines_of, sections
from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.core.events import History, Ruled, last_ruling
from demur.core.outcome import Outcome
from demur.core.pin import ChangedFile
from demur.core.record import Tier
from demur.repo.files import read_file

_ITERATION = re.compile(r"iteration\W*(\d{1,9})")
_MARKER = re.compile(r"\b(SUSTAINED|OVERRULED|SIDED WITH [\w-]+|SPLIT|REAL|FALSE_POSITIVE|ACKNOWLEDGED)\b")
_NOT_REVIEWED = ("the work as it stands has not been reviewed", "Run `demur review`.")
PAGES = (
    "plan.md",
    "handoff.md",
    "acceptance-log.md",
    "scope-sync.md",
    "validation-log.md",
    "human-directive.md",
    "consilium-summary.md",
)
ENTRIES = ("criteria.md", *PAGES, "iteration", "validation-outputs", "executor-reports", "tasks", "screens", "traces")


@dataclass(frozen=True)
class LogEntry:
    """What acceptance-log.md says of one round."""

    round: int
    """0 when it gives none. It is then taken to be of the present round."""
    verdict: str | None
    text: str

    def is_of(self, round: int) -> bool:
        return self.round in (0, round)

    def markers_of(self, id: str) -> set[str]:
        """The last marker in each item that starts with the id, or an empty one if the item has none."""
        items = (one.text.partition("\n")[0] for one in passages(self.text) if one.leads)
        own = (line for line in items if re.match(rf"\W*{re.escape(id)}\b", line, re.IGNORECASE))
        found = (_MARKER.findall(line) or _MARKER.findall(line.upper()) for line in own)
        return {markers[-1].upper() if markers else "" for markers in found}

    def evidence(self) -> Iterator[Cited]:
        """From the evidence column of the criteria trace, or where that is a list from its items."""
        header, column = list[str](), 0
        for passage in passages(self.text):
            column = 0 if passage.leads else column + 1
            if passage.kind == "th":
                header[column:] = [passage.text.lower()]
            elif passage.kind == "td" and "evidence" in header[column]:
                yield from citations(passage.text)
        for section in sections(self.text):
            if section.name.startswith("criteria"):
                yield from (cited for one in passages(section.body) if one.kind == "p" for cited in citations(one.text))


def last_entry(log: str) -> LogEntry | None:
    starts = [(one.line, int(found[1])) for one in sections(log) if (found := _ITERATION.match(one.name))]
    line, round = starts[-1] if starts else (1, 0)
    # The first entry may give its verdict above its heading.
    text = "".join(lines_of(log)[line - 1 :]) if len(starts) > 1 else log
    if verdicts := labelled(text, "verdict"):
        return LogEntry(round, verdicts[-1].upper(), text)
    return LogEntry(round, None, text) if starts else None


class NotYetDue(Exception):
    """The check can only hold after a later step."""

    def __init__(self, reason: str, step: str) -> None:
        self.reason, self.step = reason, step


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

    @cached_property
    def logged(self) -> LogEntry | None:
        return last_entry(self.text("acceptance-log.md"))

    @property
    def ruled(self) -> Ruled | None:
        return last_ruling(self.history, self.outcome.pin.patch) if self.outcome else None

    def wait_for_the_review(self) -> None:
        """Raises NotYetDue during a review, when the files still describe the round before."""
        if self.reviewing:
            raise NotYetDue(*_NOT_REVIEWED)

    def reviewed(self) -> Outcome:
        if not self.outcome:
            raise NotYetDue(*_NOT_REVIEWED)
        return self.outcome

    def criteria_cited(self, text: str) -> set[str]:
        """The ids of the contract's criteria that it names, as `crit-2`, `criterion 2` or their own id."""
        numbers = re.findall(r"\bcrit(?:erion|eria)?[- #]*(\d+)\b", text, re.IGNORECASE)
        return {
            criterion.id
            for number, criterion in enumerate(self.contract.criteria, 1)
            if str(number) in numbers or re.search(rf"\b{re.escape(criterion.id)}\b", text, re.IGNORECASE)
        }

    def places(self, cited: Cited) -> list[Path]:
        """Where it is from the root or from the folder, or else every file whose path ends so."""
        found = [path for start in (self.root, self.folder) if (path := start / cited.path).exists()]
        if not found:
            found += [self.root / name for name in self.tree if name.endswith(f"/{cited.path}")]
            found += [path for path in self.folder.rglob("*") if path.name == cited.path]
        return [path for path in found if path.exists() and self._is_inside(path)]

    def broken_citations(self, cited: Iterable[Cited]) -> Iterator[str]:
        for one in dict.fromkeys(cited):
            places = self.places(one)
            if not places and not self._is_known_to_git(one.path):
                yield f"{one.path} does not exist"
            elif places and one.last is not None and not any(0 < one.last <= _length(path) for path in places):
                yield f"{one.path} has no line {one.last}"

    def _is_inside(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(start.resolve()) for start in (self.root, self.folder))

    def _is_known_to_git(self, cited: str) -> bool:
        """As a file that the change removed, or as a folder at any depth."""
        gone = [file.old_path for file in self.files if file.change in ("deleted", "renamed")]
        if cited.endswith("/"):
            return any(f"/{cited}" in f"/{name}" for name in (*gone, *self.tree))
        return any(f"/{name}".endswith(f"/{cited}") for name in gone)


def contract_in(folder: Path) -> Contract:
    return read_contract(read(folder, "criteria.md").encode(), "criteria.md")


def _length(path: Path) -> int:
    return len(read_file(path).splitlines()) if path.is_file() else 0
