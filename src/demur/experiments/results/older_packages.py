"""Where a project fixes no versions, later releases of its dependencies may break tests that nobody has touched."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta

from demur.core.runs import RunJob
from demur.experiments.checks.suite import failures, passes
from demur.experiments.results.check_result import CheckResult

_RECENT = timedelta(days=14)  # since then too little has been released to be worth a second install


def judged_with_fitting_packages(judge: Callable[[], Iterable[CheckResult]]) -> list[CheckResult]:
    """If tests fail for no fault of the change, try the packages of the base's date, and keep them if that helps."""
    results = list(judge())
    # A linter's old failure is judged well enough as it is.
    is_hindered = any(each.head.run.exit_code != 0 and (each.objections or failures(each.head)) for each in results)
    if any(each.rejects for each in results) or not is_hindered:
        return results
    change, runner, check = results[0].change, results[0].tests.runner, results[0].check
    committed = change.repository.committed_at(change.pin.base)
    if not committed or committed > (datetime.now(UTC) - _RECENT).timestamp():
        return results
    job = RunJob(change.head, check.command, runner.policy.tests.timeout, check.cwd)
    if not runner.use_packages_of(datetime.fromtimestamp(committed, UTC).date(), job):
        return results
    if any(map(_gains_on_base, results)) and _is_better(older := list(judge()), results):
        return older
    runner.use_packages_of(None, job)
    return results


def _gains_on_base(result: CheckResult) -> bool:
    """Whether something that did not pass does so now on the base. That is cheaper to learn than a whole judgement."""
    if result.head.run.exit_code == 0:
        return False
    base = result.on_base(failures(result.head).values())
    return bool(passes(base) - passes(result.head)) or base.run.exit_code == 0


def _is_better(older: list[CheckResult], newest: list[CheckResult]) -> bool:
    """No test that passed may be lost: the change may be written for the newest packages."""
    before, after = ({name for each in results for name in passes(each.head)} for results in (newest, older))
    if not before.isdisjoint(name for each in older for name in failures(each.head)) or len(after) < len(before):
        return False
    return len(after) > len(before) or any(each.rejects or each.head.run.exit_code == 0 for each in older)
