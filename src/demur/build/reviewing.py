"""The review roles. Each is one fresh seat of the ordinary panel, with its own question and only its own diff."""

import dataclasses
from collections.abc import Callable, Iterator

import msgspec
from msgspec.structs import replace

from demur.build.asking import task_text
from demur.build.deviations import deviations_of
from demur.build.results import Back, Passed, Stop
from demur.build.site import Site
from demur.build.table import Phase, prompts, table
from demur.evidence.blame import failures, is_sound, passes
from demur.evidence.checks import checks_for, is_suite
from demur.evidence.results import gather
from demur.evidence.suite import run_check
from demur.execution.bench import Bench
from demur.kernel.paths import is_oracle, stays_inside
from demur.panel.briefs import fence
from demur.panel.dossier import Focus
from demur.panel.hearing import hear_panel
from demur.panel.reports import object_in
from demur.panel.summons import summon
from demur.pipeline.stages import first_facts
from demur.records.build import Build, Cheat, Lane, PhaseReview
from demur.records.finding import Finding
from demur.records.objection import Objection, objection
from demur.records.outcome import Facts
from demur.records.pin import Edit
from demur.records.policy import SeatPlan
from demur.records.runs import Evidence

_MOST_CHEATS = 5
_APPEND = "@@ append\n"


def review(site: Site, lane: Lane, phase: Phase) -> Passed | Back:
    facts, reports, bench = _heard(site, lane, phase)
    if back := _for_findings(lane, facts):
        return back
    cheats = [cheat for report in reports for cheat in report.cheats or ()][:_MOST_CHEATS] if lane.red else []
    green = [cheat for cheat in cheats if phase.back == "test" and _passes(bench, lane, cheat)]
    if green and not lane.was_cheated:
        cause = f"the tests pass with a wrong implementation: {green[0].title}"
        return Back(replace(lane, was_cheated=True), cause, "\n\n".join(task_text(cheat)[-6000:] for cheat in green))
    # A correct program is green too, so after one return this is only a note.
    notes = [
        objection("cheat_survived", f"the tests pass with: {each.title}", "Check that it is wrong.") for each in green
    ]
    return Passed(lane, f"{len(cheats) - len(green)} of {len(cheats)} cheats caught" if cheats else "", _batched(notes))


def advise(site: Site, lane: Lane, phase: Phase) -> Passed | Back:
    found = deviations_of(site, lane)
    listed = "\n".join(found.material)
    advice = ""
    if found.material:
        facts, reports, _ = _heard(site, lane, phase, listed)
        if back := _for_findings(lane, facts):
            return back
        advice = next((f"; the reviewer advises: {report.advice}" for report in reports if report.advice), "")
    action = "Accept or refuse it with `demur decide`; then `demur resume`."
    batch = [objection("deviation", f"{lane.task} {each}{advice}", action, subject=each) for each in found.material]
    batch += [objection("as_built", f"{lane.task} {each}", "Nothing to do.") for each in found.mechanical]
    return Passed(lane, f"{len(found.material)} to decide", _batched(batch))


def finding_text(finding: Finding) -> str:
    lines = [f"{finding.path}:{finding.line} {finding.title}", f"Expected: {finding.expected}"]
    lines += [f"Actual: {finding.actual}", f"Suggested: {finding.minimal_fix}"]
    if finding.reproduction and finding.evidence == "reproduced":
        lines += [f"This must come to exit 0, as it is: {task_text(replace(finding.reproduction, fix=None))}"]
    return "\n".join(lines)


def _for_findings(lane: Lane, facts: Facts) -> Back | None:
    serious = {raised.id for raised in facts.objections if raised.code in ("finding_confirmed", "finding_unverified")}
    findings = [finding for finding in facts.findings if finding.id in serious]
    return Back(lane, findings[0].title, "\n\n".join(map(finding_text, findings))) if findings else None


def _heard(site: Site, lane: Lane, phase: Phase, extra: str = "") -> tuple[Facts, list[PhaseReview], Bench]:
    source = table().phases[phase.back or ""]
    is_document = bool(source.file)
    start = site.build.base if is_document else lane.start
    sitting = site.between(start, lane.head, None if source.does == "spec" else site.contract_for(lane))
    bench, facts, task = sitting.bench, first_facts(sitting, "check"), site.task_of(lane)
    if is_document:  # the other documents stay in the folder, as context
        own = site.path_of(source.file or "")
        facts = replace(facts, files=tuple(file for file in facts.files if file.path == own))
    summons = summon(bench, facts, "M", 1)
    focus = Focus(lane.phase or "", "\n\n".join(_question(site, lane, phase, extra)), PhaseReview)
    summons = dataclasses.replace(summons, plans=[SeatPlan((phase.lens,))], focus=focus, pictures=(), must_see=False)
    evidence = gather(bench) if source.does == "code" and (task or lane.frozen) else Evidence()
    facts = replace(facts, pin=replace(facts.pin, authors=summons.authors), checks=evidence.summaries)
    facts = hear_panel(bench, facts, evidence, summons, "", "always", sitting.settle)
    site.pay(facts.seats)
    if missing := [o for o in facts.objections if o.effect == "incomplete" and o.code != "finding_unverified"]:
        raise Stop(missing)
    answers = (a.answer for seat in facts.seats if seat.role == "discover" for a in seat.attempts if not a.failure)
    return facts, [msgspec.convert(object_in(answer), PhaseReview) for answer in answers], bench


def _question(site: Site, lane: Lane, phase: Phase, extra: str) -> Iterator[str]:
    task = site.task_of(lane)
    yield prompts()[lane.phase or ""].strip()
    yield f"The work was asked for in these words:\n\n{fence('request', site.build.request)}"
    if task:
        yield f"This part of it is:\n\n{fence('task', task_text(task))}"
        yield prompts()["challenge"] * task.challenge
    if phase.back == "test":
        yield f"How the tests fail now:\n\n{fence('failures', task_text(dict(list(lane.red.items())[:20])))}"
    yield fence("departures", extra) if extra else ""


def _passes(bench: Bench, lane: Lane, cheat: Cheat) -> bool:
    """Whether the cheat turns the suite green."""
    if not all(stays_inside(file.path) and not is_oracle(file.path) for file in cheat.files):
        return False
    change, edits = bench.change, []
    for file in cheat.files:
        old = (change.repository.text(change.head, file.path) or "") + "\n" if file.content.startswith(_APPEND) else ""
        edits.append(Edit(file.path, (old + file.content.removeprefix(_APPEND)).encode()))
    green: set[str] = set()
    for check in filter(is_suite, checks_for(bench)):
        run = run_check(bench, check, change.head.edited(*edits), untrusted=True, label=f"the cheat: {cheat.title}")
        if run.run.problem:  # a cheat that was not run has not been caught
            message = f"a cheat could not be run: {run.run.problem}"
            raise Stop([objection("tests_not_run", message, "Run `demur doctor`, then `demur resume`.")])
        if not is_sound(run) or failures(run).keys() - failures(run_check(bench, check, change.base)).keys():
            return False
        green |= passes(run) | {check.name}
    return lane.red.keys() <= green


def _batched(objections: list[Objection]) -> Callable[[Build], Build]:
    return lambda build: replace(build, batch=(*build.batch, *objections))
