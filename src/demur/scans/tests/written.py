"""Which of the tests in a run a change adds or edits."""

import posixpath
import re
from functools import cached_property
from itertools import takewhile

from demur.core.grouping import grouped
from demur.core.pin import ChangedFile
from demur.core.runs import TestCase
from demur.repo.pin import Change
from demur.scans.tests.inventory import inventory_of
from demur.scans.tests.units import Unit


class WrittenTests:
    """Says of a test whether the change wrote it. Moving or reformatting it is no edit."""

    def __init__(self, change: Change) -> None:
        self._change = change

    def __call__(self, case: TestCase) -> bool:
        return any(self._is_written_in(file, case) for file in self._files.get(case.path, ()))

    def _is_written_in(self, file: ChangedFile, case: TestCase) -> bool:
        parsed = inventory_of(self._change).new.get(file.path)
        if parsed and (units := parsed.named(case.name)):
            meant = [unit for unit in units if _is_in_groups_of(unit, case)]
            deepest = max((len(unit.groups) for unit in meant), default=0)
            own = [unit for unit in meant if len(unit.groups) == deepest] or units
            return any((unit.title, unit.tokens) not in self._old for unit in own)
        if file.path not in self._change.diffs or (case.path is None and file.kind != "test"):
            return False
        new, old = (_blocks(self._change.text(blob), case.name) for blob in (file.blob, file.old_blob))
        return bool(new - old)

    @cached_property
    def _old(self) -> set[tuple[str, tuple[str, ...]]]:
        return {
            (unit.title, unit.tokens)
            for file in inventory_of(self._change).old.values()
            for unit in file.units.values()
        }

    @cached_property
    def _files(self) -> dict[str | None, list[ChangedFile]]:
        """Under each way in which a runner places a test: by its file, by its package's folder, or not at all."""
        files = (file for file in self._change.files if file.blob)
        return grouped((key, file) for file in files for key in (file.path, posixpath.dirname(file.path) or ".", None))


def _is_in_groups_of(unit: Unit, case: TestCase) -> bool:
    return {group.name for group in unit.groups} <= set(re.split("::| > ", case.id))


def _blocks(text: str, name: str) -> set[str]:
    """For a test that is not parsed: each line with its name and those indented under it, without spacing."""
    lines, found = text.splitlines(), set()
    mention = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
    for at, line in enumerate(lines):
        if mention.search(line):
            inner = re.compile(rf"\s{{{len(line) - len(line.lstrip()) + 1}}}|\s*{{?\s*$")
            found.add("".join("".join([line, *takewhile(inner.match, lines[at + 1 :])]).split()))
    return found
