"""The folders of one command's runs. The snapshot of a run that has ended waits for the next to take its files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from demur.repo.scratch import remove
from demur.repo.snapshot import Snapshot


class RunFolders:
    """May be called from several threads."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._spare: list[tuple[str | None, Snapshot]] = []

    @contextmanager
    def new(self, group: str | None) -> Iterator[Snapshot]:
        """A snapshot that is yet to be written, in a folder of its own. Files pass only within a group."""
        kept_for, earlier = None, None
        with suppress(IndexError):
            kept_for, earlier = self._spare.pop() if group else (None, None)
        folder = Path(tempfile.mkdtemp(prefix="run-", dir=self._scratch)).resolve()
        snapshot = Snapshot(folder / "tree", earlier if kept_for == group else None)
        try:
            yield snapshot
        except BaseException:
            remove(folder)
            raise
        finally:
            if earlier:
                remove(earlier.folder.parent)
        if not snapshot.sealed:
            return remove(folder)
        for part in ("home", "tmp", "out"):
            remove(folder / part)
        self._spare.append((group, snapshot))
