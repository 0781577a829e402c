"""Walk a lane through its phases, as the table says."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from demur.core.build import Build, Lane, Step
from demur.core.objection import objection
from demur.core.outcome import EscalationReason
from demur.core.rules.rounds import escalation
from demur.core.rules.tier import risk_of
from demur.workflows.build import coding, drafting, ending, reviewing, testing
from demur.workflows.build.deviations import deviations_of
from demur.workflows.build.results import Back, Passed, Stop
from demur.workflows.build.site import Site, with_lane
from demur.workflows.build.table import Phase, table
from demur.workflows.build.tasks import run_tasks

_MOST_RETRIES, _MOST_IN_A_TASK = 3, 6


def walk(site: Site, phases: Sequence[str], lane: Lane) -> Lane:
    """Raises Stop when the lane cannot go on by itself. Every step is saved before the next begins."""
    while lane.phase:
        _check_stall(site, lane.task)
        name, phase = lane.phase, table().phases[lane.phase]
        following = next(iter(phases[phases.index(name) + 1 :]), None)
        if phase.when and not _CONDITIONS[phase.when](site, lane):
            lane = replace(lane, phase=following)
            continue
        try:
            _check_cost(site)
            with site.bench.progress.step(" ".join(filter(None, (lane.task, name)))):
                result = _KINDS[phase.does](site, lane, phase)
        except Stop as stop:
            if phase.does != "tasks":  # whose lanes have each saved their own stop
                step = Step(name, stop.status, lane.task or None)
                site.update(partial(_stepped, replace(lane, is_asking=stop.asks), step))
            raise
        counted = phase.prompt or name
        lane = replace(result.lane, answer=None, attempts=lane.attempts | {counted: lane.attempts.get(counted, 0) + 1})
        if isinstance(result, Passed):
            lane = replace(lane, phase=following, feedback="")
            _record(site, lane, Step(name, "passed", lane.task or None, result.note), result.keep)
        else:
            lane = _send_back(site, lane, result, result.to or phase.back or name)
    site.update(lambda build: with_lane(build, lane))
    return lane


def _send_back(site: Site, lane: Lane, back: Back, target: str) -> Lane:
    step = Step(lane.phase or "", "failed", lane.task or None, back.cause)
    earlier = lane.causes.get(target, ())
    causes = lane.causes | {target: (*earlier, back.cause)} if back.counts else lane.causes
    repeated = back.counts and back.cause in earlier
    spent = len(causes.get(target, ())) > _MOST_RETRIES or sum(map(len, causes.values())) > _MOST_IN_A_TASK
    feedback = f"{back.cause}\n\n{back.detail}".strip()
    lane = replace(lane, phase=target, causes=causes, feedback=feedback, is_asking=repeated or spent)
    _record(site, lane, step, lambda build: build)
    return lane


def _check_stall(site: Site, task: str) -> None:
    """By what was saved, so that a crash before the question is put buys no further attempt."""
    lane = site.build.lanes.get(task)
    step = next((step for step in reversed(site.build.steps) if (step.task or "") == task), None)
    if not (lane and lane.is_asking and step and step.status == "failed" and step.note):
        return
    action = "Say how to go on with `demur decide directed --reason ...`, then `demur resume`."
    detail = lane.feedback.removeprefix(step.note).strip()
    blocker = objection("build_stopped", f"{task} {step.name}: {step.note}".strip(), action, detail=detail)
    repeated = lane.causes.get(lane.phase or "", ()).count(step.note) > 1
    reason: EscalationReason = "same_cause" if repeated else "budget_spent"
    raise Stop([blocker], escalation(reason, [blocker], site.bench.policy.review.language, is_build=True), asks=True)


def _record(site: Site, lane: Lane, step: Step, keep: Callable[[Build], Build]) -> None:
    site.update(lambda build: _stepped(lane, step, keep(build)))
    mark = "✓" if step.status == "passed" else "↩"
    site.bench.progress.say(" ".join(filter(None, (mark, step.task, step.name, step.note and f"· {step.note}"))))


def _stepped(lane: Lane, step: Step, build: Build) -> Build:
    """A step that was only waiting gives way to its end."""

    def is_replaced(old: Step) -> bool:
        waited = old.status in ("pending", "incomplete") or (old.name == "finish" and old is build.steps[-1])
        return waited and (old.name, old.task) == (step.name, step.task)

    return replace(with_lane(build, lane), steps=(*(old for old in build.steps if not is_replaced(old)), step))


def _check_cost(site: Site) -> None:
    cap = site.bench.policy.build.max_cost
    if site.build.cost and site.build.cost >= cap:
        message = f"the build has cost ${site.build.cost:.2f}, and its cap is ${cap:.2f}"
        raise Stop([objection("budget_exhausted", message, "Raise `build.max_cost` in a --config file, and resume.")])


def _tasks(site: Site, lane: Lane, _: Phase) -> Passed:
    site.update(lambda build: with_lane(build, lane))
    return run_tasks(site, partial(walk, site, site.pattern.each_task))


_KINDS: dict[str, Callable[[Site, Lane, Phase], Passed | Back]] = {
    "document": drafting.document,
    "spec": drafting.spec,
    "plan": drafting.plan,
    "approve": drafting.approve,
    "tasks": _tasks,
    "test": testing.test,
    "code": coding.code,
    "gate": coding.gate,
    "review": reviewing.review,
    "advise": reviewing.advise,
    "preview": ending.preview,
    "experiment": ending.experiment,
    "finish": ending.finish,
}
_CONDITIONS: dict[str, Callable[[Site, Lane], bool]] = {
    "no contract": lambda site, _: not site.build.contract or "spec" in site.build.documents,
    "own spec": lambda site, _: "spec" in site.build.documents,
    "not prose": lambda _, lane: not lane.is_prose,
    "sent back": lambda _, lane: bool(lane.feedback),
    "high risk": lambda site, lane: risk_of(site.files_between(lane.start, lane.head))[0] == "high",
    "deviated": lambda site, lane: any(deviations_of(site, lane)),
}
