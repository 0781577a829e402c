"""Hold the tests that a tree's files declare against the results of a run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from demur.core.runs import TestCase
from demur.repo.pin import Change
from demur.scans.tests.inventory import inventory_of
from demur.scans.tests.tables import has_open_table
from demur.scans.tests.units import TestFile, Unit, read_tests
from demur.stacks import kind_of, stack_of
from demur.stacks.common.product import is_sample
from demur.stacks.common.syntax import syntax_of


def unit_of(case: TestCase, files: Mapping[str, TestFile]) -> Unit | None:
    """The function or block that declares it."""
    names = dict.fromkeys((case.name, case.name.rpartition("::")[2]))
    paths = files if case.path is None else files.keys() & {case.path}
    namesakes = (unit for path in paths for name in names for unit in files[path].named(name))
    parts, number = set(case.id.split("::")), case.id.rpartition(" #")[2]

    def fit(unit: Unit) -> tuple[int, bool]:
        return sum(group.name in parts for group in unit.groups), unit.title.endswith(f" #{number}")

    return max(namesakes, key=fit, default=None)


class Listing:
    """Some of the head's files, beside the results of the head's run."""

    def __init__(self, change: Change, paths: Sequence[str], results: Sequence[TestCase]) -> None:
        self._change, self._results = change, results
        stacks = {case.path and stack_of(case.path) for case in results}
        self._paths = [path for path in paths if None in stacks or stack_of(path) in stacks]

    def in_doubt(self) -> list[TestCase] | None:
        """The old tests and files that may have run more on the base than here. None if any may have.

        A test that stops running is skipped, or is declared and has no result, or came from a value outside its file.
        """
        old_paths = dict.fromkeys(self._change.repository.entries(self._change.base.hash), True)
        old_paths |= {file.path: bool(file.old_path) for file in self._change.files}
        placed, added = {case.path for case in self._results}, set(inventory_of(self._change).added)
        if any(path and not syntax_of(path).tests and kind_of(path) == "test" for path in placed):
            return None
        paths: set[str | None] = {unit.path for unit in self._absent if unit not in added}
        paths |= {path for path in self._files if old_paths.get(path) and self._has_open_table(path)}
        paths |= {case.path for case in self._generated if not case.path or kind_of(case.path) == "test"}
        if None in paths or not placed >= paths:  # a selection cannot tell which files the command itself reaches
            return None
        skipped = (case for case in self._results if case.status == "skipped" and self._units[case.id] not in added)
        files = (TestCase(path, path, "passed", path) for path in sorted(filter(None, paths)))
        return [case for case in (*files, *skipped) if not case.path or old_paths.get(case.path)]

    def new_and_never_run(self) -> Iterator[tuple[Unit, str]]:
        """With the reason. The runner reports nothing of these, not even a skip."""
        inventory = inventory_of(self._change)
        old = {unit.tokens for file in inventory.old.values() for unit in (*file.units.values(), *file.replaced)}
        for file in self._files.values():
            hidden = (unit for unit in file.replaced if unit.is_test and unit.tokens not in old)
            yield from ((unit, "a later one has the same name") for unit in hidden)
        for unit in (unit for unit in inventory.added if unit.path in self._files and unit.tokens not in old):
            is_called = len(re.findall(rf"\b{re.escape(unit.name)}\(", unit.file.text)) > 1
            if unit.looks_like_a_test and not is_called and not self._has_result(unit) and not self._fits(unit):
                yield unit, "the test command does not find it"

    @cached_property
    def _files(self) -> dict[str, TestFile]:
        change, files = self._change, {}
        for path in self._paths:
            language = syntax_of(path).tests
            if language and (kind_of(path) == "test" or language.inline) and not is_sample(path):
                text = change.repository.text(change.head, path) or ""
                if kind_of(path) == "test" or re.search(language.inline or "", text):
                    files[path] = inventory_of(change).new.get(path) or read_tests(path, text, language)
        return files

    @cached_property
    def _units(self) -> dict[str, Unit | None]:
        return {case.id: unit_of(case, self._files) for case in self._results}

    @cached_property
    def _reported(self) -> tuple[set[Unit | None], set[str]]:
        """The units with a result, and the names of results with no sure home, such as inherited tests."""
        homeless = {case.name for case in self._results if not (case.path and self._units[case.id])}
        return set(self._units.values()), homeless

    def _has_result(self, unit: Unit) -> bool:
        return unit in self._reported[0] or unit.name in self._reported[1]

    def _fits(self, unit: Unit) -> bool:
        """A result may fit several titles with placeholders, and is given to only one of them."""
        return any(case.path == unit.path and unit.file.may_report(unit, case.name) for case in self._results)

    @property
    def _absent(self) -> Iterator[Unit]:
        units = (unit for file in self._files.values() if not file.surroundings for unit in file.units.values())
        return (unit for unit in units if unit.is_test and not self._has_result(unit))

    @property
    def _generated(self) -> Iterator[TestCase]:
        declared = {unit.name for file in self._files.values() for unit in file.units.values()}
        unknown = (case for case in self._results if not self._units[case.id] and case.name not in declared)
        return (case for case in unknown if case.status != "skipped")

    def _has_open_table(self, path: str) -> bool:
        """Whether, on the base, it made tests from rows that it does not spell out."""
        text = self._change.repository.text(self._change.base, path) or self._files[path].text
        return has_open_table(read_tests(path, text, self._files[path].language))
