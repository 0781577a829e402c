"""The phases that need no writer: a preview of infrastructure, experiments, and the final review."""

import re

from msgspec.structs import replace

from demur.core.build import Build, Lane
from demur.core.contract import AS_ASKED, Contract, Named
from demur.core.errors import UsageError
from demur.core.events import last_ruling
from demur.core.objection import objection
from demur.core.policy import Policy
from demur.core.runs import RunJob
from demur.experiments.reproduction import attempt
from demur.sandbox.runner import Runner
from demur.workflows.build.documents import freeze_contract
from demur.workflows.build.results import Passed, SentBack, Stopped, deferring, not_run, repairs_for
from demur.workflows.build.stages import Stages
from demur.workflows.build.state import BuildState

_APPLIES = re.compile(
    r"\b(apply|destroy|deploy|up|(un)?install|upgrade|rollback|delete)\b(?!.*--(dry-run|check|preview))"
)


def preview_command(policy: Policy) -> str:
    command = policy.build.preview or ""
    if not command or any(map(_APPLIES.search, re.split(r"[;&|\n]", command))):
        remedy = "Set `build.preview` to one that changes nothing, such as `terraform plan`."
        raise UsageError("The infra pattern needs a preview command, and never applies anything.", remedy)
    return command


def preview(stages: Stages, runner: Runner, lane: Lane) -> Passed | SentBack:
    command = preview_command(runner.policy)
    job = RunJob(stages.change(lane.start, lane.head).head, command, runner.policy.tests.timeout)
    run = runner.run(job, "the preview", lambda _: False)  # never cached: the world that it looks at changes
    if run.exit_code is None or run.exit_code == 127:
        raise not_run("tool_missing", f"the preview could not run: {run.problem or run.output[-200:]}")
    if run.exit_code:
        return SentBack(lane, "the preview fails", run.output[-4000:])
    note = objection("as_built", f"`{command}` passed; nothing was applied", "Read it.", detail=run.output)
    return Passed(lane, command, deferring([note]))


def experiment(state: BuildState, stages: Stages, runner: Runner, lane: Lane) -> Passed | SentBack:
    if not state.build.experiments:
        return SentBack(lane, "no hypothesis came with an experiment", to="hypothesise")
    head, results = stages.change(lane.start, lane.head).head, []
    for each in state.build.experiments:
        run = attempt(runner, each, head, "an experiment")
        if run.problem:  # or a report would be written on hypotheses that nothing tested
            return SentBack(lane, f"an experiment could not be run: {run.problem}", each.command, to="hypothesise")
        results.append(f"$ {each.command}\n{run.output[-3000:]}\n[{run.ending}]")
    document = {"experiment": "\n\n".join(results)}
    return Passed(lane, f"{len(results)} run", lambda build: replace(build, documents=build.documents | document))


def finish(state: BuildState, stages: Stages, lane: Lane) -> SentBack:
    """The full review. It stops the build and never passes, so that `resume` comes back here for later rulings."""
    build = state.build
    if build.pattern != "fix":
        freeze_contract(state, build.contract or _minimal_contract(build))
    outcome = stages.final_review(lane.head)
    said, repairs = last_ruling(state.case.history, outcome.pin.patch), repairs_for(outcome)
    is_rejected = said and said.directive == "reject"
    awaits_a_person = outcome.escalation and not said
    if not repairs or is_rejected or awaits_a_person:
        raise Stopped(outcome=outcome)
    first = next(raised for raised in outcome.objections if raised.effect == "fail")
    return SentBack(lane, first.message, f"{repairs}\n\n{said.reason}" if said else repairs, counts=False)


def _minimal_contract(build: Build) -> Contract:
    """For a build without a spec: its one criterion is the request, and the new tests are the evidence."""
    red = [name for lane in build.lanes.values() for name in lane.red if "::" in name]
    criterion = replace(AS_ASKED, evidence=tuple(Named("test", name) for name in red))
    return Contract(form="prose", criteria=(criterion,), description=build.request)
