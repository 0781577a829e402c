"""The code phase, which may not touch the tests, and the hard gate after it."""

from collections.abc import Iterator

from msgspec.structs import replace

from demur.core.build import Lane, Work
from demur.experiments.checks.suite import failures, passes
from demur.repo.pin import Change
from demur.stacks import kind_of
from demur.workflows.build.asking import ask_writer
from demur.workflows.build.checking import checked, scanned
from demur.workflows.build.feedback import sent_back
from demur.workflows.build.results import Back, Passed, Stop
from demur.workflows.build.site import Site
from demur.workflows.build.table import Phase


def code(site: Site, lane: Lane, _: Phase) -> Passed | Back:
    if isinstance(done := ask_writer(site, lane, Work), Back):
        return done
    head = site.commit(lane, done.tree, done.report.summary)
    sitting = site.between(lane.head, head)
    change = sitting.bench.change
    if not change.files:
        return Back(lane, "the code phase changed nothing", done.report.summary)
    if touched := list(_frozen_touched(site, lane, change)):
        return Back(lane, f"the code phase changed {touched[0]}, which is frozen")
    if back := sent_back(lane, scanned(sitting)):
        return back
    has_test_phase = "test" in site.pattern.phases or bool(lane.task)
    if lane.is_prose and has_test_phase and any(file.kind == "code" for file in change.files):
        return Back(replace(lane, is_prose=False), "it changes code, so it needs tests first", to="test", counts=False)
    return Passed(replace(lane, head=head, declared=(*lane.declared, *done.report.deviations)), done.report.summary)


def gate(site: Site, lane: Lane, _: Phase) -> Passed | Back:
    """Types, lint, tests and the oracle guard, against the frozen tests."""
    objections, evidence = checked(site.between(lane.frozen or lane.start, lane.head))
    green = {name for suite in evidence.head for name in passes(suite)}
    green |= {suite.check for suite in evidence.head if suite.run.exit_code == 0 and suite.tests is None}
    failing = {name: case for suite in evidence.head for name, case in failures(suite).items()}
    if still := [name for name in lane.red if name not in green]:
        detail = "\n\n".join(f"{name}\n{failing[name].message}" for name in still[:5] if name in failing)
        return Back(lane, f"still failing: {', '.join(still[:5])}", detail)
    if back := sent_back(lane, objections):
        return back
    if unchecked := [raised for raised in objections if raised.effect == "incomplete"]:
        raise Stop(unchecked)
    return Passed(lane, f"{sum(summary.passed for summary in evidence.summaries)} tests pass")


def _frozen_touched(site: Site, lane: Lane, change: Change) -> Iterator[str]:
    """New tests may be added. In a repair, so may the change's own be put right: the finish replays the base's."""
    lanes = [each for each in site.build.lanes.values() if each.frozen]
    frozen = {file.path for each in lanes for file in site.files_between(each.start, each.frozen or each.start)}
    for file in change.files:
        is_document = file.path.startswith(site.path_of(""))
        is_old_test = file.old_path and kind_of(file.old_path) == "test"
        may_be_mended = lane.phase == "repair" and file.old_path not in frozen
        if is_document or (is_old_test and not may_be_mended):
            yield file.path
