"""Judge one check's run on the head: did it run properly, and is the change the cause of what fails?"""

from collections.abc import Iterator

from demur.core.runs import JUNIT
from demur.experiments.checks import causes
from demur.experiments.checks.steps import steps_of
from demur.experiments.checks.suite import ended, failures, passes
from demur.experiments.compare import Tests
from demur.experiments.results.check_result import CheckResult
from demur.experiments.results.exit_codes import judge_exit
from demur.experiments.results.failing_tests import judge_tests
from demur.repo.pin import Change
from demur.stacks.common.locator import Locator


def judge(change: Change, tests: Tests) -> Iterator[CheckResult]:
    """The check as a whole, or step by step where a failure that is not the change's may have kept one from running."""
    check = tests.check
    whole = CheckResult(change, tests, head := tests.on(change.head))
    steps = steps_of(check, Locator(change.repository, change.head, check.cwd)) if head.run.exit_code else []
    if not steps or not ended(head):
        yield _judged(whole)
        return
    base = whole.on_base(failures(head).values())
    ran_last_step = bool(head.tests and base.tests) and [step for step in steps if step.runs_tests] == steps[-1:]
    # The oracle guard must replay the base's own script, which a step of the head's would bypass.
    is_edited = steps != steps_of(check, Locator(change.repository, change.base, check.cwd))
    if ran_last_step or is_edited or base.run.exit_code == 0:
        is_final = _judged(whole).rejects or ran_last_step or whole.head.run.exit_code == 0
        if is_edited and not is_final:
            why = "has steps that the change edits, and an old failure may keep some from running"
            whole.not_run(why, "Mend that failure first, or edit the steps in a change of their own.")
        if is_final or is_edited:
            yield whole
            return
    for step in (Tests(tests.runner, each) for each in steps):
        yield (result := _judged(CheckResult(change, step, step.on(change.head))))
        if result.rejects:
            return


def _judged(result: CheckResult) -> CheckResult:
    head, run = result.head, result.head.run
    if run.timed_out:
        seconds = result.tests.runner.policy.tests.timeout
        result.not_run(f"did not end within {seconds:g} s", "Mend what hangs, or raise `tests.timeout` in demur.toml.")
    elif not ended(head):
        result.not_run(f"could not run: {causes.headline(run.problem or 'it was stopped')}")
    else:
        if run.exit_code and not failures(head):
            judge_exit(result)
        elif not failures(head) and (output := result.flakiness.earlier_failure()):
            result.flakiness.judge_command(head, output)
        judge_tests(result)
    result.objections += result.flakiness.found.values()
    if head.tests is not None and all(raised.effect == "note" for raised in result.objections):
        _judge_completeness(result)
    return result


def _judge_completeness(result: CheckResult) -> None:
    tests = result.head.tests or ()
    if not tests:
        result.not_run("reported no tests", f"Make the command run the project's tests and write JUnit XML to {JUNIT}.")
    elif not passes(result.head) and not result.flakiness.found:
        result.not_run("had no test that passed", "Make at least one test run and pass.", causes.detail(tests))
    elif words := causes.cut_short(result.head.run, tests):
        action = "Mend the failure that stops it, or remove the option that stops at the first failure."
        result.not_run(f"stopped before its last test: {causes.headline(words)}", action)
