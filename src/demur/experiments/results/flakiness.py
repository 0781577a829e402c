"""What failed and then passed, and on which side of the change it is unsteady."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from demur.core.objection import Effect, Objection, objection
from demur.core.policy import Check
from demur.core.record import digest
from demur.core.runs import SuiteRun, TestCase
from demur.experiments.checks import causes
from demur.experiments.checks.suite import ended, is_sound, passes, run_check
from demur.experiments.results.sameness import Sides
from demur.experiments.results.steadiness import Trial
from demur.sandbox.bench import Bench

_UNSTEADY: dict[str, tuple[Effect, str]] = {
    "both": ("note", "it is unsteady on the base too"),
    "head": ("pending", "it was not seen to fail on the base"),
    "once": ("note", "it did not fail again"),
}


@dataclass
class Flakiness:
    """Not every failed run is cached, so what was seen of a tree is kept apart from the runs."""

    bench: Bench
    check: Check
    found: dict[str, Objection] = field(init=False)
    """By the name of the test function or the check."""

    def __post_init__(self) -> None:
        self.found = self.bench.cache.get(self._key("flaky"), dict[str, Objection]) or {}

    def note_failure(self, output: str) -> None:
        """The command failed, and is unsteady if it ever passes on the same tree."""
        self.bench.cache.put(self._key("failed"), output)

    def earlier_failure(self) -> str | None:
        return self.bench.cache.get(self._key("failed"), str)

    def judge_command(self, head: SuiteRun, output: str) -> None:
        name = self.check.name
        if name in self.found:
            return
        # Failing tests explain a bad exit, and are judged one by one.
        trial = Trial(self.bench, self.check, head, lambda run: {name: is_sound(run)} if ended(run) else {})
        again = trial.failing_again([name], (), first=3)
        self._add(name, None, "both" if trial.unsteady_on_base(again, ()) else "head" if again else "once", output)

    def recovered(self, tests: list[TestCase]) -> tuple[set[str], set[str]]:
        """The ids that pass when they are run again, and those among them that failed a second time first."""

        def passing(attempt: int, only: Iterable[TestCase] = ()) -> set[str]:
            return passes(run_check(self.bench, self.check, self.bench.change.head, only=tuple(only), attempt=attempt))

        alone = {test.id for test in tests} & passing(2, tests) if tests else set()
        # A test that fails only after others have run is broken by them, and is not flaky.
        second = alone & passing(2) if alone else set()
        third = (alone - second) & passing(3) if alone - second else set()
        return second | third, third

    def judge_tests(self, head: SuiteRun, sides: Sides, functions: dict[str, list[TestCase]], twice: set[str]) -> None:
        functions = {name: rows for name, rows in functions.items() if name not in self.found}
        trial = Trial(self.bench, self.check, head, _results)
        tests = [row for rows in functions.values() for row in rows]
        # A test's path may be the folder of its package.
        changed = {
            each for file in self.bench.change.files for each in (file.path, file.path.rpartition("/")[0] or ".")
        }
        suspect = twice | {test.id for test in tests if test.path in changed}
        others = [test for test in tests if test.id not in suspect]
        suspect |= trial.failing_again([test.id for test in others], others, first=3)
        former = sides.former(test for test in tests if test.id in suspect)
        on_base = self._retried_on_base([old for old in former.values() if old.retried])
        on_base |= trial.unsteady_on_base({old.id for old in former.values()} - on_base, former.values())
        blamed = suspect - {name for name, old in former.items() if old.id in on_base}
        for name, rows in functions.items():
            ids = {row.id for row in rows}
            where = "head" if ids & blamed else "both" if ids & suspect else "once"
            self._add(name, rows[0].path, where, causes.detail(rows))

    def _retried_on_base(self, tests: list[TestCase]) -> set[str]:
        base = run_check(self.bench, self.check, self.bench.change.base, only=tests).tests if tests else ()
        return {test.id for test in base or () if test.retried or test.status == "failed"}

    def _add(self, name: str, path: str | None, where: str, detail: str) -> None:
        effect, finding = _UNSTEADY[where]
        message = f"{' '.join(name.split())} failed, then passed when it was run again; {finding}"
        action = "Make it, and the code that it runs, independent of timing, chance and the order of tests."
        self.found[name] = objection(
            "test_flaky", message, action, path=path, subject=name, detail=detail, effect=effect
        )
        self.bench.cache.put(self._key("flaky"), self.found)

    def _key(self, kind: str) -> str:
        return digest(kind, self.check, self.bench.change.base, self.bench.change.head)


def _results(suite: SuiteRun) -> dict[str, bool]:
    ran = (test for test in suite.tests or () if test.status != "skipped")
    return {test.id: test.status == "passed" and not test.retried for test in ran}
