"""The test phase: only tests may change, and they must fail for the reason intended."""

import re

from msgspec.structs import replace

from demur.core.build import Lane, Work
from demur.core.objection import objection
from demur.core.runs import Evidence
from demur.experiments.checks import checks_for, is_suite
from demur.experiments.checks.suite import ended, failures, run_check
from demur.experiments.replay import guard_oracle
from demur.sandbox.bench import Bench
from demur.workflows.build.asking import ask_writer
from demur.workflows.build.checking import scanned
from demur.workflows.build.feedback import not_run, sent_back
from demur.workflows.build.results import Back, Passed, Stop
from demur.workflows.build.site import Site
from demur.workflows.build.stubs import is_stub
from demur.workflows.build.table import Phase

_NOT_LOADED = re.compile(r"\b(ImportError|ModuleNotFoundError|SyntaxError|ERR_MODULE_NOT_FOUND)\b")


def test(site: Site, lane: Lane, _: Phase) -> Passed | Back:
    if isinstance(done := ask_writer(site, lane, Work), Back):
        return done
    head = site.commit(lane, done.tree, done.report.summary)
    if not site.files_between(lane.head, head):
        return Back(lane, "the test phase changed nothing")
    sitting = site.between(lane.start, head)
    change = sitting.bench.change
    if source := [file.path for file in change.files if file.kind != "test" and not is_stub(change, file)]:
        return Back(lane, f"the test phase changed {source[0]}, beyond an empty stub")
    if back := sent_back(lane, [*scanned(sitting), *guard_oracle(sitting.bench, Evidence())]):
        return back
    red = _red(sitting.bench, lane)
    if isinstance(red, Back):
        return red
    return Passed(replace(lane, head=head, frozen=head, red=red), f"{len(red)} red")


def _red(bench: Bench, lane: Lane) -> dict[str, str] | Back:
    """The tests that fail now and did not before."""
    red: dict[str, str] = {}
    changed = {file.path for file in bench.change.files}
    suites = list(filter(is_suite, checks_for(bench)))
    if not suites:
        action = "Set `tests.command` in demur.toml, and start again."
        raise Stop([objection("tests_not_run", "no test command was found, so no test can be seen to fail", action)])
    for check in suites:
        now, before = (run_check(bench, check, tree) for tree in (bench.change.head, bench.change.base))
        if not ended(before) or now.run.problem:
            message = f"{check.name} could not run: {now.run.problem or before.run.problem or 'it timed out'}"
            raise not_run("tests_not_run", message)
        failed_before = failures(before)
        new = [case for name, case in failures(now).items() if name not in failed_before]
        broken = [case for case in new if case.status != "failed" or _NOT_LOADED.search(case.message)]
        if broken or not ended(now) or now.tests == ():
            return Back(lane, "the tests do not load or start", broken[0].message if broken else now.run.output[-2000:])
        if new and all(case.path and case.path not in changed for case in new):
            return Back(lane, f"no new test fails, and the test phase broke {new[0].id}")
        red |= {case.id: case.message[:600] for case in new}
        if now.tests is None and now.run.exit_code:  # with no report, the whole check stands for its tests
            red[check.name] = now.run.output[-600:]
    return red or Back(lane, "the new tests pass already, so they say nothing about the change")
