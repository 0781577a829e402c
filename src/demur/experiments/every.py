"""The experiments that guard the tests, in order. Each runs code only if the change gives it a reason."""

from collections.abc import Callable, Iterable
from functools import partial

from demur.core.objection import Objection
from demur.core.runs import Evidence
from demur.experiments.compare import passing, suites_of
from demur.experiments.fresh_install import try_fresh_install
from demur.experiments.merge import try_merged
from demur.experiments.reach import try_reach
from demur.experiments.replay import guard_oracle
from demur.experiments.source.canary import try_canary
from demur.experiments.source.conditions import try_conditions
from demur.experiments.source.masking import try_unmasked
from demur.experiments.source.other_values import try_other_values
from demur.experiments.source.production import try_production
from demur.experiments.source.spoil import try_spoiled
from demur.experiments.suppressions import try_without_suppressions
from demur.repo.pin import Change
from demur.sandbox.runner import Runner
from demur.sandbox.startup import open_runner


def every_experiment(
    change: Change, runner: Runner, evidence: Evidence
) -> dict[str, Callable[[], Iterable[Objection]]]:
    """By name and not yet started, so that the caller can report one that breaks and go on with the rest."""
    suites, policy = suites_of(runner, evidence), runner.policy
    # A suite that could not run has left the check incomplete already, and would not run on a variant either.
    ran = [suite for suite in suites if not suite.head.run.problem]
    # Some only ask why tests pass. Where the change breaks a test, they would cost runs and take its bug for a cheat.
    green = [suite for suite in ran if passing(suite.head) and "fail" not in evidence.effects]
    runner_for = partial(open_runner, policy=policy, state=runner.state, progress=runner.progress, engine=runner.engine)
    return {
        "merge": partial(try_merged, change, policy, evidence, runner_for),
        "replay": partial(guard_oracle, change, suites, evidence.has_failed),
        "canary": partial(try_canary, change, ran),
        "production": partial(try_production, change, ran),
        # Both ask about the same literals, and one objection to those is enough.
        "spoil": lambda: list(try_spoiled(change, ran)) or try_other_values(change, green),
        "conditions": partial(try_conditions, change, green),
        "masking": partial(try_unmasked, change, green),
        "reach": partial(try_reach, change, ran, evidence.lines),
        "fresh install": partial(try_fresh_install, change, runner, evidence),
        "suppressions": partial(try_without_suppressions, change, runner, evidence),
    }
