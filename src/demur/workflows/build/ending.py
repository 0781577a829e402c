"""Phases that demur carries out by itself: a preview, experiments, and the final review."""

import re

from msgspec.structs import replace

from demur.core.build import Build, Lane
from demur.core.contract import Contract, Criterion, Named
from demur.core.errors import UsageError
from demur.core.objection import objection
from demur.core.options import Options
from demur.core.policy import Policy
from demur.core.runs import RunJob
from demur.experiments.reproduction import attempt
from demur.pipeline.review import review
from demur.repo.store.state import read_case
from demur.workflows.build.drafting import freeze_contract
from demur.workflows.build.feedback import not_run, repairs_for
from demur.workflows.build.results import Back, Passed, Stop, batching
from demur.workflows.build.site import Site
from demur.workflows.build.table import Phase

_APPLIES = re.compile(r"\b(apply|destroy|deploy|up|install|upgrade|delete)\b(?!.*--(dry-run|check|preview))")


def preview_command(policy: Policy) -> str:
    command = policy.build.preview or ""
    if not command or any(map(_APPLIES.search, re.split(r"[;&|\n]", command))):
        remedy = "Set `build.preview` to one that changes nothing, such as `terraform plan`."
        raise UsageError("The infra pattern needs a preview command, and never applies anything.", remedy)
    return command


def preview(site: Site, lane: Lane, _: Phase) -> Passed | Back:
    bench = site.between(lane.start, lane.head).bench
    command = preview_command(bench.policy)
    job = RunJob(bench.change.head, command, bench.policy.tests.timeout)
    run = bench.runner.run(job, "the preview", lambda _: False)  # never cached: the world that it looks at changes
    if run.exit_code is None or run.exit_code == 127:
        raise not_run("tool_missing", f"the preview could not run: {run.problem or run.output[-200:]}")
    if run.exit_code:
        return Back(lane, "the preview fails", run.output[-4000:])
    note = objection("as_built", f"`{command}` passed; nothing was applied", "Read it.", detail=run.output)
    return Passed(lane, command, batching([note]))


def experiment(site: Site, lane: Lane, _: Phase) -> Passed | Back:
    if not site.build.experiments:
        return Back(lane, "no hypothesis came with an experiment", to="hypothesise")
    bench, results = site.between(lane.start, lane.head).bench, []
    for each in site.build.experiments:
        run = attempt(bench.runner, each, bench.change.head, "an experiment")
        if run.problem:  # or a report would be written on hypotheses that nothing tested
            return Back(lane, f"an experiment could not be run: {run.problem}", each.command, to="hypothesise")
        ending = "timed out" if run.timed_out else f"exit {run.exit_code}"
        results.append(f"$ {each.command}\n{run.output[-3000:]}\n[{ending}]")
    document = {"experiment": "\n\n".join(results)}
    return Passed(lane, f"{len(results)} run", lambda build: replace(build, documents=build.documents | document))


def finish(site: Site, lane: Lane, _: Phase) -> Back:
    """The whole review. Only here are rounds spent; and it is never left, so that `resume` picks up later rulings."""
    build, bench = site.build, site.bench
    if build.pattern != "fix":
        freeze_contract(site, build.contract or _minimal_contract(build))
    options = Options(
        cwd=str(site.repository.root),
        base=build.base,
        head=lane.head,
        config=build.config,
        policy_base=build.policy_base,
        case=build.branch,
        same_family=site.same_family,
        author=site.writer.family,
    )
    outcome = review(options, bench.progress, build.batch, site.budget)
    site.pay(outcome.seats)
    site.case = read_case(bench.state, build.branch)
    said, repairs = site.last_say_on(outcome.pin.patch), repairs_for(outcome)
    is_rejected = said and said.directive == "reject"
    awaits_a_person = outcome.escalation and not said
    if not repairs or is_rejected or awaits_a_person:
        raise Stop(outcome=outcome)
    first = next(raised for raised in outcome.objections if raised.effect == "fail")
    return Back(lane, first.message, f"{repairs}\n\n{said.reason}" if said else repairs, counts=False)


def _minimal_contract(build: Build) -> Contract:
    """The request, shown by the tests that were red."""
    red = [name for lane in build.lanes.values() for name in lane.red if "::" in name]
    title = build.request.strip().partition("\n")[0]
    return Contract(criteria=(Criterion("AC-1", title, evidence=tuple(Named("test", name) for name in red)),))
