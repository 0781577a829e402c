"""The files under `.demur`, changed all or not at all.

One atomic write, that of the journal, is the commit. Readers see through it, and the next writer finishes it.
"""

import re
from pathlib import Path
from typing import Annotated

import msgspec

from demur.core.errors import UsageError
from demur.repo.files import read_file, write_atomically

# None deletes the file. A journal can arrive with a checkout, so it may name nothing but cards and reports.
Changes = dict[Annotated[str, msgspec.Meta(pattern=r"^(backlog|retro)/[^/]+\.(ya?ml|md)$")], bytes | None]


class Journal:
    def __init__(self, root: Path) -> None:
        self._root, self._path = root, root / "backlog/.transaction.json"
        try:
            self._pending = msgspec.json.decode(read_file(self._path), type=Changes) if self._path.exists() else {}
        except msgspec.DecodeError as error:
            remedy = "Delete it, and check the cards with `git diff`."
            raise UsageError(f"{self._path} is broken: {error}.", remedy) from None

    def names(self, folder: str, pattern: str) -> list[str]:
        names = {f"{folder}/{path.name}" for path in self._root.glob(f"{folder}/*")} | set(self._pending)
        deleted = {name for name, content in self._pending.items() if content is None}
        return sorted(filter(re.compile(f"{folder}/{pattern}").fullmatch, names - deleted))

    def read(self, name: str) -> bytes:
        return self._pending.get(name) or read_file(self._root / name)

    def commit(self, changes: Changes) -> None:
        if not (changes := self._pending | changes):
            return
        for folder in {"backlog", *(name.partition("/")[0] for name in changes)}:
            (self._root / folder).mkdir(parents=True, exist_ok=True)  # the project's folders are not private
        write_atomically(self._path, msgspec.json.encode(changes))
        for name, content in changes.items():
            if content is None:
                (self._root / name).unlink(missing_ok=True)
            else:
                write_atomically(self._root / name, content)
        for leftover in (*self._root.glob("backlog/.partial-*"), *self._root.glob("retro/.partial-*")):
            leftover.unlink()
        self._path.unlink()
