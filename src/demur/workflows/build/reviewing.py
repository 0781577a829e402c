"""The review roles. Each is one fresh seat of the ordinary panel, with its own question and only its own diff."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from demur.core.build import Lane, PhaseReview
from demur.core.calls import Usage
from demur.core.finding import Finding
from demur.core.objection import Objection, objection
from demur.core.outcome import Facts
from demur.core.policy import SeatPlan
from demur.core.runs import Evidence
from demur.experiments.reproduction import attempt, prove
from demur.experiments.results import gather
from demur.panel.prompts import fence
from demur.panel.reports import object_in
from demur.panel.run import run_panel
from demur.panel.selection import Focus, select_panel
from demur.pipeline.stages import first_facts
from demur.sandbox.bench import Bench
from demur.workflows.build.cheats import cheats_in, turns_green
from demur.workflows.build.deviations import deviations_of
from demur.workflows.build.feedback import finding_text, json_text, sent_back_for
from demur.workflows.build.results import Back, Passed, Stop, batching
from demur.workflows.build.site import Site, paid_attempts
from demur.workflows.build.table import Phase, prompts, table

_TO_MEND = ("finding_confirmed", "finding_unverified")
_TO_DECIDE = ("finding_disputed", "design_change")
_DECIDE = "Accept or refuse it with `demur decide`; then `demur resume`."


class _Heard(NamedTuple):
    bench: Bench
    reports: list[PhaseReview]
    to_mend: list[Finding]
    to_decide: list[Objection]


def review(site: Site, lane: Lane, phase: Phase) -> Passed | Back:
    heard = _hear(site, lane, phase)
    if back := sent_back_for(lane, heard.to_mend):
        return back
    cheats = cheats_in(heard.reports) if lane.red and phase.back == "test" else []
    green = [cheat for cheat in cheats if turns_green(heard.bench, lane, cheat)]
    if green and not lane.was_cheated:
        cause = f"the tests pass with a wrong implementation: {green[0].title}"
        return Back(replace(lane, was_cheated=True), cause, "\n\n".join(json_text(cheat)[-6000:] for cheat in green))
    # A correct program is green too, so after one return this is only a note.
    notes = [objection("cheat_survived", f"the tests pass with: {c.title}", "Check that it is wrong.") for c in green]
    tally = f"{len(cheats) - len(green)} of {len(cheats)} cheats caught" if cheats else ""
    return Passed(lane, tally, batching([*heard.to_decide, *notes]))


def advise(site: Site, lane: Lane, phase: Phase) -> Passed | Back:
    mechanical, material = deviations_of(site, lane)
    batch = [objection("as_built", f"{lane.task} {each}", "Nothing to do.") for each in mechanical]
    if material:
        heard = _hear(site, lane, phase, "\n".join(material))
        if back := sent_back_for(lane, heard.to_mend):
            return back
        advice = next((f"; the reviewer advises: {report.advice}" for report in heard.reports if report.advice), "")
        batch += [objection("deviation", f"{lane.task} {each}{advice}", _DECIDE, subject=each) for each in material]
        batch += heard.to_decide
    return Passed(lane, f"{len(material)} to decide", batching(batch))


def _hear(site: Site, lane: Lane, phase: Phase, departures: str = "") -> _Heard:
    source = table().phases[phase.back or ""]
    start = site.build.base if source.file else lane.start
    sitting = site.between(start, lane.head, None if source.does == "spec" else site.contract_for(lane))
    bench, facts = sitting.bench, first_facts(sitting, "check")
    if source.file:  # it is read even if the policy leaves out docs/; the other documents are only context
        own = (file for file in facts.files if file.path == site.path_of(source.file))
        facts = replace(facts, files=tuple(replace(file, not_reviewed=None) for file in own))
    focus = Focus(lane.phase or "", "\n\n".join(_question(site, lane, phase, departures)), PhaseReview)
    summons = dataclasses.replace(
        select_panel(bench.change, bench.policy, facts, "M", 1, bench.progress),
        plans=[SeatPlan((phase.lens,))],
        focus=focus,
        pictures=(),
        must_see=False,
    )
    evidence = (
        gather(bench.change, bench.runner) if source.does == "code" and (lane.task or lane.frozen) else Evidence()
    )
    facts = replace(facts, pin=replace(facts.pin, authors=summons.authors), checks=evidence.summaries)
    facts = run_panel(
        bench.change,
        bench.runner,
        summons,
        facts,
        partial(prove, bench.change, bench.runner, evidence),
        partial(attempt, bench.runner),
    )
    site.pay(facts.seats)
    site.log_spending(sum((attempt.usage for attempt in paid_attempts(facts.seats)), Usage()))
    return _sorted_out(bench, lane, facts)


def _sorted_out(bench: Bench, lane: Lane, facts: Facts) -> _Heard:
    if missing := [o for o in facts.objections if o.effect == "incomplete" and o.code != "finding_unverified"]:
        raise Stop(missing)
    attempts = (attempt for seat in facts.seats if seat.role == "discover" for attempt in seat.attempts)
    reports = [msgspec.convert(object_in(attempt.answer), PhaseReview) for attempt in attempts if not attempt.failure]
    findings = {finding.id: finding for finding in facts.findings}
    to_mend = [findings[raised.id] for raised in facts.objections if raised.code in _TO_MEND]
    to_decide = [_held_over(lane, o, findings[o.id]) for o in facts.objections if o.code in _TO_DECIDE]
    return _Heard(bench, reports, to_mend, to_decide)


def _held_over(lane: Lane, raised: Objection, finding: Finding) -> Objection:
    """Under an id of its own and with both sides, since the finish numbers its findings afresh."""
    sides = [finding_text(finding)]
    if opinion := finding.opinion:
        sides.append(f"The verifier says {opinion.judgement.resolution}: {opinion.judgement.reason}")
    return objection(
        raised.code,
        f"{lane.task} {lane.phase}: {raised.message}".strip(),
        _DECIDE,
        path=raised.path,
        line=raised.line,
        subject=f"{lane.phase} {finding.quote} {finding.title}",
        detail="\n\n".join(sides),
    )


def _question(site: Site, lane: Lane, phase: Phase, departures: str) -> Iterator[str]:
    yield prompts()[lane.phase or ""].strip()
    yield f"The work was asked for in these words:\n\n{fence('request', site.build.request)}"
    if task := site.task_of(lane):
        yield f"This part of it is:\n\n{fence('task', json_text(task))}"
        if task.challenge:
            yield prompts()["challenge"]
    if phase.back == "test":
        yield f"How the tests fail now:\n\n{fence('failures', json_text(dict(list(lane.red.items())[:20])))}"
    if departures:
        yield fence("departures", departures)
