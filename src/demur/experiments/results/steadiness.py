"""Try again what failed and then passed, to learn on which side of the change it is unsteady."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from demur.core.pin import Tree
from demur.core.policy import Check
from demur.core.runs import SuiteRun, TestCase
from demur.experiments.checks.suite import run_check
from demur.sandbox.bench import Bench

_FEWEST_TRIES, _MOST_TRIES = 3, 10
_SECONDS = 60  # for the tries of one side, once the fewest are made
_QUICK_SUITE = 3  # seconds; such a suite is tried whole, since a race may need the other tests


@dataclass(frozen=True)
class Trial:
    bench: Bench
    check: Check
    head: SuiteRun
    results: Callable[[SuiteRun], Mapping[str, bool]]
    """For each name that a run has a result for, whether it passed."""

    def failing_again(self, names: Collection[str], tests: Collection[TestCase], first: int) -> set[str]:
        """Those that fail once more on the head, from the attempt `first` on."""
        return self._showing({False}, self.bench.change.head, names, tests, first, patience=1)

    def unsteady_on_base(self, names: Collection[str], tests: Collection[TestCase]) -> set[str]:
        """Those that both pass and fail there. It gets twice the tries, since a miss would blame the change."""
        return self._showing({True, False}, self.bench.change.base, names, tests, first=1, patience=2)

    def _showing(
        self,
        wanted: set[bool],
        tree: Tree,
        names: Collection[str],
        tests: Collection[TestCase],
        first: int,
        patience: int,
    ) -> set[str]:
        only = tests if self.head.run.seconds > _QUICK_SUITE else ()
        seen: dict[str, set[bool]] = defaultdict(set)
        waiting, seconds = set(names), 0.0
        for tries in range(_MOST_TRIES * patience):
            if not waiting or (tries >= _FEWEST_TRIES * patience and seconds > _SECONDS * patience):
                break
            run = run_check(self.bench, self.check, tree, only=only, attempt=first + tries)
            seconds += run.run.seconds
            results = self.results(run)
            for name in waiting & results.keys():
                seen[name].add(results[name])
            # A test that has no result, as a new one on the base, is not waited for.
            waiting = {name for name in waiting if seen[name] and not wanted <= seen[name]}
        return {name for name in names if wanted <= seen[name]}
