"""A case: a hash-chained log of events, and the records that they name."""

import hashlib
import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from demur.core.errors import UsageError
from demur.core.events import Built, Event, Opened, Reviewed
from demur.core.outcome import Facts, Outcome
from demur.core.record import Record, digest
from demur.core.rules.verdict import settle
from demur.repo.files import write_atomically
from demur.repo.masking import masked

T = TypeVar("T")

FORMAT = 1


class DamagedRecords(UsageError):
    def __init__(self, folder: Path, what: str) -> None:
        remedy = f"Restore {folder} from a copy, or move it away and run `demur review` to start the case again."
        super().__init__(f"The records of this case were edited or cut off: {what}.", remedy)


class _Line(Record, frozen=True):
    schema: int
    at: str
    event: msgspec.Raw
    """Kept as written, so that the hash still holds when a later release knows more fields."""
    hash: str


class _Head(Record, frozen=True):
    """Where the log ends. Without it, a log that lost its last lines would look whole."""

    schema: int
    lines: int
    hash: str


def may_mention(folder: Path, text: str) -> bool:
    """Whether a case's log holds the text, without parsing it. A log that was cut off may have."""
    try:
        head = msgspec.json.decode((folder / "head.json").read_bytes(), type=_Head)
        log = (folder / "log.jsonl").read_bytes()
    except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return True
    return text.encode() in log or head.hash.encode() not in log


class Case:
    def __init__(self, name: str, folder: Path) -> None:
        self.folder = folder
        self._lines = self._read_log()
        self.history: list[Event] = [msgspec.json.decode(line.event, type=Event) for line in self._lines]
        self.name = name or (self.opened.case if self.opened else "")

    @property
    def opened(self) -> Opened | None:
        """Under its newest name."""
        return next((event for event in reversed(self.history) if isinstance(event, Opened)), None)

    @property
    def born(self) -> str | None:
        return self.opened.born if self.opened else None

    def append(self, event: Event) -> None:
        event = masked(event)
        at, body = datetime.now(UTC).isoformat(timespec="seconds"), msgspec.json.encode(event)
        previous = self._lines[-1].hash if self._lines else ""
        if self._lines and not (self.folder / "head.json").exists():  # a crash came before the first
            self._write_head()
        self._lines.append(_Line(FORMAT, at, msgspec.Raw(body), digest(previous, at, body)))
        write_atomically(self.folder / "log.jsonl", msgspec.json.Encoder().encode_lines(self._lines))
        self._write_head()
        self.history.append(event)

    @property
    def id(self) -> str:
        """Tells this case from a later one of the same name."""
        return self._lines[0].hash[:16]

    @property
    def state(self) -> Path:
        """The state folder that holds it."""
        return self.folder.parents[1]

    @property
    def has_build(self) -> bool:
        return any(isinstance(event, Built) for event in self.history)

    def inherit(self, other: "Case") -> None:
        """Copy another case's records and events, to continue its history."""
        shutil.copytree(other.folder / "records", self.folder / "records", dirs_exist_ok=True)
        for event in other.history[len(self.history) :]:
            if not isinstance(event, Opened):
                self.append(event)

    def keep(self, record: Record) -> str:
        """Store a record, and give the hash by which an event names it."""
        body = msgspec.json.encode(masked(record))
        name = hashlib.sha256(body).hexdigest()
        write_atomically(self.folder / "records" / f"{name}.json", body)
        return name

    def record(self, name: str, kind: type[T]) -> T:
        path = self.folder / "records" / f"{name}.json"
        body = path.read_bytes() if path.exists() else b""
        if hashlib.sha256(body).hexdigest() != name:
            raise DamagedRecords(self.folder, f"records/{name[:12]}… is missing or does not match its hash")
        record = msgspec.json.decode(body, type=kind)
        return masked(record) if kind is Facts else record  # an earlier release stored more than this one shows

    def latest(self, *modes: str) -> Facts | None:
        events = (event for event in reversed(self.history) if isinstance(event, Reviewed) and event.mode in modes)
        return next((self.record(event.facts, Facts) for event in events), None)

    def outcome(self, facts: Facts) -> Outcome:
        """What these facts come to, after all the rulings in this case."""
        return settle(facts, self.history)

    def _write_head(self) -> None:
        head = _Head(FORMAT, len(self._lines), self._lines[-1].hash)
        write_atomically(self.folder / "head.json", msgspec.json.encode(head))

    def _read_log(self) -> list[_Line]:
        log, head_file = self.folder / "log.jsonl", self.folder / "head.json"
        try:
            # The head first: a writer replaces it last, so the log is never behind it.
            head = msgspec.json.decode(head_file.read_bytes(), type=_Head) if head_file.exists() else None
            lines = msgspec.json.Decoder(_Line).decode_lines(log.read_bytes()) if log.exists() else []
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise DamagedRecords(self.folder, "its log cannot be read") from None
        if any(line.schema > FORMAT for line in lines):
            raise UsageError(f"{self.folder} was written by a newer demur.", "Upgrade demur.")
        hashes = [""]
        for line in lines:
            hashes.append(digest(hashes[-1], line.at, bytes(line.event)))
            if hashes[-1] != line.hash:
                raise DamagedRecords(self.folder, f"line {len(hashes) - 1} of its log does not match its hash")
        # Crashes, and writers at work during this read, leave the log ahead of its head. Only one line can precede any.
        is_whole = head.hash in hashes[head.lines :][:1] if head else len(lines) <= 1 or head_file.exists()
        if not is_whole:
            raise DamagedRecords(self.folder, "its log does not end where it did")
        return lines
