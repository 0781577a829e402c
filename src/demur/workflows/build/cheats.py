"""Run the wrong implementations that review-test wrote, to see whether the new tests catch them."""

from collections.abc import Iterable

from demur.core.build import Cheat, Lane, PhaseReview
from demur.core.pin import Edit
from demur.core.report import NewFile
from demur.core.rules.paths import stays_inside
from demur.experiments import red_tests
from demur.experiments.compare import CouldNotRun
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
    change, label = bench.change, f"the cheat: {cheat.title}"
    variant = change.head.edited(*(_edit(change, file) for file in cheat.files))
    try:
        return red_tests.turns_green(change, red_tests.tests_for(change, bench.runner), lane.red, variant, label)
    except CouldNotRun as error:  # a cheat that was not run has not been caught
        raise not_run("tests_not_run", f"a cheat could not be run: {error.problem}") from error


def _edit(change: Change, file: NewFile) -> Edit:
    if not file.content.startswith(_APPEND):
        return Edit(file.path, file.content.encode())
    old = change.repository.text(change.head, file.path) or ""
    return Edit(file.path, f"{old}\n{file.content.removeprefix(_APPEND)}".encode())
