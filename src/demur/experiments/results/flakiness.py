"""Judge what failed and then passed, by trying it again on both sides of the change."""

from collections import defaultdict
from collections.abc import Iterable

from demur.core.objection import Effect, Objection, objection
from demur.core.pin import Tree
from demur.core.record import digest
from demur.core.runs import SuiteRun, TestCase
from demur.experiments.checks import causes
from demur.experiments.checks.suite import ended, is_sound, passes
from demur.experiments.compare import Tests
from demur.experiments.results.old_failures import FailureMatcher
from demur.repo.pin import Change

_FEWEST_TRIES, _MOST_TRIES = 3, 10
_SECONDS = 60  # for the tries of one side, once the fewest are made
_QUICK_SUITE = 3  # seconds; such a suite is tried whole, since a race may need the other tests
_UNSTEADY: dict[str, tuple[Effect, str]] = {
    "both": ("note", "it is unsteady on the base too"),
    "head": ("pending", "it was not seen to fail on the base"),
    "once": ("note", "it did not fail again"),
}


class Flakiness:
    """What was seen to be flaky is cached apart from the runs, since a failed run may be replaced by a later pass."""

    def __init__(self, change: Change, tests: Tests) -> None:
        self._change, self._tests, self._cache = change, tests, tests.runner.cache
        self.found = self._cache.get(self._key("flaky"), dict[str, Objection]) or {}
        """By the name of the test function or the check."""

    def note_failure(self, output: str) -> None:
        """The command failed, and is flaky if it ever passes on the same tree."""
        self._cache.put(self._key("failed"), output)

    def earlier_failure(self) -> str | None:
        return self._cache.get(self._key("failed"), str)

    def recovered(self, tests: list[TestCase]) -> tuple[set[str], set[str]]:
        """The ids that pass when they are run again, and those among them that failed a second time first."""

        def passing(among: set[str], attempt: Tests) -> set[str]:
            return among and among & passes(attempt.on(self._change.head))

        alone = passing({test.id for test in tests}, self._tests.only(tests).again())
        # A test that fails only after others have run is broken by them, and is not flaky.
        second = passing(alone, self._tests.again())
        third = passing(alone - second, self._tests.again(3))
        return second | third, third

    def judge_command(self, head: SuiteRun, output: str) -> None:
        if (name := head.check) not in self.found:
            again = self._failing_again({name}, self._tests)
            where = "both" if self._flaky_on_base(again, self._tests) else "head" if again else "once"
            self._add(name, None, where, output)

    def judge_tests(
        self, head: SuiteRun, matcher: FailureMatcher, functions: dict[str, list[TestCase]], failed_twice: set[str]
    ) -> None:
        def narrowed(tests: Iterable[TestCase]) -> Tests:
            return self._tests.only(tests if head.run.seconds > _QUICK_SUITE else ())

        functions = {name: rows for name, rows in functions.items() if name not in self.found}
        tests = [row for rows in functions.values() for row in rows]
        # A test's path may be the folder of its package.
        changed = {each for file in self._change.files for each in (file.path, file.path.rpartition("/")[0] or ".")}
        suspect = failed_twice | {test.id for test in tests if test.path in changed}
        others = [test for test in tests if test.id not in suspect]
        suspect |= self._failing_again({test.id for test in others}, narrowed(others))
        former = matcher.former(test for test in tests if test.id in suspect)
        on_base = self._retried_on_base([old for old in former.values() if old.retried])
        on_base |= self._flaky_on_base({old.id for old in former.values()} - on_base, narrowed(former.values()))
        blamed = suspect - {name for name, old in former.items() if old.id in on_base}
        for name, rows in functions.items():
            ids = {row.id for row in rows}
            where = "head" if ids & blamed else "both" if ids & suspect else "once"
            self._add(name, rows[0].path, where, causes.detail(rows))

    def _failing_again(self, ids: set[str], tests: Tests) -> set[str]:
        return _seen_to({False}, ids, tests.again(3), self._change.head, patience=1)

    def _flaky_on_base(self, ids: set[str], tests: Tests) -> set[str]:
        """The base gets twice the tries, since a miss would blame the change."""
        return _seen_to({True, False}, ids, tests, self._change.base, patience=2)

    def _retried_on_base(self, tests: list[TestCase]) -> set[str]:
        base = self._tests.only(tests).on(self._change.base).tests if tests else ()
        return {test.id for test in base or () if test.retried or test.status == "failed"}

    def _add(self, name: str, path: str | None, where: str, detail: str) -> None:
        effect, finding = _UNSTEADY[where]
        message = f"{' '.join(name.split())} failed, then passed when it was run again; {finding}"
        action = "Make it, and the code that it runs, independent of timing, chance and the order of tests."
        self.found[name] = objection(
            "test_flaky", message, action, path=path, subject=name, detail=detail, effect=effect
        )
        self._cache.put(self._key("flaky"), self.found)

    def _key(self, kind: str) -> str:
        return digest(kind, self._tests.check, self._change.base, self._change.head)


def _seen_to(wanted: set[bool], ids: set[str], tests: Tests, tree: Tree, patience: int) -> set[str]:
    """The ids that show each wanted result (True for a pass) as the tests are run again and again."""
    seen: dict[str, set[bool]] = defaultdict(set)
    waiting, seconds = ids, 0.0
    for tries in range(_MOST_TRIES * patience):
        if not waiting or (tries >= _FEWEST_TRIES * patience and seconds > _SECONDS * patience):
            break
        suite = tests.again(tests.attempt + tries).on(tree)
        seconds += suite.run.seconds
        for test in suite.tests or ():
            if test.status != "skipped":
                seen[test.id].add(test.status == "passed" and not test.retried)
        if ended(suite):  # failing tests explain a bad exit, so they do not count against the command
            seen[suite.check].add(is_sound(suite))
        # A test that has no result, as a new one on the base, is not waited for.
        waiting = {name for name in waiting if seen[name] and not wanted <= seen[name]}
    return {name for name in ids if wanted <= seen[name]}
