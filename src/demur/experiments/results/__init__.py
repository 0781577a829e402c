"""Run the checks that concern a change, and object to what fails because of it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from posixpath import basename

import msgspec

from demur.core.objection import Objection, objection
from demur.core.policy import Check
from demur.core.runs import JUNIT, Evidence, SuiteRun
from demur.experiments.checks import causes, checks_for, is_configured, is_suite, untested
from demur.experiments.checks.causes import DOCTOR, first_and_more
from demur.experiments.checks.detection import OptionalCheck
from demur.experiments.checks.steps import steps_of
from demur.experiments.checks.suite import ended, failures, passes
from demur.experiments.compare import Tests
from demur.experiments.coverage.head import run_on_head
from demur.experiments.earlier import EarlierRuns, recall, remember
from demur.experiments.results.check_result import CheckResult
from demur.experiments.results.exit_codes import judge_exit, judge_good_exit
from demur.experiments.results.failing_tests import judge_tests
from demur.experiments.results.idle import judge_idle_suites
from demur.experiments.results.other_environments import judged_in_fitting_environment
from demur.repo.pin import Change
from demur.sandbox.checkouts import UPDATE_SUBMODULES
from demur.sandbox.runner import Runner
from demur.stacks import kind_of
from demur.stacks.common.locator import Locator


def gather(
    change: Change,
    runner: Runner,
    base_name: str = "the base",
    earlier: EarlierRuns | None = None,
    narrowed: Mapping[Check, Tests] = {},
) -> Evidence:
    """`base_name` is what the note on old failures calls the change's base. `narrowed` tests stand for their checks."""
    checks = checks_for(change, runner.policy)
    # One after another: suites already use every core, and may share a database.
    planned = (narrowed.get(check) or Tests(runner, check) for check in checks)
    judged: list[CheckResult] = []
    raised: list[Objection] = []
    for tests in planned:
        results = judged_in_fitting_environment(partial(_judge, change, tests, earlier))
        if isinstance(tests.check, OptionalCheck) and (note := _cannot_run_here(tests.check, results)):
            raised.append(note)
        else:
            judged += results
    if not is_configured(runner.policy):  # a person who names a command has chosen what it checks
        judge_idle_suites(judged)
    raised[:0] = (each for result in judged for each in result.objections)
    raised += [*_notes(judged, base_name), *untested(change, runner.policy)]
    raised += [each for result in judged for each in _other_files_were_judged(result)]
    return Evidence(
        objections=tuple({each.key: each for each in raised}.values()),
        checks=tuple(result.check for result in judged),
        head=tuple(result.head for result in judged),
        summaries=tuple(result.summary for result in judged),
        has_tests=any(map(is_suite, checks)),
    )


def _cannot_run_here(check: Check, results: list[CheckResult]) -> Objection | None:
    """The note for a check whose only fault is that it does not run, if it gets no further on the base."""
    standing = [(result, each) for result in results for each in result.objections if each.effect != "note"]
    if not standing or not all(raised.code == "tests_not_run" and _ends_alike(result) for result, raised in standing):
        return None
    first = standing[0][1]
    message = f"`{check.command}`{first.message.removeprefix(check.name)}"
    return objection("not_evaluated", message, first.action, subject=check.name, detail=first.detail)


def _ends_alike(result: CheckResult) -> bool:
    """Whether the head gets as far as the base."""
    if not ended(head := result.head):
        return False
    base = result.on_base()
    if causes.where_it_ended(base.run) != causes.where_it_ended(head.run) or passes(base) & failures(head).keys():
        return False
    if head.tests or (complaint := causes.complaint(base.run)) == causes.complaint(head.run):
        return True
    again = result.on_base(attempt=2)
    return ended(again) and complaint != causes.complaint(again.run)  # then it varies by itself


def _notes(judged: list[CheckResult], base_name: str) -> Iterator[Objection]:
    if old := [name for result in judged for name in result.already_failing]:
        message, subject = (
            f"{len(old)} already failing on {on}: {first_and_more(old)}" for on in (base_name, "the base")
        )
        action = "Mend them in a change of their own."
        yield objection("already_failing", message, action, subject=subject, detail="\n".join(old))
    if unseen := [blind for result in judged for blind in result.unseen]:
        names = first_and_more([each.test.id for each in unseen])
        message = f"{names}, which the change does not reach: it {unseen[0].cause}"
        yield objection("not_evaluated", message, DOCTOR, detail="\n".join(map(str, unseen)))
    for caveat in dict.fromkeys(caveat for result in judged for caveat in result.head.run.caveats):
        action = "To use others, install the project's dependencies in the checkout."
        how, _, versions = caveat.partition("\n")
        yield objection("other_packages", f"the tests ran {how}", action, detail=versions)
    if listed := [name for result in judged for name in result.never_run]:
        message = f"{len(listed)} listed in `tests.never_run`: {first_and_more(listed)}"
        yield objection("not_evaluated", message, "Run them where they can run.", detail="\n".join(listed))


def _other_files_were_judged(result: CheckResult) -> Iterator[Objection]:
    """The run edited its copy of the change, or lacked a submodule."""
    check, run, change = result.check, result.head.run, result.change
    if run.edited and (paths := _newly_edited(result)):
        message = f"{check.name} rewrites {first_and_more(paths)}, which it leaves alone on the base"
        action = f"Run `{check.command}` in the checkout, and keep its edits as part of the change."
        subject, detail = f"{check.name} rewrites files", "\n".join(paths)
        yield objection("tests_failed", message, action, path=paths[0], subject=subject, detail=detail)
    for path in run.absent_submodules:
        if run.exit_code or "test" in map(kind_of, change.repository.mentioning(change.head.hash, basename(path))):
            message = f"{check.name} ran without the submodule {path}, which is not checked out"
            yield objection("tests_not_run", message, UPDATE_SUBMODULES, subject=f"submodule {path}")


def _newly_edited(result: CheckResult) -> list[str]:
    """Many suites and builds rewrite a tracked file on every tree, such as a report, and that is nobody's fault."""
    edited, base = result.head.run.edited, result.on_base().run
    old_paths = {file.path: file.old_path for file in result.change.files}
    if base.exit_code is None:  # there is nothing to compare with, so only the change's own files count
        return [path for path in edited if path in old_paths]
    excused = set(base.edited)
    return [path for path in edited if old_paths.get(path, path) not in excused]


def _on_head(change: Change, tests: Tests, earlier: EarlierRuns | None) -> SuiteRun:
    if tests.selection or not is_suite(tests.check):
        return tests.on(change.head)
    # A tree is run in the way that it was before, so that the run is recalled.
    known, tree = recall(tests, change.pin.tree), change.pin.tree
    records = known.calls is not None if known else bool(earlier and earlier.wants_calls(tests))
    head = run_on_head(change, replace(tests, records_calls=records))
    if records and head.calls is None and head.unmeasured:  # the recording may be what made the tests fail
        head = msgspec.structs.replace(run_on_head(change, tests), calls={})
    remember(tests, tree, head)
    if earlier:
        earlier.note(tests, tree, head)
    return head


def _judge(change: Change, tests: Tests, earlier: EarlierRuns | None) -> Iterator[CheckResult]:
    """The check as a whole, or step by step where a failure that is not the change's may have kept one from running."""
    check = tests.check
    whole = CheckResult(change, tests, head := _on_head(change, tests, earlier))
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
        yield (result := _judged(CheckResult(change, step, _on_head(change, step, None))))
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
        else:
            judge_good_exit(result)
        judge_tests(result)
    result.objections += result.flakiness.found.values()
    if head.tests is not None and all(raised.effect == "note" for raised in result.objections):
        _judge_completeness(result)
    for at, raised in enumerate(result.objections):
        if raised.code == "tests_not_run":
            result.objections[at] = msgspec.structs.replace(raised, action=causes.toolchain_first(run, raised.action))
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
