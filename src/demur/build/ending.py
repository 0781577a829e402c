"""Phases that demur carries out by itself: a preview, experiments, and the final review."""

import re

from msgspec.structs import replace

from demur.build.coding import FOR_A_PERSON, told
from demur.build.drafting import freeze_contract
from demur.build.results import Back, Passed, Stop
from demur.build.reviewing import finding_text
from demur.build.site import Site
from demur.build.table import Phase
from demur.errors import UsageError
from demur.evidence.reproduction import attempt
from demur.pipeline.review import review
from demur.records.build import Build, Lane
from demur.records.contract import Contract, Criterion, Named
from demur.records.events import Ruled
from demur.records.objection import objection
from demur.records.options import Options
from demur.records.outcome import Outcome
from demur.records.policy import Policy
from demur.records.runs import RunJob
from demur.store.state import read_case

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
    run = bench.runner.run(
        RunJob(bench.change.head, command, bench.policy.tests.timeout), "the preview", lambda _: False
    )
    if run.exit_code is None or run.exit_code == 127:
        message = f"the preview could not run: {run.problem or run.output[-200:]}"
        raise Stop([objection("tool_missing", message, "Run `demur doctor`, then `demur resume`.")])
    if run.exit_code:
        return Back(lane, "the preview fails", run.output[-4000:])
    note = objection("as_built", f"`{command}` passed; nothing was applied", "Read it.", detail=run.output)
    return Passed(lane, command, lambda build: replace(build, batch=(*build.batch, note)))


def experiment(site: Site, lane: Lane, _: Phase) -> Passed | Back:
    if not site.build.experiments:
        return Back(lane, "no hypothesis came with an experiment", to="hypothesise")
    bench, results = site.between(lane.start, lane.head).bench, []
    for each in site.build.experiments:
        run = attempt(bench, each, bench.change.head, "an experiment")
        results.append(f"$ {each.command}\n{run.problem or run.output[-3000:]}\n[exit {run.exit_code}]")
    text = "\n\n".join(results)
    return Passed(
        lane, f"{len(results)} run", lambda build: replace(build, documents=build.documents | {"experiment": text})
    )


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
        case=build.branch,
        same_family=site.same_family,
        author=site.writer.family,
    )
    outcome = review(options, bench.progress, build.batch, site.budget)
    site.pay(outcome.seats)
    site.case = read_case(bench.state, build.branch)
    said = next((e for e in reversed(site.case.history) if isinstance(e, Ruled) and e.patch == outcome.pin.patch), None)
    if (
        not (repairs := repairs_for(outcome))
        or (outcome.escalation and not said)
        or (said and said.directive == "reject")
    ):
        raise Stop(outcome=outcome)
    first = next(raised for raised in outcome.objections if raised.effect == "fail")
    return Back(lane, first.message, "\n\n".join(filter(None, (repairs, said.reason if said else ""))), counts=False)


def repairs_for(outcome: Outcome) -> str:
    """What a writer can be asked to mend."""
    findings = {finding.id: finding for finding in outcome.findings}
    failing = (o for o in outcome.objections if o.effect == "fail" and (o.code not in FOR_A_PERSON or o.ruling))
    return "\n\n".join(finding_text(findings[o.id]) if o.id in findings else told([o]) for o in failing)


def _minimal_contract(build: Build) -> Contract:
    """The request, shown by the tests that were red."""
    red = [name for lane in build.lanes.values() for name in lane.red if "::" in name]
    title = build.request.strip().partition("\n")[0]
    return Contract(criteria=(Criterion("AC-1", title, evidence=tuple(Named("test", name) for name in red)),))
