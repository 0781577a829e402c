"""The tests and helpers in the files that a change touches, before it and after it."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, islice

from demur.core.grouping import grouped
from demur.core.pin import ChangedFile
from demur.core.rules.paths import words_of
from demur.repo.pin import Change
from demur.scans.syntax import is_broken
from demur.scans.tests.units import TestFile, Unit, read_tests
from demur.stacks import kind_of
from demur.stacks.common.syntax import syntax_of

_MOST_COMPARED = 200


@dataclass(frozen=True)
class Inventory:
    old: dict[str, TestFile]
    new: dict[str, TestFile]
    moved: dict[str, str]
    """Each old path, with its new one."""
    unparsed: list[str]

    def kept(self, old: Unit) -> Unit | None:
        """The unit of the same name in the same file, wherever that file went."""
        file = self.new.get(self.moved[old.path])
        return file.units.get(old.title) if file else None

    @cached_property
    def added(self) -> list[Unit]:
        known = {self.kept(unit) for file in self.old.values() for unit in file.units.values()}
        return [unit for file in self.new.values() for unit in file.units.values() if unit not in known]

    def added_near(self, old: Unit) -> list[Unit]:
        """The added tests that may carry on from an old one. Of many, those that share its rarest words."""
        if len(self._added_tests) <= _MOST_COMPARED:
            return list(self._added_tests)
        holders = sorted((self._added_with.get(word, []) for word in sorted(_clues(old))), key=len)
        return sorted(set(islice(chain.from_iterable(holders), _MOST_COMPARED)), key=self._added_tests.__getitem__)

    @cached_property
    def _added_tests(self) -> dict[Unit, int]:
        return {unit: at for at, unit in enumerate(self.added) if unit.is_test}

    @cached_property
    def _added_with(self) -> dict[str, list[Unit]]:
        return grouped((word, unit) for unit in self._added_tests for word in _clues(unit))

    @cached_property
    def added_by_words(self) -> dict[frozenset[str], Unit]:
        return {unit.words: unit for unit in reversed(self.added) if unit.is_test}


def _clues(unit: Unit) -> set[str]:
    return {unit.name, unit.title, *words_of(unit.title), *unit.words}


@lru_cache(maxsize=1)
def inventory_of(change: Change) -> Inventory:
    found = Inventory({}, {}, {}, [])
    for file in change.files:
        if file.path not in change.diffs or not holds_tests(change, file):
            continue
        if old := _read(change, file.old_path, file.old_blob):
            found.old[old.path], found.moved[old.path] = old, file.path
        if new := _read(change, file.path, file.blob):
            found.new[new.path] = new
        if new and is_broken(new.root):
            found.unparsed.append(file.path)
    return found


def new_tests(change: Change) -> list[Unit]:
    return [unit for unit in inventory_of(change).added if unit.is_test]


def holds_tests(change: Change, file: ChangedFile) -> bool:
    if "test" in (file.kind, kind_of(file.old_path or file.path)):
        return True
    language = syntax_of(file.path).tests
    blobs = (file.old_blob, file.blob)
    return bool(language and language.inline and any(re.search(language.inline, change.text(blob)) for blob in blobs))


def _read(change: Change, path: str | None, blob: str | None) -> TestFile | None:
    language = syntax_of(path).tests if path and blob else None
    return read_tests(path, change.text(blob), language) if path and language else None
