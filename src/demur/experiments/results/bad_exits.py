"""Judge a bad exit that no failing test explains: a crash, a linter's diagnostics, a coverage threshold."""

from demur.core.runs import JUNIT, Run, SuiteRun
from demur.experiments.checks import causes, is_suite
from demur.experiments.checks.steps import Step
from demur.experiments.checks.suite import ended, failures, is_sound, passes, run_check, whole_output
from demur.experiments.results import diagnostics
from demur.experiments.results.findings import OUTPUT_SHOWN, Findings
from demur.experiments.results.withheld import Outside
from demur.stacks.common.locator import Locator
from demur.stacks.common.messages import said

_FOUND_NO_TEST = 5  # the exit code by which some runners say so


def judge_exit(found: Findings) -> None:
    bench, run = found.bench, found.head.run
    if package := causes.new_dependency(run.output, bench.change):
        return found.not_installed(package, run.output)
    if found.head.tests == () and run.exit_code == _FOUND_NO_TEST:
        return None
    base = found.on_base()
    if is_sound(base) or found.is_new_package:
        again = run_check(bench, found.check, bench.change.head, attempt=2)
        if is_sound(again) and again.run.exit_code == 0 and (again.tests is None or passes(again)):
            found.head = again
            return found.flakiness.judge_command(again, run.output[-OUTPUT_SHOWN:])
    if passes(found.head) and base.run.exit_code == run.exit_code and diagnostics.shortfalls(run.output):
        return _coverage(found, base)
    if is_sound(base) or (found.is_new_package and not causes.never_started(run)):
        if run.is_settled:  # being killed, as for lack of memory, says nothing of the code
            found.flakiness.note_failure(run.output[-OUTPUT_SHOWN:] or _exit(run))
        return found.failed(f"newly {_exit(run)}")
    if causes.never_started(run) or found.head.tests == ():
        return found.not_run(f"could not run: {causes.last_words(run)}")
    return _on_both_sides(found, base)


def judge_exit_behind_old_failures(found: Findings, base: SuiteRun) -> None:
    """Only old failures show, but the exit may have a further reason. `base` may be a run of those tests alone."""
    run = found.head.run
    if diagnostics.shortfalls(run.output):
        _coverage(found, found.on_base())
    # Some runners exit with the number of their failures.
    explained = (0, base.run.exit_code, len(failures(found.head)))
    if run.exit_code not in explained and run.exit_code != found.on_base().run.exit_code:
        found.failed(f"newly {_exit(run)}")


def _on_both_sides(found: Findings, base: SuiteRun) -> None:
    check, run, change = found.check, found.head.run, found.bench.change
    before, after = (Locator(change.repository, tree, check.cwd) for tree in (change.base, change.head))
    if isinstance(check, Step):  # its arguments may name the tests, as in `lint src test`
        runs_tests = check.runs_tests and not diagnostics.has_positions(run.output)
    else:
        runs_tests = is_suite(check)
    is_comparable = ended(base) and found.head.tests is None and not runs_tests
    if is_comparable and (new := _new_diagnostics(found, base, before, after)):
        what = f"fails on the base too, and newly says: {causes.headline(new[0])}{causes.more(new)}"
        return found.failed(what, "Mend what is new.", "\n".join(new))
    if withheld := Outside(found.bench, check.cwd).withheld_in("\n".join(said(run.output))):
        return found.not_run(f"fails without {withheld}")
    if not is_comparable:
        hint = f"Mend the command, or have it write JUnit XML to {JUNIT} so that old failures can be told from new."
        return found.not_run(f"fails on the base too, and {_exit(run)}", hint if found.head.tests is None else None)
    if diagnostics.is_crash(run.output, after):
        return found.not_run(f"could not run: {causes.last_words(run)}")
    return found.already_failing.append(found.name)


def _new_diagnostics(found: Findings, base: SuiteRun, before: Locator, after: Locator) -> list[str]:
    old = whole_output(found.bench, found.check, before.tree, base)
    new = whole_output(found.bench, found.check, after.tree, found.head)
    old_paths = {file.path: file.old_path for file in found.bench.change.files if file.old_path}
    return diagnostics.new_shortfalls(old, new) or diagnostics.new_diagnostics(old, new, before, after, old_paths)


def _coverage(found: Findings, base: SuiteRun) -> None:
    if lower := diagnostics.new_shortfalls(base.run.output, found.head.run.output):
        found.failed(f"lowers coverage: {causes.headline(lower[0])}", "Test the new code.")
    else:
        found.already_failing.append(f"the coverage threshold of {found.name}")


def _exit(run: Run) -> str:
    return f"exits with {run.exit_code}: {causes.last_words(run)}"
