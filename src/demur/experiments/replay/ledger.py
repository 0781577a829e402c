"""The ledger: find the tests that ran on the base and do not run on the head, whichever file did it.

The base runs only when a test may have stopped. That is told from an earlier check's run on the base's tree,
or else from the tests that the head declares.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from demur.core.grouping import grouped
from demur.core.objection import Objection, objection
from demur.core.rules.paths import is_within
from demur.core.runs import SuiteRun, TestCase
from demur.experiments.checks import covered
from demur.experiments.checks.causes import cut_short, first_and_more, headline
from demur.experiments.checks.suite import ended, failures
from demur.experiments.compare import Suite, Tests, require_ended
from demur.experiments.earlier import recall
from demur.repo.pin import Change, tree_of

if TYPE_CHECKING:
    from demur.scans.tests.comparison import Comparison

_MOST_LISTED = 50


def check_ledger(
    change: Change, suites: Sequence[Suite], replayed: set[str], comparison: "Comparison | None", has_failed: bool
) -> Iterator[Objection]:
    """`replayed` has the ids that the replay has judged. There is a `comparison` if the change touches tests."""
    suites = [suite for suite in suites if ended(suite.head) and suite.head.tests]
    now = [test for suite in suites for test in suite.head.tests or ()]  # a test may move to another suite

    def stopped(base: Iterable[TestCase]) -> list[TestCase]:
        return _stopped(change, _ran(base), now, replayed, comparison)

    for tests, head in suites:
        if cut_short(head.run, head.tests or ()) or (has_failed and failures(head)):
            continue  # that is objected to already, and explains the tests that the run lacks
        whole = recall(tests, tree_of(change.repository, change.pin.base))
        known = whole.tests or () if whole else _find_out(change, tests, head, now)
        # An old ledger may come from other surroundings, and a selection may undo the command's own.
        if stopped(known) and (lost := stopped(_on_base(change, tests))):
            by_file = grouped((test.path, test) for test in lost)
            yield from (_objection(head, path, rows) for path, rows in by_file.items())
    if comparison and suites:
        yield from _never_run(change, suites, now, comparison)


def _ran(tests: Iterable[TestCase]) -> list[TestCase]:
    return [test for test in tests if test.status not in ("skipped", "unloadable")]


def _find_out(change: Change, tests: Tests, head: SuiteRun, now: list[TestCase]) -> list[TestCase]:
    """The base's results for the tests that may have stopped. `now` has the results of every suite."""
    is_new = not _in_reach(tests, change.repository.entries(change.base.hash))
    if is_new or all(file.kind == "test" for file in change.files):  # then the replay's tree is the base
        return []
    from demur.scans.tests.listing import Listing

    paths = _in_reach(tests, change.repository.entries(change.pin.tree))
    own = head.tests or ()
    elsewhere = set(paths) - {test.path for test in own}  # a file that another suite runs has not stopped
    doubtful = Listing(change, paths, [*own, *(test for test in now if test.path in elsewhere)]).in_doubt()
    return [] if doubtful == [] else _on_base(change, tests.only(doubtful or ()))


def _in_reach(tests: Tests, paths: Iterable[str]) -> list[str]:
    folder = tests.check.cwd.removeprefix("./").rstrip("/") or "."
    return sorted(covered(tests.check, (path for path in paths if is_within(path, folder))))


def _on_base(change: Change, tests: Tests) -> list[TestCase]:
    return list(require_ended(tests.on(change.base), f"{tests.check.name} on the base").tests or ())


def _stopped(
    change: Change, base: list[TestCase], now: list[TestCase], replayed: set[str], comparison: "Comparison | None"
) -> list[TestCase]:
    running, known = _ran(now), {test.id for test in base}
    accounted = {test.id for test in running} | replayed
    skipped = {test.id for test in now} - accounted
    gone = [test for test in base if test.id not in accounted]
    if gone and comparison:
        gone = _without_successors(gone, base, running, comparison)
    edited = {file.old_path for file in change.files if file.old_path}
    parsed = comparison.inventory.old if comparison else {}
    gone = [test for test in gone if test.id in skipped or test.path not in edited or test.path in parsed]

    # An id may hold a random value, or the name of a class or a module. Then a new id stands in for the old one.
    new, absent = [test for test in running if test.id not in known], [test for test in gone if test.id not in skipped]
    namesakes, neighbours = Counter((test.path, test.name) for test in new), Counter(test.path for test in new)
    lost = [test for test in gone if test.id in skipped]
    for test in sorted(absent, key=lambda test: not namesakes[test.path, test.name]):
        neighbours[test.path] -= 1
        lost += [test] if neighbours[test.path] < 0 else []
    return lost


def _without_successors(
    gone: list[TestCase], base: list[TestCase], running: list[TestCase], comparison: "Comparison"
) -> list[TestCase]:
    """Less the tests that run under a new name or path, and those whose removal or skip is judged by their text."""
    from demur.scans.tests.listing import unit_of

    inventory = comparison.inventory
    before = Counter(unit_of(test, inventory.old) for test in base)
    after = Counter(unit_of(test, inventory.new) for test in running)

    def is_explained(test: TestCase) -> bool:
        if not (old := unit_of(test, inventory.old)):
            return test.path in inventory.old
        if pair := comparison.pairs.get(old):
            return not pair.new or bool(pair.switched_off) or after[pair.new] > 0
        return not (kept := inventory.kept(old)) or after[kept] >= before[old]

    return [test for test in gone if not is_explained(test)]


def _objection(head: SuiteRun, path: str | None, lost: list[TestCase]) -> Objection:
    now = {test.id: f"{test.status} ({headline(test.message)})" for test in head.tests or ()}
    rows = (f"{test.id}\n  on the base: {test.status}\n  now: {now.get(test.id, 'absent')}" for test in lost)
    names = sorted(test.id.removeprefix(f"{path}::") for test in lost)
    return objection(
        "test_changed",
        f"{first_and_more(names)} ran on the base, and no longer {'run' if names[1:] else 'runs'}",
        "If that is meant, a person confirms it with `demur decide`; if not, undo what keeps it from running.",
        path=path,
        subject=f"stopped {names}",
        detail="\n".join(islice(rows, _MOST_LISTED)),
    )


def _never_run(
    change: Change, suites: Sequence[Suite], now: list[TestCase], comparison: "Comparison"
) -> Iterator[Objection]:
    from demur.scans.tests.listing import Listing

    paths = sorted({path for suite in suites for path in _in_reach(suite.tests, comparison.inventory.new)})
    found = grouped(((unit.path, why), unit) for unit, why in Listing(change, paths, now).new_and_never_run())
    for (path, why), units in found.items():
        message = f"the new test {first_and_more([unit.title for unit in units])} never runs: {why}"
        action = "Name and place it so that the runner finds it."
        yield objection("test_proves_nothing", message, action, path=path, line=units[0].line)
