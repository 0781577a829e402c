"""Judge each test that did not plainly pass: a new failure, an old one, flaky, or unable to try the code."""

from functools import cache

from demur.core.grouping import grouped
from demur.core.objection import Objection, objection
from demur.core.rules.paths import is_within
from demur.core.runs import TestCase
from demur.experiments.checks import causes
from demur.experiments.checks.suite import FAILING, ended, failures, passes
from demur.experiments.results.blind import Blind, Reach, blind_tests, is_listed, never_asserted
from demur.experiments.results.check_result import CheckResult
from demur.experiments.results.exit_codes import judge_exit_behind_old_failures
from demur.stacks.common.locator import function_of

_MOST_LISTED = 50


def judge_tests(result: CheckResult) -> None:
    tests = result.head.tests or ()
    blind = {each.test.id: each for each in blind_tests(result.change, result.tests, result.head)}
    failing = _with_their_dependencies(result)
    new = _new_among(result, failing, {name for name, each in blind.items() if each.withheld})
    if new is None:
        why = "has failing tests, and could not run on the base to compare"
        return result.not_run(why, detail=causes.detail(failing))
    _judge_new(result, new, [test for test in tests if test.retried])
    rest = {test.id for test in failing} - {test.id for test in new}
    return _judge_rest(result, [test for test in tests if test.id in rest or test.status == "skipped"], blind)


def _with_their_dependencies(result: CheckResult) -> list[TestCase]:
    """The failures, less those that lack a dependency which the change adds."""
    failing = failures(result.head).values()
    missing = grouped((causes.new_dependency(test.message, result.change), test) for test in failing)
    for package in filter(None, missing):
        result.not_installed(package, causes.detail(missing[package]))
    return missing[None]


def _new_among(result: CheckResult, tests: list[TestCase], lacking: set[str]) -> list[TestCase] | None:
    """The failures that the change caused; None if the base cannot run.

    `lacking` has the ids of those that fail for something that the sandbox withholds.
    """
    matcher = result.matcher
    if not tests or not (former := matcher.former(tests)) or result.is_new_package:
        return [test for test in tests if test.id not in lacking]
    before = matcher.failed_in(base := result.on_base(tests), tests)
    # A test that depends on earlier ones fails when it is run alone, which excuses nothing.
    if ended(base) and not all(matcher.fail_alike(before[test.id], test) for test in tests if test.id in before):
        before = matcher.failed_in(base := result.on_base(), tests)
    if not ended(base):
        return None
    passed = passes(base)
    passed_in = {test.path for test in base.tests or () if test.path and test.id in passed}

    def used_to_pass(old: TestCase) -> bool:
        is_whole_file = old.status == "unloadable"
        return old.id in passed or (is_whole_file and any(is_within(path, old.path or ".") for path in passed_in))

    @cache
    def on_second_attempt() -> dict[str, TestCase]:
        return matcher.failed_in(result.on_base(attempt=2), tests)

    def is_new(test: TestCase) -> bool:
        if not (old := before.get(test.id)):
            return test.id not in lacking or (test.id in former and used_to_pass(former[test.id]))
        if test.id in lacking or (never_asserted(old) and never_asserted(test)) or matcher.fail_alike(old, test):
            return False
        return not matcher.differ_by_chance(old, on_second_attempt().get(test.id, old), test)

    new = list(filter(is_new, tests))
    if not new and before.keys() == failures(result.head).keys():
        judge_exit_behind_old_failures(result, base)
    return new


def _judge_new(result: CheckResult, tests: list[TestCase], retried: list[TestCase]) -> None:
    recovered, twice = result.flakiness.recovered([test for test in tests if test.status != "unloadable"])
    unsteady = {}
    for name, rows in grouped((function_of(test), test) for test in (*tests, *retried)).items():
        if still := [row for row in rows if row.id not in recovered and row.status in FAILING]:
            result.objections.append(_failed(name, still))
        else:
            unsteady[name] = rows
    if unsteady:
        result.flakiness.judge_tests(result.head, result.matcher, unsteady, twice)


def _judge_rest(result: CheckResult, tests: list[TestCase], blind: dict[str, Blind]) -> None:
    reach, reaching = Reach(result.change, result.check.cwd), []
    for test in tests:
        each = blind.get(test.id)
        if is_listed(test, result.tests.runner.policy.tests.never_run):
            result.never_run.append(test.id)
        elif each and reach.meets_change(test.path, _is_indirect(each)):
            reaching.append(each)
        elif test.status in FAILING:
            result.already_failing.append(test.id)
        elif each:
            result.unseen.append(each)
    if reaching:
        result.objections.append(_saw_nothing(result.name, reaching))


def _is_indirect(blind: Blind) -> bool:
    return blind.test.status == "error" or (blind.withheld is not None and blind.withheld.kind == "service")


def _failed(name: str, rows: list[TestCase]) -> Objection:
    rows = [row for row in rows if row.message] or rows  # a test may fail, silently, along with its subtests
    first = rows[0]
    title = " ".join(name.rpartition(f"{first.path}::")[2].split())
    verb = "cannot load, or crashes" if first.status == "unloadable" else "fails"
    count = f" in {len(rows)} cases" if len(rows) > 1 else ""
    message, action = f"{title} {verb}{count}: {causes.headline(first.message)}", "Fix the code so that it passes."
    return objection("tests_failed", message, action, path=first.path, subject=name, detail=causes.detail(rows))


def _saw_nothing(check: str, tests: list[Blind]) -> Objection:
    first = next((each for each in tests if each.withheld), tests[0])
    name = " ".join(first.test.id.split())
    message = f"{check} could not try the change with {name}{causes.more(tests)}: it {first.cause}"
    action = causes.remedy("" if first.withheld else first.test.message, causes.DOCTOR)
    listing = "\n".join(map(str, tests[:_MOST_LISTED]))
    subject, detail = f"{check} {[each.test.id for each in tests]}", f"{listing}\n\n{causes.detail([first.test])}"
    return objection("tests_not_run", message, action, subject=subject, detail=detail)
