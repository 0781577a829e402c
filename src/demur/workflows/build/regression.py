"""The phase that keeps proven reproductions as tests, which the repair then has to pass."""

from msgspec.structs import replace

from demur.core.build import Lane
from demur.core.finding import Finding
from demur.core.pin import Tree
from demur.core.rules.resolution import is_proven
from demur.experiments.checks import checks_for, is_suite
from demur.experiments.compare import CouldNotRun, Tests, compare, tests_for
from demur.experiments.red_tests import NotRed, red_tests, turns_green
from demur.experiments.reproduction import Refused, fix_edits
from demur.pipeline.shown_code import tests_keeping
from demur.repo.commits import write_tree
from demur.repo.pin import Change, tree_of
from demur.sandbox.runner import Runner
from demur.views.text import count
from demur.workflows.build.results import Passed, sent_back
from demur.workflows.build.stages import Stages
from demur.workflows.build.state import BuildState


def reproduced(state: BuildState) -> list[Finding]:
    """The proven findings for which the last review failed."""
    if not (facts := state.case.latest("review")):
        return []
    failing = {raised.id for raised in state.case.outcome(facts).objections if raised.effect == "fail"}
    return [finding for finding in facts.findings if finding.id in failing and is_proven(finding)]


def keep_tests(state: BuildState, stages: Stages, runner: Runner, lane: Lane) -> Passed:
    """They are frozen, unless the project's linters object to them: the writer must then be free to mend that."""
    start, kept, left_out = lane.head, 0, []
    for finding in reproduced(state):
        if added := _with_test(state, stages, runner, lane, finding):
            kept, lane = kept + (added.head != lane.head), added
        else:
            left_out.append(finding.id)
    if kept and not _upsets_a_linter(stages.change(start, lane.head), runner):
        lane = replace(lane, frozen=lane.head)
    note = count(kept, "test") + (f"; the project's tests cannot run {', '.join(left_out)}" if left_out else "")
    return Passed(lane, note)


def _with_test(state: BuildState, stages: Stages, runner: Runner, lane: Lane, finding: Finding) -> Lane | None:
    """The lane with the first form of the test that the project's own runner shows to be right."""
    repository = state.repository
    for files in tests_keeping(repository, Tree(tree_of(repository, lane.head)), finding):
        if not files:  # an earlier round has added them
            return lane if finding.carried else None
        head = state.commit(lane, write_tree(repository, files, lane.head), f"Test for: {finding.title}")
        change = stages.change(lane.head, head)
        if not sent_back(lane, stages.scan(change)) and (red := _fails_until_fixed(change, runner, finding)):
            return replace(lane, head=head, red=lane.red | red)
    return None


def _fails_until_fixed(change: Change, runner: Runner, finding: Finding) -> dict[str, str]:
    """The change's tests that fail now, provided that they pass with the finding's fix, if that was proven."""
    suites, proof = tests_for(change, runner), finding.proof
    try:
        red = red_tests(change, suites)
        if finding.reproduction and proof and proof.flips == "fix" and not proof.breaks:
            fixed = change.head.edited(*fix_edits(change.repository, change.head, finding.reproduction))
            return red if turns_green(change, suites, red, fixed, f"the test for {finding.id} with its fix") else {}
    except (NotRed, CouldNotRun, Refused):
        return {}
    return red


def _upsets_a_linter(change: Change, runner: Runner) -> bool:
    linters = (Tests(runner, check) for check in checks_for(change, runner.policy) if not is_suite(check))
    differences = (compare(change.base, change.head, linter) for linter in linters)
    return any(difference.could_not_run or difference.is_worse for difference in differences)
