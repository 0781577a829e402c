"""The cards of a working tree: read whole, changed in memory, and written all or not at all."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from demur.core.errors import UsageError
from demur.repo.files import locked
from demur.repo.git import Repository
from demur.repo.masking import masked
from demur.workflows.retro.cards import Card, HistoryEntry, Hypothesis, Proposal, Task, now
from demur.workflows.retro.journal import Changes, Journal, parse, to_yaml

C = TypeVar("C", bound=Card)

_CARD_NAME = r"[^.].*\.ya?ml"
_REPORT_NAME = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.\d{6}Z-report\.md"


class Backlog:
    def __init__(self, folder: Path, by: str) -> None:
        self.by, self.at = by, now()
        self.cards: dict[str, Card] = {}
        self.subjects: dict[str, Proposal] = {}
        self.renumbered: list[str] = []
        self._keys: dict[str, Card] = {}
        self._paths: dict[str, str] = {}
        self._changed: dict[str, Card] = {}
        self._journal = Journal(folder)
        found = self._read()
        self._last = {card.PREFIX: card.number for card in sorted(found, key=lambda card: card.number)}
        for card in sorted(found, key=lambda card: (card.created, card.key)):
            if card.id in self.cards:
                taken, card.id = card.id, self._next_id(card)
                self.note(card, f"renumbered from {taken}, which another branch took first")
                self.renumbered.append(f"Two branches took {taken}. The later card is now {card.id}.")
            self._index(card)

    def of(self, kind: type[C], state: str | None = None) -> list[C]:
        cards = (card for card in self.cards.values() if isinstance(card, kind) and state in (None, card.state))
        return sorted(cards, key=lambda card: (card.PREFIX, card.number))

    def find(self, name: str) -> Card | None:
        """By id, by its file's name, or a proposal by `category:target`."""
        if match := re.fullmatch(r"(?i)(hyp|prop|task)-(\d{1,9})(?:-(\w+))?", name.strip()):
            prefix, number, key = match.groups()
            return self._keys.get(key) if key else self.cards.get(f"{prefix.upper()}-{int(number):03}")
        return self.subjects.get(" ".join(name.split()).casefold())

    def get(self, name: str, kind: type[C]) -> C:
        card = self.find(name)
        if not isinstance(card, kind):
            cause = f"{card.id} is not a {kind.__name__.lower()}." if card else f"There is no card {name}."
            raise UsageError(cause, "`demur backlog list` shows every card. Nothing was changed.")
        return card

    def id_of(self, name: str) -> str:
        return card.id if (card := self.find(name)) else name

    def add(self, card: C) -> C:
        card.id, card.key = self._next_id(card), os.urandom(4).hex()
        self.note(card, "created")
        self._index(card)
        return card

    def note(self, card: Card, did: str) -> None:
        card.history.append(HistoryEntry(self.at, self.by, did))
        self._changed[card.key] = card

    def reports(self) -> list[str]:
        return self._journal.names("retro", _REPORT_NAME)

    def commit(self, reports: Changes | None = None) -> None:
        changes = dict(reports or {})
        for card in self._changed.values():
            try:
                content = to_yaml(masked(card.fields())).encode()
                parse(content, type(card))
            except ValueError as error:
                raise UsageError(f"That would not be a valid card: {error}.", "Nothing was changed.") from None
            if card.key in self._paths:  # it may have had another name
                changes[self._paths[card.key]] = None
            changes[f"backlog/{card.name}.yaml"] = content
        self._journal.commit(changes)

    def _next_id(self, card: Card) -> str:
        self._last[card.PREFIX] = self._last.get(card.PREFIX, 0) + 1
        return f"{card.PREFIX}-{self._last[card.PREFIX]:03}"

    def _index(self, card: Card) -> None:
        self.cards[card.id] = self._keys[card.key] = card
        if isinstance(card, Proposal):
            first = self.subjects.get(card.subject)
            if not first or first.state == "duplicate":
                self.subjects[card.subject] = card

    def _read(self) -> list[Card]:
        cards, broken = [], []
        for name in self._journal.names("backlog", _CARD_NAME):
            try:
                card = parse(self._journal.read(name), Hypothesis | Proposal | Task)
                if not (card.id.startswith(card.PREFIX) and card.key and card.history):
                    raise ValueError(f"it needs a {card.PREFIX} id, a key and a history")
                if self._paths.setdefault(card.key, name) != name:
                    raise ValueError(f"it has the key of {self._paths[card.key]}, so one of them is a copy")
                cards.append(card)
            except (ValueError, OSError) as error:
                broken.append(f".demur/{name} is broken: {error}.")
        if broken:
            raise UsageError("\n".join(broken), "Mend the file, or restore it with git. Nothing was changed.")
        return cards


@contextmanager
def open_backlog(repository: Repository, by: str = "") -> Iterator[Backlog]:
    """Nothing is written unless `commit` is called."""
    with locked(repository.git_dir / "demur-backlog.lock"):
        yield Backlog(repository.root / ".demur", by)


def read_backlog(repository: Repository, by: str = "") -> Backlog:
    """A copy to look at or to rehearse on, which keeps nobody waiting."""
    with open_backlog(repository, by) as backlog:
        return backlog
