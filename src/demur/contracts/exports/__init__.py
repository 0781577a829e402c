"""Other systems' files, written as views of a case's records."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

import msgspec

from demur.contracts.formats.markdown import entry
from demur.core.errors import UsageError
from demur.core.record import Record
from demur.repo.files import decode, edit_in_place, read_file, write_atomically


class Export(Record, frozen=True, kw_only=True):
    """What an export did. The fields are those of `--json`."""

    schema: int = 1
    written: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    """Files that a person wrote, and that were not replaced."""
    summary: str = ""


def json_object(content: bytes) -> dict[str, object]:
    """Empty unless the content is an object."""
    try:
        return msgspec.json.decode(decode(content), type=dict[str, object])
    except (msgspec.DecodeError, RecursionError):
        return {}


class Target:
    """The folder that an export writes to. A file that already has the right content is not touched."""

    def __init__(self, folder: Path, now: datetime) -> None:
        self.folder, self.now = folder, now
        self.written: list[str] = []
        self.removed: list[str] = []
        self.kept: list[str] = []

    def path(self, name: str) -> Path:
        path = entry(self.folder, name)
        if not path.resolve().is_relative_to(self.folder.resolve()):
            raise UsageError(f"{path} leads out of the folder.", "Replace the link, or name another folder with --to.")
        return path

    def read(self, name: str) -> bytes:
        return read_file(self.path(name)) if self.path(name).exists() else b""

    def write(self, name: str, content: bytes) -> None:
        if content == self.read(name):
            return
        if (path := self.path(name)).exists():
            edit_in_place(path, content)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)  # the project's folders are not private
            write_atomically(path, content)
            path.chmod(0o644)
        self.written.append(name)

    def write_json(self, name: str, value: object) -> None:
        self.write(name, msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n")

    def replace_json(self, name: str, value: Mapping[str, object]) -> None:
        """Other systems write files of the same names. An earlier export is known by its fields."""
        if self.read(name).strip() and json_object(self.read(name)).keys() != value.keys():
            cause = f"{self.path(name)} exists, and demur did not write it."
            raise UsageError(cause, "Remove it, or name another folder with --to.")
        self.write_json(name, value)

    def append(self, name: str, text: str) -> None:
        before = self.read(name)
        self.write(name, before + b"\n" + text.encode() if before else text.encode())

    def remove(self, name: str) -> None:
        if self.path(name).exists():
            self.path(name).unlink()
            self.removed.append(name)

    def report(self, summary: str) -> Export:
        return Export(written=tuple(self.written), removed=tuple(self.removed), kept=tuple(self.kept), summary=summary)
