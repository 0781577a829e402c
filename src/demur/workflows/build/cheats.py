"""Run the wrong implementations that review-test wrote, to see whether the new tests catch them."""

from collections.abc import Iterable

from demur.core.build import Cheat, Lane, PhaseReview
from demur.core.pin import Edit
from demur.core.report import NewFile
from demur.core.rules.paths import stays_inside
from demur.experiments.checks import checks_for, is_suite
from demur.experiments.checks.suite import failures, is_sound, passes, run_check
from demur.repo.pin import Change
from demur.sandbox.bench import Bench
from demur.stacks import is_oracle
from demur.workflows.build.feedback import not_run

_MOST_CHEATS = 5
_APPEND = "@@ append\n"


def cheats_in(reports: Iterable[PhaseReview]) -> list[Cheat]:
    """Without those that would edit the tests, which show nothing about them."""
    cheats = (cheat for report in reports for cheat in report.cheats or ())
    fair = [cheat for cheat in cheats if all(stays_inside(f.path) and not is_oracle(f.path) for f in cheat.files)]
    return fair[:_MOST_CHEATS]


def turns_green(bench: Bench, lane: Lane, cheat: Cheat) -> bool:
    change = bench.change
    tree = change.head.edited(*(_edit(change, file) for file in cheat.files))
    green: set[str] = set()
    for check in filter(is_suite, checks_for(bench)):
        suite = run_check(bench, check, tree, untrusted=True, label=f"the cheat: {cheat.title}")
        if suite.run.problem:  # a cheat that was not run has not been caught
            raise not_run("tests_not_run", f"a cheat could not be run: {suite.run.problem}")
        if not is_sound(suite) or failures(suite).keys() - failures(run_check(bench, check, change.base)).keys():
            return False
        green |= passes(suite) | {check.name}
    return lane.red.keys() <= green


def _edit(change: Change, file: NewFile) -> Edit:
    if not file.content.startswith(_APPEND):
        return Edit(file.path, file.content.encode())
    old = change.repository.text(change.head, file.path) or ""
    return Edit(file.path, f"{old}\n{file.content.removeprefix(_APPEND)}".encode())
