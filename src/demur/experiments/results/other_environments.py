"""Tests that nobody has touched may fail for demur's own choices: `CI=true`, or the newest release of a dependency."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, date, datetime, timedelta

from demur.core.objection import objection
from demur.core.runs import RunJob, SuiteRun
from demur.experiments.checks import causes
from demur.experiments.checks.suite import ended, failures, passes
from demur.experiments.results.blind import blind_tests
from demur.experiments.results.check_result import CheckResult
from demur.repo.pin import Change
from demur.stacks import all_stacks, any_of, declares_dependencies, kind_of

_Judge = Callable[[], Iterable[CheckResult]]
_RECENT = timedelta(days=14)  # since then too little has been released to be worth a second install
_LONG_BEFORE = timedelta(days=180)


def days_to_try(change: Change, has_passes: bool) -> Iterator[date]:
    """The base's date. If no test passes, also that of its requirements: later commits may never have been tested."""
    repository, base = change.repository, change.pin.base
    last = repository.committed_on(base)
    if last and last < datetime.now(UTC).date() - _RECENT:
        yield last
    if last and not has_passes:
        paths = [path for path in repository.entries(base) if declares_dependencies(path) or kind_of(path) == "lock"]
        if (edited := repository.committed_on(base, paths)) and edited < last - _LONG_BEFORE:
            yield edited


def judged_in_fitting_environment(judge: _Judge) -> list[CheckResult]:
    """If tests fail for no fault of the change, try another environment, and keep it if that helps."""
    results = list(judge())
    for attempt in (_without_ci, _with_older_packages):
        if not any(each.rejects for each in results) and (hindered := list(filter(_is_hindered, results))):
            results = attempt(judge, results, hindered)
    return results


def _without_ci(judge: _Judge, results: list[CheckResult], hindered: list[CheckResult]) -> list[CheckResult]:
    """Many a tool gives up under CI where it would only warn a developer, or prints something else."""
    runner, cwd = results[0].tests.runner, results[0].check.cwd
    if any(not ended(each.head) for each in hindered) or not runner.use_ci(False, cwd):
        return results
    helps = any(_gets_further(_on_base(each), each.head) for each in hindered)
    if helps and _is_better(other := list(judge()), results):
        return other
    runner.use_ci(True, cwd)
    return results


def _with_older_packages(judge: _Judge, results: list[CheckResult], hindered: list[CheckResult]) -> list[CheckResult]:
    change, runner, check = results[0].change, results[0].tests.runner, results[0].check
    job = RunJob(change.head, check.command, runner.policy.tests.timeout, check.cwd)
    has_passes, notes = any(passes(each.head) for each in results), []
    for day in days_to_try(change, has_passes):
        if not runner.use_packages_of(day, job):
            break
        bases = [(_on_base(each), each.head) for each in hindered]
        if any(_gets_further(base, head) for base, head in bases):
            if _is_better(older := list(judge()), results):
                return older
        elif not has_passes and (why := _why_it_fails(bases[0][0])) != _why_it_fails(bases[0][1]):
            message = f"with the packages of {day}, {check.name} fails on the base too: {why}"
            notes = [objection("other_packages", message, "Mend that, and demur will use those packages.")]
    runner.use_packages_of(None, job)
    results[0].objections += notes
    return results


def _on_base(result: CheckResult) -> SuiteRun:
    """The base's failing tests are cheaper to run than a whole judgement."""
    return result.on_base(failures(result.head).values())


def _gets_further(base: SuiteRun, head: SuiteRun) -> bool:
    return bool(passes(base) - passes(head)) or base.run.exit_code == 0


def _is_hindered(result: CheckResult) -> bool:
    """Whether it fails on the base as well, for a reason that another environment could remove."""
    head, failing = result.head, failures(result.head)
    if head.run.exit_code == 0 or not (result.objections or failing):  # a linter's old failure is judged well enough
        return False
    explained = {each.test.id for each in blind_tests(result.change, result.tests, head) if each.withheld}
    linter = any_of(stack.linters for stack in all_stacks())  # one may run as a plugin, with a test for each file
    explained |= {name for name in failing if linter.fullmatch("".join(name.split("::")[1:2]))}
    return not (failing and explained.issuperset(failing)) and _on_base(result).run.exit_code != 0


def _why_it_fails(suite: SuiteRun) -> str:
    reasons = (suite.run.problem, *(test.message for test in failures(suite).values()))
    return causes.headline(next(filter(None, reasons), "") or causes.last_words(suite.run))


def _is_better(older: list[CheckResult], newest: list[CheckResult]) -> bool:
    """No test that passed may be lost: the change may be written for the newest packages."""
    before, after = ({name for each in results for name in passes(each.head)} for results in (newest, older))
    if not before.isdisjoint(name for each in older for name in failures(each.head)) or len(after) < len(before):
        return False
    return len(after) > len(before) or any(each.rejects or each.head.run.exit_code == 0 for each in older)
