"""`check --quick`: run only the tests that reach the edit, going by the case's earlier runs."""

from demur.core.outcome import Facts
from demur.experiments.compare import tests_for
from demur.experiments.earlier import EarlierRuns
from demur.experiments.quick import narrowed
from demur.experiments.results import gather
from demur.pipeline.stages import read_tests, with_evidence
from demur.pipeline.submission import Submission
from demur.sandbox.runner import Runner


def run_quickly(facts: Facts, submission: Submission, runner: Runner) -> Facts:
    """Run the checks, each suite with only the tests that reach the edit. If none can be, only say why."""
    change, earlier = submission.change, EarlierRuns(facts.case, renews_calls=True)
    read = list(read_tests(change))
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
    return with_evidence(facts, runner.policy, evidence).adding(read, [said])
