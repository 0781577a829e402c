"""Judge each test that did not plainly pass: a new failure, an old one, unsteady, or blind."""

from collections import defaultdict

from demur.core.objection import Objection, objection
from demur.core.runs import TestCase
from demur.experiments.checks import causes
from demur.experiments.checks.suite import FAILING, ended, failures
from demur.experiments.results.bad_exits import judge_exit_behind_old_failures
from demur.experiments.results.blind import Blind, blind_tests, is_listed
from demur.experiments.results.findings import Findings
from demur.experiments.results.old_failures import base_run_for, new_among
from demur.experiments.results.reach import Reach
from demur.stacks.common.locator import function_of

_MOST_LISTED = 50


def judge_tests(found: Findings) -> None:
    tests = found.head.tests or ()
    blind = {each.test.id: each for each in blind_tests(found.bench, found.check, found.head)}
    failing = _with_their_dependencies(found)
    new = _new_among(found, failing, {name for name, each in blind.items() if each.withheld})
    if new is None:
        why = "has failing tests, and could not run on the base to compare"
        return found.not_run(why, detail=causes.detail(failing))
    _judge_new(found, new, [test for test in tests if test.retried])
    rest = {test.id for test in failing} - {test.id for test in new}
    return _judge_rest(found, [test for test in tests if test.id in rest or test.status == "skipped"], blind)


def _with_their_dependencies(found: Findings) -> list[TestCase]:
    """The failures, less those that lack a dependency which the change adds."""
    missing: dict[str | None, list[TestCase]] = defaultdict(list)
    for test in failures(found.head).values():
        missing[causes.new_dependency(test.message, found.bench.change)].append(test)
    for package in filter(None, missing):
        found.not_installed(package, causes.detail(missing[package]))
    return missing[None]


def _new_among(found: Findings, tests: list[TestCase], lacking: set[str]) -> list[TestCase] | None:
    """The failures that are neither old nor blind. None if the base cannot tell."""
    if not tests or not found.sides.former(tests) or found.is_new_package:
        return [test for test in tests if test.id not in lacking]
    if not ended(base := base_run_for(tests, found.sides, found.on_base)):
        return None
    new = new_among(tests, lacking, found.sides, base, found.on_base)
    if not new and found.sides.failed_in(base, tests).keys() == failures(found.head).keys():
        judge_exit_behind_old_failures(found, base)
    return new


def _judge_new(found: Findings, tests: list[TestCase], retried: list[TestCase]) -> None:
    recovered, twice = found.flakiness.recovered([test for test in tests if test.status != "unloadable"])
    functions, unsteady = defaultdict(list), {}
    for test in (*tests, *retried):
        functions[function_of(test)].append(test)
    for name, rows in functions.items():
        if still := [row for row in rows if row.id not in recovered and row.status in FAILING]:
            found.objections.append(_failed(name, still))
        else:
            unsteady[name] = rows
    if unsteady:
        found.flakiness.judge_tests(found.head, found.sides, unsteady, twice)


def _judge_rest(found: Findings, tests: list[TestCase], blind: dict[str, Blind]) -> None:
    reach, reaching = Reach(found.bench.change, found.check.cwd), []
    for test in tests:
        each = blind.get(test.id)
        if is_listed(test, found.bench.policy.tests.never_run):
            found.never_run.append(test.id)
        elif each and reach.meets_change(test.path, _is_indirect(each)):
            reaching.append(each)
        elif test.status in FAILING:
            found.already_failing.append(test.id)
        elif each:
            found.unseen.append(each)
    if reaching:
        found.objections.append(_saw_nothing(found.name, reaching))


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
    listing = "\n".join(f"{each.test.id} {each.cause}" for each in tests[:_MOST_LISTED])
    subject, detail = f"{check} {[each.test.id for each in tests]}", f"{listing}\n\n{causes.detail([first.test])}"
    return objection("tests_not_run", message, action, subject=subject, detail=detail)
