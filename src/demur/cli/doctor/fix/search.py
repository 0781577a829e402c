"""Find the fewest grants that make a check pass as far as it can, by running it on the base with and without them."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from demur.cli.doctor.fix.candidates import Candidates
from demur.cli.doctor.fix.trials import WHOLE_CHECK, TrialResult, Trials
from demur.repo.config.grants import Grant

MOST_TRIALS = 12

Gain = tuple[int, int]
"""How many more tests pass, and how many more of the others are no longer blind."""
_NO_GAIN = (0, 0)


class SearchResult(NamedTuple):
    gains: dict[Grant, Gain]
    """The grants that are needed, each with what would be lost without it."""
    result: TrialResult
    """The whole check with those."""
    furthest: TrialResult
    """With every grant that changed a failure. It shows what the tests that stay blind really lack."""


def search(
    trials: Trials, candidates: Candidates, refused: Collection[Grant], may_try: Callable[[Grant], bool]
) -> SearchResult:
    first = trials.whole()
    furthest, added = _explore(trials, candidates, lambda grant: grant not in refused and may_try(grant))
    # Where either of two grants would do, the one that holds a secret is dropped, and otherwise the later guess.
    doubted = sorted(furthest.grants, key=candidates.holds_secret)[::-1]
    # A migration has done its work after one run, so only the trial that took it up can tell what it wins.
    settled = {grant: gain for grant, gain in added.items() if candidates.migrates(grant)}
    gains = _needed(furthest.grants, doubted, settled, trials.selected)
    if gains and trials.whole([*gains]).passed != first.passed | trials.selected([*gains]).passed:
        # A grant breaks a test that was not selected, or some tests depend on others.
        gains = _needed([*gains], doubted, settled, trials.whole)
    return SearchResult(gains, trials.whole([*gains]), furthest)


def _explore(
    trials: Trials, candidates: Candidates, is_allowed: Callable[[Grant], bool]
) -> tuple[TrialResult, dict[Grant, Gain]]:
    """Keep adding whatever wins a test or changes a failure. Also gives what was won as each grant was added."""
    best, tried = trials.whole(), set[frozenset[Grant]]()
    added: dict[Grant, Gain] = {}
    waiting = candidates.for_result(best)
    while best.has_run and best.troubled and len(tried) < MOST_TRIALS and (bundle := next(waiting, None)) is not None:
        grants = tuple(dict.fromkeys([*best.grants, *filter(is_allowed, bundle)]))
        if grants == best.grants or frozenset(grants) in tried:
            continue
        tried.add(frozenset(grants))
        if _is_progress(result := trials.selected(grants), best):
            won = len(result.passed - best.passed)
            added |= {grant: (won, 0) for grant in grants if won and grant not in best.grants}
            best, waiting = result, candidates.for_result(result)
    return best, added


def _is_progress(new: TrialResult, old: TrialResult) -> bool:
    has_lost_its_report = set(new.tests) == {WHOLE_CHECK} != set(old.tests)
    if not new.has_run or has_lost_its_report:
        return False
    won, lost = new.passed - old.passed, old.passed & new.tests.keys() - new.passed
    if len(won) != len(lost):
        return len(won) > len(lost)
    return new.complaints != old.complaints or new.blind.keys() != old.blind.keys()


def _needed(
    grants: Sequence[Grant],
    doubted: Sequence[Grant],
    settled: dict[Grant, Gain],
    run: Callable[[Sequence[Grant]], TrialResult],
) -> dict[Grant, Gain]:
    """Leave out each in turn, and keep it only if that makes things worse."""

    def gain(grant: Grant) -> Gain:
        return settled.get(grant) or run(kept).gain_over(run([other for other in kept if other != grant]))

    kept = list(grants)
    for grant in doubted:
        if grant in kept and gain(grant) <= _NO_GAIN:
            kept.remove(grant)
    gains = {grant: gain(grant) for grant in kept}
    if any(each <= _NO_GAIN for each in gains.values()):  # it only served one that was dropped after it
        return _needed(kept, doubted, settled, run)
    return gains if kept and run(kept).gain_over(run([])) > _NO_GAIN else {}
