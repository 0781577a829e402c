"""Run the plan's tasks, each in a lane of its own, and merge them one by one."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from demur.core.build import Build, Lane, Step, Task
from demur.core.objection import objection
from demur.repo.commits import merged_tree
from demur.sandbox.threads import side_by_side
from demur.stacks import kind_of
from demur.workflows.build.checking import checked
from demur.workflows.build.feedback import sent_back
from demur.workflows.build.results import Passed, Stop
from demur.workflows.build.site import Site, with_lane


def run_tasks(site: Site, walk: Callable[[Lane], Lane]) -> Passed:
    """A task that stops holds up only those that depend on it, so that a person finds one batch of decisions."""
    stops: dict[str, Stop] = {}

    def run(task: Task) -> None:
        try:
            walk(_lane_for(site, task))
        except Stop as stop:
            stops[task.id] = stop

    width = site.bench.policy.build.width if site.pattern.at_once else 1
    while wave := _ready(site.build, stops)[:width]:
        side_by_side(run, wave)
        for task in wave:
            if task.id not in stops and (stop := _merge(site, site.build.lanes[task.id])):
                stops[task.id] = stop
    if stops:
        escalation = next((stop.escalation for stop in stops.values() if stop.escalation), None)
        objections = [raised for stop in stops.values() for raised in stop.objections]
        raise Stop(objections, escalation, any(stop.asks for stop in stops.values()))
    return Passed(site.build.trunk, f"{len(site.build.tasks)} merged")


def _lane_for(site: Site, task: Task) -> Lane:
    head, is_prose = site.build.trunk.head, all(kind_of(file.path) == "prose" for file in task.files)
    fresh = Lane(task.id, head, head, site.pattern.each_task[0], is_prose=is_prose)
    lane = site.build.lanes.get(task.id, fresh)
    if not lane.phase and lane.answer is not None:  # after a conflict, it is done again on top of the others
        return replace(fresh, attempts=lane.attempts, feedback=lane.answer)
    return lane


def _ready(build: Build, stops: dict[str, Stop]) -> list[Task]:
    merged = {name for name, lane in build.lanes.items() if lane.is_merged}
    return [task for task in build.tasks if task.id not in {*merged, *stops} and merged >= set(task.depends_on)]


def _merge(site: Site, lane: Lane) -> Stop | None:
    trunk, head = site.build.trunk, lane.head
    if trunk.head != lane.start:
        if not (tree := merged_tree(site.repository, trunk.head, lane.head)):
            return _conflict(site, lane, "conflicts with the tasks merged before it")
        head = site.commit(trunk, tree, f"Merge {lane.task}", lane.head)
        with site.bench.progress.step(f"{lane.task} merge"):
            objections, _ = checked(site.between(trunk.head, head))
        if unchecked := [raised for raised in objections if raised.effect == "incomplete"]:
            return Stop(unchecked)
        if broken := sent_back(lane, (raised for raised in objections if raised.code == "tests_failed")):
            return _conflict(site, lane, f"breaks a test when it is merged: {broken.cause}")

    def merged(build: Build) -> Build:
        build = with_lane(with_lane(build, replace(trunk, head=head)), replace(lane, is_merged=True))
        return replace(build, steps=(*build.steps, Step("merge", "passed", lane.task)))

    site.update(merged)
    return None


def _conflict(site: Site, lane: Lane, what: str) -> Stop:
    site.update(partial(with_lane, lane=replace(lane, is_asking=True)))
    action = "`demur decide proceed` has it done again on top of them; then `demur resume`."
    return Stop([objection("approval", f"{lane.task} {what}", action)], asks=True)
