"""The test phase: only tests may change, and they must fail for the reason intended."""

from msgspec.structs import replace

from demur.core.build import Lane, Work
from demur.core.objection import objection
from demur.experiments.compare import CouldNotRun
from demur.experiments.red_tests import NotRed, red_tests, tests_for
from demur.experiments.replay import guard_oracle
from demur.workflows.build.asking import ask_writer
from demur.workflows.build.checking import scanned
from demur.workflows.build.feedback import not_run, sent_back
from demur.workflows.build.results import Back, Passed, Stop
from demur.workflows.build.site import Site
from demur.workflows.build.stubs import is_stub
from demur.workflows.build.table import Phase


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
    if back := sent_back(lane, [*scanned(sitting), *guard_oracle(change)]):
        return back
    if not (suites := tests_for(change, sitting.bench.runner)):
        action = "Set `tests.command` in demur.toml, and start again."
        raise Stop([objection("tests_not_run", "no test command was found, so no test can be seen to fail", action)])
    try:
        red = red_tests(change, suites)
    except NotRed as error:
        return Back(lane, error.cause, error.detail)
    except CouldNotRun as error:
        raise not_run("tests_not_run", error.cause) from error
    return Passed(replace(lane, head=head, frozen=head, red=red), f"{len(red)} red")
