"""The review phases. Each asks one reviewer its own question, about the diff of one earlier phase."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from demur.core.build import Cheat, Lane, PhaseReview
from demur.core.finding import Finding
from demur.core.objection import Objection, objection
from demur.core.pin import Edit
from demur.core.report import NewFile
from demur.core.rules.paths import stays_inside
from demur.experiments import red_tests
from demur.experiments.compare import CouldNotRun, tests_for
from demur.panel.prompts import fence
from demur.panel.reports import object_in
from demur.panel.selection import Focus
from demur.repo.pin import Change
from demur.sandbox.runner import Runner
from demur.stacks import is_oracle
from demur.workflows.build.deviations import deviations_of
from demur.workflows.build.results import (
    Passed,
    SentBack,
    Stopped,
    deferring,
    finding_text,
    json_text,
    not_run,
    sent_back_for,
)
from demur.workflows.build.stages import Stages
from demur.workflows.build.state import BuildState
from demur.workflows.build.table import Phase, prompts, table

_TO_MEND = ("finding_confirmed", "finding_unverified")
_TO_DECIDE = ("finding_disputed", "design_change", "behaviour_changed")
_DECIDE = "Accept or refuse it with `demur decide`; then `demur resume`."
_MOST_CHEATS = 5
_APPEND = "@@ append\n"


class _PhaseFindings(NamedTuple):
    change: Change
    reports: list[PhaseReview]
    to_mend: list[Finding]
    to_decide: list[Objection]


def review(state: BuildState, stages: Stages, runner: Runner, lane: Lane, phase: Phase) -> Passed | SentBack:
    """A reviewer of tests also writes cheats: wrong implementations, which the new tests should catch."""
    found = _ask(state, stages, lane, phase)
    if back := sent_back_for(lane, found.to_mend):
        return back
    cheats = _cheats_in(found.reports) if lane.red and phase.back == "test" else []
    green = [cheat for cheat in cheats if _turns_green(runner, found.change, lane, cheat)]
    if green and not lane.was_cheated:
        cause = f"the tests pass with a wrong implementation: {green[0].title}"
        detail = "\n\n".join(json_text(cheat)[-6000:] for cheat in green)
        return SentBack(replace(lane, was_cheated=True), cause, detail)
    # The cheat may really be correct, so once the tests have been sent back for one, the next is only a note.
    notes = [objection("cheat_survived", f"the tests pass with: {c.title}", "Check that it is wrong.") for c in green]
    tally = f"{len(cheats) - len(green)} of {len(cheats)} cheats caught" if cheats else ""
    return Passed(lane, tally, deferring([*found.to_decide, *notes]))


def advise(state: BuildState, stages: Stages, lane: Lane, phase: Phase) -> Passed | SentBack:
    """Get advice on where a task left its plan, for a person to decide at the end."""
    mechanical, material = deviations_of(state, stages, lane)
    batch = [objection("as_built", f"{lane.task} {each}", "Nothing to do.") for each in mechanical]
    if material:
        found = _ask(state, stages, lane, phase, "\n".join(material))
        if back := sent_back_for(lane, found.to_mend):
            return back
        advice = next((f"; the reviewer advises: {report.advice}" for report in found.reports if report.advice), "")
        batch += [objection("deviation", f"{lane.task} {each}{advice}", _DECIDE, subject=each) for each in material]
        batch += found.to_decide
    return Passed(lane, f"{len(material)} to decide", deferring(batch))


def _ask(state: BuildState, stages: Stages, lane: Lane, phase: Phase, departures: str = "") -> _PhaseFindings:
    source = table().phases[phase.back or ""]
    start = state.build.base if source.file else lane.start
    change = stages.change(start, lane.head)
    facts = stages.facts(change, "check", None if source.does == "spec" else state.contract_for(lane))
    if source.file:  # it is read even if the policy leaves out docs/; the other documents are only context
        own = (file for file in facts.files if file.path == state.build.path_of(source.file))
        facts = replace(facts, files=tuple(replace(file, not_reviewed=None) for file in own))
    focus = Focus(lane.phase or "", "\n\n".join(_question(state, lane, phase, departures)), PhaseReview)
    with_tests = source.does == "code" and bool(lane.task or lane.frozen)
    facts = stages.ask_reviewer(change, facts, phase.lens, focus, with_tests)
    if missing := [o for o in facts.objections if o.effect == "incomplete" and o.code != "finding_unverified"]:
        raise Stopped(missing)
    attempts = (attempt for seat in facts.seats if seat.role == "discover" for attempt in seat.attempts)
    reports = [msgspec.convert(object_in(attempt.answer), PhaseReview) for attempt in attempts if not attempt.failure]
    findings = {finding.id: finding for finding in facts.findings}
    to_mend = [findings[raised.id] for raised in facts.objections if raised.code in _TO_MEND]
    to_decide = [_deferred(lane, o, findings[o.id]) for o in facts.objections if o.code in _TO_DECIDE]
    return _PhaseFindings(change, reports, to_mend, to_decide)


def _deferred(lane: Lane, raised: Objection, finding: Finding) -> Objection:
    """A disputed finding, kept for a person. It needs an id of its own, since the final review numbers afresh."""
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
        effect=raised.effect,
    )


def _question(state: BuildState, lane: Lane, phase: Phase, departures: str) -> Iterator[str]:
    yield prompts()[lane.phase or ""].strip()
    yield f"The work was asked for in these words:\n\n{fence('request', state.build.request)}"
    if task := state.task_of(lane):
        yield f"This part of it is:\n\n{fence('task', json_text(task))}"
        if task.challenge:
            yield prompts()["challenge"]
    if phase.back == "test":
        yield f"How the tests fail now:\n\n{fence('failures', json_text(dict(list(lane.red.items())[:20])))}"
    if departures:
        yield fence("departures", departures)


def _cheats_in(reports: Iterable[PhaseReview]) -> list[Cheat]:
    """Without those that would edit the tests, which show nothing about them."""
    cheats = (cheat for report in reports for cheat in report.cheats or ())
    fair = [cheat for cheat in cheats if all(stays_inside(f.path) and not is_oracle(f.path) for f in cheat.files)]
    return fair[:_MOST_CHEATS]


def _turns_green(runner: Runner, change: Change, lane: Lane, cheat: Cheat) -> bool:
    label = f"the cheat: {cheat.title}"
    variant = change.head.edited(*(_edit(change, file) for file in cheat.files))
    try:
        return red_tests.turns_green(change, tests_for(change, runner), lane.red, variant, label)
    except CouldNotRun as error:  # a cheat that was not run has not been caught
        raise not_run("tests_not_run", f"a cheat could not be run: {error.problem}") from error


def _edit(change: Change, file: NewFile) -> Edit:
    if not file.content.startswith(_APPEND):
        return Edit(file.path, file.content.encode())
    old = change.repository.text(change.head, file.path) or ""
    return Edit(file.path, f"{old}\n{file.content.removeprefix(_APPEND)}".encode())
