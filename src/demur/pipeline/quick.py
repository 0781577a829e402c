"""Use what a case's earlier runs showed: to run fewer tests under `--quick`, or to start some work sooner."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from demur.core.errors import UsageError
from demur.core.outcome import Facts
from demur.core.runs import Evidence, SuiteRun
from demur.experiments.replay import guard_oracle
from demur.pipeline.settings import Settings
from demur.pipeline.stages import compare_behaviour, guarded, run_experiments, with_evidence
from demur.pipeline.submission import Submission
from demur.repo.pin import Change
from demur.sandbox.threads import Background

if TYPE_CHECKING:  # `--no-run` starts faster without them
    from demur.experiments.compare import Tests
    from demur.experiments.earlier import Latest
    from demur.sandbox.runner import Runner

_MANY_TESTS = 20  # a suite with fewer ends too soon for anything to be started ahead of its result


def run_quickly(facts: Facts, submission: Submission, runner: "Runner") -> Facts:
    """Run the checks, each suite with only the tests that reach the edit. If none can be, only say why."""
    from demur.experiments.compare import tests_for
    from demur.experiments.earlier import EarlierRuns
    from demur.experiments.quick import narrowed
    from demur.experiments.results import gather

    change, earlier = submission.change, EarlierRuns(facts.case, renews_calls=True)
    read = list(guarded("scan of the tests", partial(guard_oracle, change)))
    is_refactoring = facts.contract and facts.contract.is_refactoring
    if is_refactoring or any(raised.effect != "note" for raised in read):
        why = "a refactoring is compared" if is_refactoring else "changed tests are replayed"
        return facts.adding((), [f"nothing was left out: {why}"])
    found = {tests.check: narrowed(change, tests, earlier.latest(tests)) for tests in tests_for(change, runner)}
    facts = facts.adding((), [f"{check.name} ran whole: {why}" for check, why in found.items() if isinstance(why, str)])
    if not (chosen := {check: tests for check, tests in found.items() if not isinstance(tests, str)}):
        return facts
    evidence = gather(change, runner, earlier=earlier, narrowed=chosen)
    said = "quick: only the tests that reach the edit ran, and no experiment"
    return with_evidence(facts, runner, evidence).adding(read, [said])


def run_looking_ahead(
    facts: Facts, submission: Submission, settings: Settings, runner: "Runner | None", renews_calls: bool = False
) -> tuple[Facts, Evidence]:
    """Run the checks and the experiments. Meanwhile show a likely failure, and make the behaviour diff's runs.

    No result is used from those. A later stage that asks for the very same run has it recalled.
    """
    if not runner or submission.change.pin.artifact:
        return run_experiments(facts, submission, runner)
    suites = list(_long_suites(facts, submission.change, runner))

    def compare_ahead(evidence: Evidence) -> None:
        is_large = sum(len(run.tests or ()) for run in evidence.head) >= _MANY_TESTS
        if is_large and runner.keeps_runs_apart and all(raised.effect == "note" for raised in evidence.objections):
            compare_behaviour(facts, submission, settings, runner, evidence)

    def look_ahead() -> None:
        from demur.experiments.quick import show_first_failure

        with suppress(UsageError, OSError):
            if not any(show_first_failure(submission.change, *suite) for suite in suites):
                checks, runs = tuple(tests.check for tests, _, _ in suites), tuple(whole for _, _, whole in suites)
                compare_ahead(Evidence((), checks, runs, has_tests=True))

    if not suites:  # the behaviour diff has to wait until the tests are known
        return run_experiments(facts, submission, runner, renews_calls, beside=compare_ahead)
    ahead = Background(look_ahead)
    if not runner.keeps_runs_apart:
        ahead.result()
    found = run_experiments(facts, submission, runner, renews_calls)
    ahead.result()
    return found


def _long_suites(facts: Facts, change: Change, runner: "Runner") -> Iterator[tuple["Tests", "Latest", SuiteRun]]:
    """Those that are known to have many tests, and have not run on this tree."""
    from demur.experiments.compare import tests_for
    from demur.experiments.earlier import EarlierRuns, recall

    for tests in tests_for(change, runner):
        latest = EarlierRuns(facts.case).latest(tests, or_any_case=True)
        whole = recall(tests, latest.tree)
        if whole and len(whole.tests or ()) >= _MANY_TESTS and not recall(tests, change.pin.tree):
            yield tests, latest, whole
