"""Compare what a task changed with the files that its plan lists."""

import posixpath
from typing import NamedTuple

from demur.core.build import BuildTask, Lane
from demur.core.pin import ChangedFile
from demur.core.rules.paths import sensitive_area
from demur.stacks import declares_dependencies
from demur.workflows.build.stages import Stages
from demur.workflows.build.state import BuildState

_MOST_MECHANICAL = 2


class Deviations(NamedTuple):
    mechanical: list[str]
    """Small ones, which are only noted."""
    material: list[str]
    """Those that a person must accept."""


def deviations_of(state: BuildState, stages: Stages, lane: Lane) -> Deviations:
    mechanical: list[str] = []
    material: list[str] = []
    declared = list(dict.fromkeys(lane.declared))
    if task := state.task_of(lane):
        planned = {file.path for file in task.files}
        for file in stages.change(lane.start, lane.head).files:
            if file.path in planned:
                continue
            # What the writer declares about a file that is measured anyway is the same deviation.
            declared = [said for said in declared if posixpath.basename(file.path) not in said]
            what = f"{file.change} {file.path}, which its plan does not list"
            if why := _why_material(state, task, file):
                material.append(f"{what} and which {why}")
            elif len(mechanical) >= _MOST_MECHANICAL:
                material.append(f"{what} and which is a third departure")
            else:
                mechanical.append(what)
    return Deviations(mechanical, [*(f"declares: {said}" for said in declared), *material])


def _why_material(state: BuildState, task: BuildTask, file: ChangedFile) -> str | None:
    contract, planned = state.contract, {each.path for each in task.files}
    if area := sensitive_area(file.path):
        return f"concerns {area}"
    if file.kind == "lock" or declares_dependencies(file.path):
        return "declares dependencies"
    if owner := next((each.id for each in state.build.tasks if any(f.path == file.path for f in each.files)), None):
        return f"belongs to {owner}"
    for criterion in contract.criteria if contract else ():
        if any(file.path in text for text in (criterion.text, *(named.text for named in criterion.evidence))):
            return f"{criterion.id} names"
    is_sibling = posixpath.dirname(file.path) in {posixpath.dirname(path) for path in planned}
    return None if file.old_path in planned or is_sibling or file.kind in ("test", "prose") else "is far from its files"
