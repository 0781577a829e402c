"""Judge an exit that no test explains: a crash, a linter's diagnostics, a coverage threshold, a printed failure."""

import re

from demur.core.pin import Tree
from demur.core.runs import JUNIT, Run, RunJob, SuiteRun
from demur.experiments.checks import causes, is_suite
from demur.experiments.checks.steps import CheckStep, after_earlier_steps
from demur.experiments.checks.suite import COLOUR, ended, failures, is_sound, passes
from demur.experiments.compare import Tests
from demur.experiments.results import diagnostics
from demur.experiments.results.check_result import OUTPUT_SHOWN, CheckResult
from demur.experiments.results.withheld import Host
from demur.stacks.common.locator import Locator
from demur.stacks.common.messages import said
from demur.stacks.common.runner import printing_to_report

_FOUND_NO_TEST = 5  # the exit code by which some runners say so
_LEFT_OUT = r"(?m)^\[[\d,]+ (characters|lines) left out\]$"
_CUT = r"(?m)^\[[\d,]+ characters left out\]$"  # where only lines are left out, those with a result are kept


def judge_exit(result: CheckResult) -> None:
    change, run = result.change, result.head.run
    if package := causes.new_dependency(run.output, change):
        return result.not_installed(package, run.output)
    if result.head.tests == () and run.exit_code == _FOUND_NO_TEST:
        return None
    base = result.on_base()
    if is_sound(base) or result.is_new_package:
        again = result.tests.again().on(change.head)
        if is_sound(again) and again.run.exit_code == 0 and (again.tests is None or passes(again)):
            result.head = again
            return result.flakiness.judge_command(again, run.output[-OUTPUT_SHOWN:])
    if passes(result.head) and base.run.exit_code == run.exit_code and diagnostics.shortfalls(run.output):
        return _coverage(result, base)
    if is_sound(base) or (result.is_new_package and not causes.never_started(run)):
        if run.is_settled:  # being killed, as for lack of memory, says nothing of the code
            result.flakiness.note_failure(run.output[-OUTPUT_SHOWN:] or _exit(run))
        return result.failed(f"newly {_exit(run)}")
    if causes.never_started(run) or result.head.tests == ():
        return result.not_run(f"could not run: {causes.last_words(run)}")
    return _on_both_sides(result, base)


def judge_good_exit(result: CheckResult) -> None:
    """Many a hand-written runner prints its failures and exits with 0 all the same."""
    head, tests, change = result.head, result.tests, result.change
    if head.tests is not None or not is_suite(result.check) or not head.run.may_tell_of_failure:
        return

    def on_base(attempt: int) -> str:
        return COLOUR.sub("", whole_output(tests.again(attempt), change.base, result.on_base(attempt=attempt)))

    def new_in(suite: SuiteRun) -> list[str]:
        output = COLOUR.sub("", whole_output(tests, change.head, suite))
        return diagnostics.new_failure_lines(on_base(1), output, lambda: on_base(2))

    if not (new := new_in(head)):
        if re.search(_CUT, whole_output(tests, change.head, head)):
            result.not_run(
                "may have printed a failure, and its output could not be read in full", "Make it print less."
            )
        return
    if (again := tests.again().on(change.head)).run.exit_code == 0 and not new_in(again):
        result.flakiness.judge_command(again, "\n".join(new)[:OUTPUT_SHOWN])
    else:
        action = f"Mend what it reports, or have it write JUnit XML to {JUNIT} if that line tells of no failure."
        result.failed(f"exits with 0, but newly prints: {causes.headline(new[0])}", action, "\n".join(new))


def judge_exit_behind_old_failures(result: CheckResult, base: SuiteRun) -> None:
    """Only old failures show, but the exit may have a further reason. `base` may be a run of those tests alone."""
    run = result.head.run
    if diagnostics.shortfalls(run.output):
        _coverage(result, result.on_base())
    # Some runners exit with the number of their failures.
    explained = (0, base.run.exit_code, len(failures(result.head)))
    if run.exit_code not in explained and run.exit_code != result.on_base().run.exit_code:
        result.failed(f"newly {_exit(run)}")


def _on_both_sides(result: CheckResult, base: SuiteRun) -> None:
    check, run, change = result.check, result.head.run, result.change
    before, after = (Locator(change.repository, tree, check.cwd) for tree in (change.base, change.head))
    if isinstance(check, CheckStep):  # its arguments may name the tests, as in `lint src test`
        runs_tests = check.runs_tests and not diagnostics.has_positions(run.output)
    else:
        runs_tests = is_suite(check)
    is_comparable = ended(base) and result.head.tests is None and not runs_tests
    withheld = Host(change, result.tests.runner.policy, check.cwd).withheld_in("\n".join(said(run.output)))
    new = _new_diagnostics(result, base, before, after) if is_comparable else []
    # Words that point at no file may only tell which download or worker happened to fail first.
    is_chance = new and not diagnostics.names_a_file(run.output, after) and (withheld or _varies(result, base, before))
    if new and not is_chance:
        what = f"fails on the base too, and newly says: {causes.headline(new[0])}{causes.more(new)}"
        return result.failed(what, "Mend what is new.", "\n".join(new))
    if withheld:
        return result.not_run(f"fails without {withheld}")
    if is_chance:
        return result.not_run(f"fails on the base too, with other words each time: {causes.last_words(run)}")
    if not is_comparable:
        hint = f"Mend the command, or have it write JUnit XML to {JUNIT} so that old failures can be told from new."
        return result.not_run(f"fails on the base too, and {_exit(run)}", hint if result.head.tests is None else None)
    if diagnostics.is_crash(run.output, after):
        return result.not_run(f"could not run: {causes.last_words(run)}")
    if re.search(_LEFT_OUT, whole_output(result.tests, change.head, result.head)):
        return result.not_run("fails on the base too, and prints too much to compare", "Make it print less.")
    return result.already_failing.append(result.name)


def _new_diagnostics(result: CheckResult, base: SuiteRun, before: Locator, after: Locator) -> list[str]:
    old, new = whole_output(result.tests, before.tree, base), whole_output(result.tests, after.tree, result.head)
    old_paths = {file.path: file.old_path for file in result.change.files if file.old_path}
    return diagnostics.new_shortfalls(old, new) or diagnostics.new_diagnostics(old, new, before, after, old_paths)


def _varies(result: CheckResult, base: SuiteRun, tree: Locator) -> bool:
    again = result.on_base(attempt=2)
    return ended(again) and bool(diagnostics.new_diagnostics(base.run.output, again.run.output, tree, tree, {}))


def whole_output(tests: Tests, tree: Tree, suite: SuiteRun) -> str:
    """All that a command without a report prints. It runs again if a part of that was left out."""
    if not re.search(_LEFT_OUT, suite.run.output):
        return suite.run.output
    check, runner = tests.check, tests.runner
    command = after_earlier_steps(check, printing_to_report(check.command))
    job = RunJob(tree, command, runner.policy.tests.timeout, check.cwd, attempt=tests.attempt)
    run = runner.run(job, f"{check.name}, in full")
    return COLOUR.sub("", run.reports.get(JUNIT, suite.run.output))


def _coverage(result: CheckResult, base: SuiteRun) -> None:
    if lower := diagnostics.new_shortfalls(base.run.output, result.head.run.output):
        result.failed(f"lowers coverage: {causes.headline(lower[0])}", "Test the new code.")
    else:
        result.already_failing.append(f"the coverage threshold of {result.name}")


def _exit(run: Run) -> str:
    return f"exits with {run.exit_code}: {causes.last_words(run)}"
