"""The cards of a working tree: read whole, changed in memory, and written all or not at all."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import yaml

from demur.change.git import Repository
from demur.errors import UsageError
from demur.retro.cards import Card, Entry, Hypothesis, Proposal, Task, now
from demur.store.files import locked, write_atomically

C = TypeVar("C", bound=Card)

_JOURNAL = "backlog/.transaction.json"
_Journal = dict[Annotated[str, msgspec.Meta(pattern=r"^(backlog|retro)/[^/]+\.(ya?ml|md)$")], bytes | None]
_CONFLICT = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)
_LARGEST = 4_000_000


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """A key given twice is what a careless merge leaves, and YAML would silently keep the second."""
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise ValueError(f"`{Counter(key.value for key, _ in node.value).most_common(1)[0][0]}` is given twice")
        return mapping


def parse(content: bytes, kind: Any) -> Any:
    """Raises ValueError, with the reason in one line."""
    if len(content) > _LARGEST:
        raise ValueError(f"it is larger than {_LARGEST:,} bytes")
    if _CONFLICT.search(content):
        raise ValueError("it has an unresolved merge conflict")
    try:
        return msgspec.convert(yaml.load(content, _Loader), kind)
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
        raise ValueError(" ".join(str(error).replace('in "<byte string>", ', "at ").split())) from None


def to_yaml(value: object) -> str:
    return yaml.dump(msgspec.to_builtins(value), Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)


class Backlog:
    def __init__(self, folder: Path, by: str) -> None:
        self.folder, self.by, self.at = folder, by, now()
        self.cards: dict[str, Card] = {}
        self.subjects: dict[str, Proposal] = {}
        self.renumbered: list[str] = []
        self._keys: dict[str, Card] = {}
        self._paths: dict[str, str] = {}
        self._changed: dict[str, Card] = {}
        self._pending = self._unfinished()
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
            return self._keys.get(match[3]) if match[3] else self.cards.get(f"{match[1].upper()}-{int(match[2]):03}")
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
        card.history.append(Entry(self.at, self.by, did))
        self._changed[card.key] = card

    def reports(self) -> list[str]:
        return self._names("retro", r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.\d{6}Z-report\.md")

    def commit(self, reports: dict[str, bytes] | None = None) -> None:
        """One atomic write, the journal, is the commit. Readers see through it, and the next writer finishes it."""
        files = self._pending | (reports or {})
        for card in self._changed.values():
            try:
                content = to_yaml(card.fields()).encode()
                parse(content, type(card))
            except ValueError as error:
                raise UsageError(f"That would not be a valid card: {error}.", "Nothing was changed.") from None
            files |= {self._paths[card.key]: None} if card.key in self._paths else {}
            files[f"backlog/{card.name}.yaml"] = content
        if not files:
            return
        write_atomically(self.folder / _JOURNAL, msgspec.json.encode(files))
        for name, written in files.items():
            if written is None:
                (self.folder / name).unlink(missing_ok=True)
            else:
                write_atomically(self.folder / name, written)
        for leftover in (*self.folder.glob("backlog/.partial-*"), *self.folder.glob("retro/.partial-*")):
            leftover.unlink()
        (self.folder / _JOURNAL).unlink()

    def _next_id(self, card: Card) -> str:
        self._last[card.PREFIX] = self._last.get(card.PREFIX, 0) + 1
        return f"{card.PREFIX}-{self._last[card.PREFIX]:03}"

    def _index(self, card: Card) -> None:
        self.cards[card.id] = self._keys[card.key] = card
        if isinstance(card, Proposal) and self.subjects.setdefault(card.subject, card).state == "duplicate":
            self.subjects[card.subject] = card

    def _unfinished(self) -> dict[str, bytes | None]:
        path = self.folder / _JOURNAL
        try:
            return msgspec.json.decode(path.read_bytes(), type=_Journal) if path.exists() else {}
        except msgspec.DecodeError as error:
            raise UsageError(f"{path} is broken: {error}.", "Delete it, and check the cards with `git diff`.") from None

    def _names(self, folder: str, pattern: str) -> list[str]:
        names = {f"{folder}/{path.name}" for path in self.folder.glob(f"{folder}/*")} | set(self._pending)
        wanted = re.compile(f"{folder}/{pattern}")
        return sorted(name for name in names if wanted.fullmatch(name) and self._pending.get(name, b"") is not None)

    def _read(self) -> list[Card]:
        cards, broken = [], []
        for name in self._names("backlog", r"[^.].*\.ya?ml"):
            try:
                card = parse(self._pending.get(name) or (self.folder / name).read_bytes(), Hypothesis | Proposal | Task)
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
