"""A review from top to bottom: pin, scans, experiments, panel, proof, verdict."""

import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from demur.core.errors import UsageError
from demur.core.objection import Objection
from demur.core.options import Options
from demur.core.outcome import Facts, Outcome
from demur.core.runs import Evidence
from demur.pipeline.facts import first_facts, record
from demur.pipeline.reproductions import rerun_reproductions
from demur.pipeline.settings import Settings
from demur.pipeline.stages import assess_criteria, read_tests, scan_submission
from demur.pipeline.submission import Submission, open_submission
from demur.sandbox.progress import Progress

if TYPE_CHECKING:  # `--no-run` starts faster without it
    from demur.sandbox.runner import Runner


def review(options: Options, progress: Progress, batch: Sequence[Objection] = (), budget: float = math.inf) -> Outcome:
    """`batch` holds objections that the caller has raised. A build gives what is left of its `budget`."""
    from demur.pipeline.panel import choose_panel, consult_panel, reason_to_halt

    if options.no_run or options.quick:
        raise UsageError("A review has to run all the tests.", "Use `check` with `no_run` or `quick`.")
    started = time.monotonic()
    with open_submission(options, progress) as (submission, settings, runner):
        facts = first_facts("review", submission, settings).adding(batch)
        facts, runner = scan_submission(facts, submission, settings.policy, runner)
        if facts.files:
            panel = choose_panel(facts, submission, settings, progress, budget)  # so that no question waits for a test
            facts, evidence = run_experiments(facts, submission, settings, runner)
            halt = reason_to_halt(facts, submission, settings)
            if runner and not halt:  # the panel claims defects, and demur tries to prove each
                facts = consult_panel(facts, submission, settings, runner, panel, evidence)
            facts = assess_criteria(facts, submission.change, settings.policy, runner, evidence, final=not halt)
            facts = facts.adding(halt)
        return record(facts, submission.change, submission.case, started)


def check(options: Options, progress: Progress, batch: Sequence[Objection] = ()) -> Outcome:
    """A review without the panel: no model, no verdict, no round."""
    if options.no_run and options.refactor:
        raise UsageError("--refactor has to run the old and the new code.", "Leave out --no-run.")
    if options.quick and (options.no_run or options.refactor or options.probe):
        raise UsageError("--quick runs a few tests and nothing else.", "Leave out --no-run, --refactor and --probe.")
    started = time.monotonic()
    with open_submission(options, progress) as (submission, settings, runner):
        facts = first_facts("check", submission, settings).adding(batch)
        facts, runner = scan_submission(facts, submission, settings.policy, runner)
        if facts.files and options.quick and runner:
            from demur.pipeline.quick import run_quickly

            facts = run_quickly(facts, submission, runner)
        if facts.checks:  # the tests that were left out could meet a criterion
            facts = rerun_reproductions(facts, submission, runner, Evidence())
            facts = assess_criteria(facts, submission.change, settings.policy, None, Evidence(), final=False)
        elif facts.files:
            facts, evidence = run_experiments(facts, submission, settings, runner, renews_calls=options.quick)
            facts = rerun_reproductions(facts, submission, runner, evidence)
            facts = assess_criteria(facts, submission.change, settings.policy, runner, evidence, final=False)
        return record(facts, submission.change, submission.case, started)


def run_experiments(
    facts: Facts, submission: Submission, settings: Settings, runner: "Runner | None", renews_calls: bool = False
) -> tuple[Facts, Evidence]:
    if not runner or submission.change.pin.artifact:
        return facts.adding(read_tests(submission.change)), Evidence()
    from demur.pipeline.running import run_looking_ahead

    return run_looking_ahead(facts, submission, settings, runner, renews_calls)
