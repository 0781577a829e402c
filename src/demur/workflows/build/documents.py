"""Phases that make a document: a brief, a spec, a plan, a report. Each is validated before it is written."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from msgspec.structs import replace

from demur.contracts.formats.contract import read_contract
from demur.core.build import Build, BuildTask, Document, Lane, Plan, Specification
from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.core.objection import objection
from demur.core.rules.paths import stays_inside
from demur.panel.prompts import contract_text
from demur.pipeline.contract import freeze, stored_contract
from demur.pipeline.recorded import writable
from demur.repo.commits import tree_with
from demur.repo.masking import masked
from demur.stacks import kind_of
from demur.workflows.build.results import Passed, SentBack, Stopped, json_text
from demur.workflows.build.state import BuildState
from demur.workflows.build.table import Phase
from demur.workflows.build.writer import Delivery, Writer

_MOST_TASKS = 30
_PROCEED = "`demur decide proceed`, or `demur decide directed --reason ...`; then `demur resume`."


def document(state: BuildState, writer: Writer, lane: Lane, phase: Phase) -> Passed | SentBack:
    if isinstance(done := writer.ask(lane, Document), SentBack):
        return done
    report = done.report
    if report.questions and phase.may_ask and lane.answer is None and not lane.feedback:
        message, detail = f"the writer asks: {' '.join(report.questions)}", "\n".join(report.questions)
        raise Stopped([objection("approval", message, f"Answer with {_PROCEED}", detail=detail)], asks=True)
    if not (text := (report.document or report.summary).strip()):
        return SentBack(lane, "the document is empty")
    if report.experiments:
        text += "\n\nExperiments:\n\n" + "\n".join(f"- `{each.command}`" for each in report.experiments)
    return _keep_document(state, lane, phase, done, text, experiments=report.experiments or state.build.experiments)


def spec(state: BuildState, writer: Writer, lane: Lane, phase: Phase) -> Passed | SentBack:
    if isinstance(done := writer.ask(lane, Specification), SentBack):
        return done
    text = json_text(done.report.spec)
    try:
        contract = read_contract(text.encode(), "spec.json")
    except UsageError as problem:
        return SentBack(lane, f"the spec is not valid: {problem.cause}", problem.remedy)
    return _keep_document(state, lane, phase, done, text, contract=contract)


def plan(state: BuildState, writer: Writer, lane: Lane, phase: Phase) -> Passed | SentBack:
    if isinstance(done := writer.ask(lane, Plan), SentBack):
        return done
    if problems := list(_problems(done.report.tasks, state.contract)):
        return SentBack(lane, f"the plan is not valid: {problems[0]}", "\n".join(problems[1:]))
    return _keep_document(state, lane, phase, done, json_text({"tasks": done.report.tasks}), tasks=done.report.tasks)


def approve(state: BuildState, lane: Lane, phase: Phase) -> Passed | SentBack:
    """Stop until a person has approved the spec or the plan."""
    name = phase.back or ""
    if lane.answer is None:
        message, action = f"the {name} is ready for your approval", "`demur decide` shows it; then `demur resume`."
        raise Stopped([objection("approval", message, action, detail=_readable(state.build, name))], asks=True)
    if lane.answer:
        return SentBack(lane, "the person asked for changes", lane.answer, counts=False)
    freeze_contract(state, state.build.contract)
    return Passed(lane, "approved")


def freeze_contract(state: BuildState, contract: Contract | None) -> None:
    with writable(state.repository, state.case) as case:
        if contract and not stored_contract(case):
            freeze(case, contract)
        state.case = case


def _keep_document(
    state: BuildState, lane: Lane, phase: Phase, done: Delivery[Any], text: str, **fields: Any
) -> Passed:
    """Add the text to the build, and commit it if the phase has a file. The writer's edits to its copy are dropped."""
    text = masked(text).replace("\0", "")  # which would make it binary, with no diff to review
    if phase.file:
        tree = tree_with(state.repository, lane.head, {state.build.path_of(phase.file): f"{text}\n"})
        lane = replace(lane, head=state.commit(lane, tree, done.report.summary))

    def keep(build: Build) -> Build:
        return replace(build, documents=build.documents | {lane.phase or "": text}, **fields)

    return Passed(lane, done.report.summary, keep)


def _problems(tasks: Sequence[BuildTask], contract: Contract | None) -> Iterator[str]:
    ids = [task.id for task in tasks]
    criteria = {each.id: each.level for each in contract.criteria} if contract else {}
    covered = {name for task in tasks for name in task.covers_ac}
    usable_ids = {id for id in ids if re.fullmatch(r"[\w.-]{1,30}", id)}
    if not 0 < len(tasks) <= _MOST_TASKS or len(usable_ids) < len(tasks):
        yield f"it needs 1 to {_MOST_TASKS} tasks, each with a short id of its own"
    yield from (f"no task covers {id}" for id, level in criteria.items() if level == "MUST" and id not in covered)
    yield from (f"there is no criterion {id}" for id in sorted(covered - criteria.keys()))
    for task in tasks:
        yield from (f"{task.id} depends on {id}, which is no task" for id in task.depends_on if id not in ids)
        yield from (f"{file.path} is outside the project" for file in task.files if not stays_inside(file.path))
        if all(kind_of(file.path) == "test" for file in task.files):
            yield f"{task.id} lists no file but tests; each task gets its own tests and then its code"
    try:
        TopologicalSorter({task.id: task.depends_on for task in tasks}).prepare()
    except CycleError as cycle:
        yield f"its order has a cycle: {' → '.join(cycle.args[1])}"


def _readable(build: Build, name: str) -> str:
    """All that an approval of the spec or the plan binds the work to."""
    if name == "spec" and (contract := build.contract):
        lines = [contract.name, "", *contract_text(contract).splitlines()]
    else:
        lines = [line for task in build.tasks for line in _task_lines(task)]
    if build.contract and build.contract.design:
        lines += ["", "Design:", *build.contract.design.splitlines()]
    return "\n".join(textwrap.fill(line, 96, subsequent_indent="    ") for line in lines)


def _task_lines(task: BuildTask) -> Iterator[str]:
    after = f"; after {', '.join(task.depends_on)}" if task.depends_on else ""
    yield f"{task.id}  {task.title}"
    yield f"    covers {', '.join(task.covers_ac) or 'nothing'}{after}"
    yield from (f"    {file.action} {file.path}" for file in task.files)
    yield from (f"    {number}. {step}" for number, step in enumerate(task.steps, 1))
