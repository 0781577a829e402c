"""Take a lane (the build itself, or one of its tasks) through its phases, forwards and back, as table.toml says."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from msgspec.structs import replace

from demur.core.build import Build, Lane, Step
from demur.core.objection import objection
from demur.core.outcome import EscalationReason
from demur.core.rules.rounds import escalation
from demur.core.rules.tier import risk_of
from demur.sandbox.runner import Runner
from demur.workflows.build import coding, documents, finishing, regression, reviewing
from demur.workflows.build.deviations import deviations_of
from demur.workflows.build.results import Passed, SentBack, Stopped
from demur.workflows.build.stages import Stages
from demur.workflows.build.state import BuildState, with_lane
from demur.workflows.build.table import Phase, table
from demur.workflows.build.tasks import run_tasks
from demur.workflows.build.writer import Writer

_MOST_RETRIES, _MOST_IN_A_TASK = 3, 6


@dataclass(frozen=True)
class Router:
    _state: BuildState
    _writer: Writer
    _stages: Stages
    _runner: Runner

    def walk(self, phases: Sequence[str], lane: Lane) -> Lane:
        """Raises Stopped when the lane cannot go on by itself. Every step is saved before the next begins."""
        while lane.phase:
            self._check_stall(lane.task)
            name, phase = lane.phase, table().phases[lane.phase]
            following = dict(pairwise(phases)).get(name)
            if phase.when and not self._holds(phase.when, lane):
                lane = replace(lane, phase=following)
                continue
            try:
                with self._runner.progress.step(" ".join(filter(None, (lane.task, name)))):
                    result = self._run(lane, phase)
            except Stopped as stop:
                if phase.does != "tasks":  # whose lanes have each saved their own stop
                    step = Step(name, stop.status, lane.task or None)
                    self._state.update(partial(_with_step, replace(lane, is_asking=stop.asks), step))
                raise
            counted = phase.prompt or name
            attempts = lane.attempts | {counted: lane.attempts.get(counted, 0) + 1}
            lane = replace(result.lane, answer=None, attempts=attempts)
            if isinstance(result, Passed):
                lane = replace(lane, phase=following, feedback=lane.feedback if phase.does == "keep" else "")
                self._record(lane, Step(name, "passed", lane.task or None, result.note), result.keep)
            else:
                lane = self._send_back(lane, result, result.to or phase.back or name)
        self._state.update(lambda build: with_lane(build, lane))
        return lane

    def _run(self, lane: Lane, phase: Phase) -> Passed | SentBack:
        state, writer, stages, runner = self._state, self._writer, self._stages, self._runner
        kinds: dict[str, Callable[[], Passed | SentBack]] = {
            "document": lambda: documents.document(state, writer, lane, phase),
            "spec": lambda: documents.spec(state, writer, lane, phase),
            "plan": lambda: documents.plan(state, writer, lane, phase),
            "approve": lambda: documents.approve(state, lane, phase),
            "tasks": lambda: self._run_tasks(lane),
            "test": lambda: coding.test(state, writer, stages, runner, lane),
            "code": lambda: coding.code(state, writer, stages, lane),
            "keep": lambda: regression.keep_tests(state, stages, runner, lane),
            "check": lambda: coding.check(stages, lane),
            "review": lambda: reviewing.review(state, stages, runner, lane, phase),
            "advise": lambda: reviewing.advise(state, stages, lane, phase),
            "preview": lambda: finishing.preview(stages, runner, lane),
            "experiment": lambda: finishing.experiment(state, stages, runner, lane),
            "finish": lambda: finishing.finish(state, stages, lane),
        }
        return kinds[phase.does]()

    def _holds(self, condition: str, lane: Lane) -> bool:
        build = self._state.build
        conditions: dict[str, Callable[[], bool]] = {
            "no contract": lambda: not build.contract or "spec" in build.documents,
            "own spec": lambda: "spec" in build.documents,
            "not prose": lambda: not lane.is_prose,
            "sent back": lambda: bool(lane.feedback),
            "reproduced": lambda: bool(lane.feedback and regression.reproduced(self._state)),
            "high risk": lambda: risk_of(self._stages.change(lane.start, lane.head).files)[0] == "high",
            "deviated": lambda: any(deviations_of(self._state, self._stages, lane)),
        }
        return conditions[condition]()

    def _run_tasks(self, lane: Lane) -> Passed:
        self._state.update(lambda build: with_lane(build, lane))
        pattern = self._state.pattern
        width = self._runner.policy.build.width if pattern.at_once else 1
        return run_tasks(self._state, self._stages, partial(self.walk, pattern.each_task), width, self._runner.progress)

    def _send_back(self, lane: Lane, back: SentBack, target: str) -> Lane:
        step = Step(lane.phase or "", "failed", lane.task or None, back.cause)
        earlier = lane.causes.get(target, ())
        causes = lane.causes | {target: (*earlier, back.cause)} if back.counts else lane.causes
        repeated = back.counts and back.cause in earlier
        spent = len(causes.get(target, ())) > _MOST_RETRIES or sum(map(len, causes.values())) > _MOST_IN_A_TASK
        feedback = f"{back.cause}\n\n{back.detail}".strip()
        lane = replace(lane, phase=target, causes=causes, feedback=feedback, is_asking=repeated or spent)
        self._record(lane, step, lambda build: build)
        return lane

    def _check_stall(self, task: str) -> None:
        """Ask a person if the retries are spent. It reads the saved state, so that a crash grants no extra try."""
        lane = self._state.build.lanes.get(task)
        step = next((step for step in reversed(self._state.build.steps) if (step.task or "") == task), None)
        if not (lane and lane.is_asking and step and step.status == "failed" and step.note):
            return
        action = "Say how to go on with `demur decide directed --reason ...`, then `demur resume`."
        detail = lane.feedback.removeprefix(step.note).strip()
        blocker = objection("build_stopped", f"{task} {step.name}: {step.note}".strip(), action, detail=detail)
        repeated = lane.causes.get(lane.phase or "", ()).count(step.note) > 1
        reason: EscalationReason = "same_cause" if repeated else "budget_spent"
        language = self._runner.policy.review.language
        raise Stopped([blocker], escalation(reason, [blocker], language, is_build=True), asks=True)

    def _record(self, lane: Lane, step: Step, keep: Callable[[Build], Build]) -> None:
        self._state.update(lambda build: _with_step(lane, step, keep(build)))
        mark = "✓" if step.status == "passed" else "↩"
        self._runner.progress.say(" ".join(filter(None, (mark, step.task, step.name, step.note and f"· {step.note}"))))


def _with_step(lane: Lane, step: Step, build: Build) -> Build:
    """The build with this step added, in the place of an earlier entry that only said it was waiting."""

    def is_replaced(old: Step) -> bool:
        waited = old.status in ("pending", "incomplete") or (old.name == "finish" and old is build.steps[-1])
        return waited and (old.name, old.task) == (step.name, step.task)

    return replace(with_lane(build, lane), steps=(*(old for old in build.steps if not is_replaced(old)), step))
