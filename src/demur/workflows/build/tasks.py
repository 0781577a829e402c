"""Run the plan's tasks, each in a lane of its own, and merge them one by one."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from demur.core.build import Build, BuildTask, Lane, Step
from demur.core.objection import objection
from demur.repo.commits import merged_tree
from demur.sandbox.progress import Progress
from demur.sandbox.threads import side_by_side
from demur.stacks import kind_of
from demur.workflows.build.results import Passed, Stopped, sent_back
from demur.workflows.build.stages import Stages
from demur.workflows.build.state import BuildState, with_lane


def run_tasks(
    state: BuildState, stages: Stages, walk: Callable[[Lane], Lane], width: int, progress: Progress
) -> Passed:
    """A task that stops holds up only those that depend on it, so that a person finds one batch of decisions."""
    stops: dict[str, Stopped] = {}

    def run(task: BuildTask) -> None:
        try:
            walk(_lane_for(state, task))
        except Stopped as stop:
            stops[task.id] = stop

    while wave := _ready(state.build, stops)[:width]:
        side_by_side(run, wave)
        for task in wave:
            if task.id not in stops and (stop := _merge(state, stages, progress, state.build.lanes[task.id])):
                stops[task.id] = stop
    if stops:
        escalation = next((stop.escalation for stop in stops.values() if stop.escalation), None)
        objections = [raised for stop in stops.values() for raised in stop.objections]
        raise Stopped(objections, escalation, any(stop.asks for stop in stops.values()))
    return Passed(state.build.trunk, f"{len(state.build.tasks)} merged")


def _lane_for(state: BuildState, task: BuildTask) -> Lane:
    head, is_prose = state.build.trunk.head, all(kind_of(file.path) == "prose" for file in task.files)
    fresh = Lane(task.id, head, head, state.pattern.each_task[0], is_prose=is_prose)
    lane = state.build.lanes.get(task.id, fresh)
    if not lane.phase and lane.answer is not None:  # after a conflict, it is done again on top of the others
        return replace(fresh, attempts=lane.attempts, feedback=lane.answer)
    return lane


def _ready(build: Build, stops: dict[str, Stopped]) -> list[BuildTask]:
    merged = {name for name, lane in build.lanes.items() if lane.is_merged}
    return [task for task in build.tasks if task.id not in {*merged, *stops} and merged >= set(task.depends_on)]


def _merge(state: BuildState, stages: Stages, progress: Progress, lane: Lane) -> Stopped | None:
    trunk, head = state.build.trunk, lane.head
    if trunk.head != lane.start:
        if not (tree := merged_tree(state.repository, trunk.head, lane.head)):
            return _conflict(state, lane, "conflicts with the tasks merged before it")
        head = state.commit(trunk, tree, f"Merge {lane.task}", lane.head)
        with progress.step(f"{lane.task} merge"):
            objections, _ = stages.check(stages.change(trunk.head, head))
        if unchecked := [raised for raised in objections if raised.effect == "incomplete"]:
            return Stopped(unchecked)
        if broken := sent_back(lane, (raised for raised in objections if raised.code == "tests_failed")):
            return _conflict(state, lane, f"breaks a test when it is merged: {broken.cause}")

    def merged(build: Build) -> Build:
        build = with_lane(with_lane(build, replace(trunk, head=head)), replace(lane, is_merged=True))
        return replace(build, steps=(*build.steps, Step("merge", "passed", lane.task)))

    state.update(merged)
    return None


def _conflict(state: BuildState, lane: Lane, what: str) -> Stopped:
    state.update(partial(with_lane, lane=replace(lane, is_asking=True)))
    action = "`demur decide proceed` has it done again on top of them; then `demur resume`."
    return Stopped([objection("approval", f"{lane.task} {what}", action)], asks=True)
