"""Settle what is wrong with one check's run on the head, and whether the change is to blame."""

from collections.abc import Iterator

from demur.core.policy import Check
from demur.core.runs import JUNIT
from demur.experiments.checks import causes
from demur.experiments.checks.steps import steps_of
from demur.experiments.checks.suite import ended, failures, passes, run_check
from demur.experiments.results.bad_exits import judge_exit
from demur.experiments.results.failing_tests import judge_tests
from demur.experiments.results.findings import Findings
from demur.sandbox.bench import Bench
from demur.stacks.common.locator import Locator


def judge(bench: Bench, check: Check) -> Iterator[Findings]:
    """The check as a whole, or step by step where a failure that is not the change's may have kept one from running."""
    change = bench.change
    whole = Findings(bench, check, head := run_check(bench, check, change.head))
    steps = steps_of(check, Locator(change.repository, change.head, check.cwd)) if head.run.exit_code else []
    if not steps or not ended(head):
        yield _settled(whole)
        return
    base = whole.on_base(failures(head).values())
    ran_last_step = bool(head.tests and base.tests) and [step for step in steps if step.runs_tests] == steps[-1:]
    # The oracle guard must replay the base's own script, which a step of the head's would bypass.
    is_edited = steps != steps_of(check, Locator(change.repository, change.base, check.cwd))
    if ran_last_step or is_edited or base.run.exit_code == 0:
        is_final = _settled(whole).rejects or ran_last_step or whole.head.run.exit_code == 0
        if is_edited and not is_final:
            why = "has steps that the change edits, and an old failure may keep some from running"
            whole.not_run(why, "Mend that failure first, or edit the steps in a change of their own.")
        if is_final or is_edited:
            yield whole
            return
    for step in steps:
        yield (found := _settled(Findings(bench, step, run_check(bench, step, change.head))))
        if found.rejects:
            return


def _settled(found: Findings) -> Findings:
    head, run = found.head, found.head.run
    if run.timed_out:
        seconds = found.bench.policy.tests.timeout
        found.not_run(f"did not end within {seconds:g} s", "Mend what hangs, or raise `tests.timeout` in demur.toml.")
    elif not ended(head):
        found.not_run(f"could not run: {causes.headline(run.problem or 'it was stopped')}")
    else:
        if run.exit_code and not failures(head):
            judge_exit(found)
        elif not failures(head) and (output := found.flakiness.earlier_failure()):
            found.flakiness.judge_command(head, output)
        judge_tests(found)
    found.objections += found.flakiness.found.values()
    if head.tests is not None and all(raised.effect == "note" for raised in found.objections):
        _judge_completeness(found)
    return found


def _judge_completeness(found: Findings) -> None:
    tests = found.head.tests or ()
    if not tests:
        found.not_run("reported no tests", f"Make the command run the project's tests and write JUnit XML to {JUNIT}.")
    elif not passes(found.head) and not found.flakiness.found:
        found.not_run("had no test that passed", "Make at least one test run and pass.", causes.detail(tests))
    elif words := causes.cut_short(found.head.run, tests):
        action = "Mend the failure that stops it, or remove the option that stops at the first failure."
        found.not_run(f"stopped before its last test: {causes.headline(words)}", action)
