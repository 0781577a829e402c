"""A review from top to bottom: pin, scans, experiments, panel, proof, verdict."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from demur.core.errors import UsageError
from demur.core.objection import Objection, objection
from demur.core.options import Options
from demur.core.outcome import Facts, Mode, Outcome
from demur.core.rules.verdict import halts, settle
from demur.pipeline.contract import assess_criteria, check_contract
from demur.pipeline.facts import first_facts, record
from demur.pipeline.settings import Settings
from demur.pipeline.stages import run_scans, run_tests, weigh_tests
from demur.pipeline.submission import Submission, open_submission
from demur.repo.pin import Change
from demur.sandbox.progress import Progress
from demur.sandbox.startup import open_runner, start_up

if TYPE_CHECKING:  # `--no-run` starts faster without it
    from demur.sandbox.runner import Runner


def review(options: Options, progress: Progress, batch: Sequence[Objection] = (), budget: float = math.inf) -> Outcome:
    """`batch` holds objections that the caller has raised. A build gives what is left of its `budget`."""
    if options.no_run:
        raise UsageError("A review has to run the tests.", "To only read the change, use `check` with `no_run`.")
    return _run("review", options, progress, batch, budget)


def check(options: Options, progress: Progress, batch: Sequence[Objection] = ()) -> Outcome:
    """A review without the panel: no model, no verdict, no round."""
    return _run("check", options, progress, batch, math.inf)


def _run(mode: Mode, options: Options, progress: Progress, batch: Sequence[Objection], budget: float) -> Outcome:
    started = time.monotonic()
    with open_submission(options, progress, budget) as (submission, settings), ExitStack() as stack:
        change, case = submission.change, submission.case
        runner = _runner(stack, change, settings, case.state, progress)
        facts = run_scans(first_facts(mode, submission, settings).adding(batch), change, settings.policy)
        if runner and runner.engine and _adds_a_secret(settle(facts, case.history)):
            # A job pushes the tree to the fleet's remote, from which a secret could not be taken back.
            message = "nothing was sent to the fleet, because the change adds a secret"
            unrun = objection("tests_not_run", message, "Settle the secret, and run the same command again.")
            facts, runner = facts.adding([unrun]), None
        if facts.files:
            facts = _examine(facts, submission, settings, runner, progress)
        return record(facts, change, case, started)


def _examine(
    facts: Facts, submission: Submission, settings: Settings, runner: "Runner | None", progress: Progress
) -> Facts:
    change, history, panel, is_final = submission.change, submission.case.history, None, False
    facts = check_contract(facts, change, history, submission.engagement)
    if facts.mode == "review":
        from demur.pipeline.panel import choose_panel, consult_panel, reason_to_halt

        panel = choose_panel(facts, submission, settings, progress)  # first, so that a question waits for no test

    facts, evidence = run_tests(facts, change, runner)
    if runner and evidence.has_tests and not halts(settle(facts, history)):
        facts = weigh_tests(facts, change, runner, evidence)

    halt = reason_to_halt(facts, submission, settings) if panel else None
    if panel and runner and not halt:
        facts, is_final = consult_panel(facts, submission, settings, runner, panel, evidence), True
    return assess_criteria(facts, change, settings.policy, runner, evidence, is_final).adding([halt] if halt else [])


def _adds_a_secret(outcome: Outcome) -> bool:
    return any(cause.code == "secret_added" for cause in halts(outcome))


def _runner(stack: ExitStack, change: Change, settings: Settings, state: Path, progress: Progress) -> "Runner | None":
    policy, fleet = settings.policy, None
    if not settings.may_run:
        start_up(change, policy, state)
        return None
    if policy.engine.address:
        from demur.sandbox.fleet.client import open_fleet

        fleet = stack.enter_context(open_fleet(change, policy, progress))
    return stack.enter_context(open_runner(change, policy, state, progress, fleet))
