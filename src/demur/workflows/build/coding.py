"""The phases that change the project: failing tests, code that leaves them alone, and the check of both."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from demur.core.build import Lane, Work
from demur.core.objection import objection
from demur.core.pin import ChangedFile
from demur.experiments.checks.suite import failures, passes
from demur.experiments.compare import CouldNotRun, tests_for
from demur.experiments.red_tests import NotRed, red_tests
from demur.experiments.replay import guard_oracle
from demur.repo.diff import added_lines
from demur.repo.pin import Change
from demur.sandbox.runner import Runner
from demur.stacks import kind_of
from demur.workflows.build.results import Passed, SentBack, Stopped, not_run, sent_back
from demur.workflows.build.stages import Stages
from demur.workflows.build.state import BuildState
from demur.workflows.build.writer import Writer

_STUB_LINES = (
    r"(#|//|/?\*|@).*|[{}()\[\];,]*",  # comments, marks and brackets
    r"(async )?(def|class) .*[:(]( (\.\.\.|pass))?|\) ->.*:( \.\.\.)?|[*\w]+(: [^(]*|=\w+),?",  # Python's signatures
    r"(\w+ )*(function|fn|func|class|struct|type|[\w<>\[\]]*\w\().*\{\}?",  # signatures that open a brace
    r"""(import|from|package|use|(pub )?mod) .*|export \{.*|(module\.)?exports\b[\w.]* = [\w{}, ]+;?""",
    r"""(__all__ \+?= [(\[])?(['"]\w+['"],? ?)+[)\]]?|[\w, ]+,""",  # names in a list of imports or exports
    r"(?P<name>\w+) = [\w.(]*\b(?P=name)\)*",  # a name handed on, as in `f = curry(core.f)`
    r"pass|\.\.\.|raise NotImplementedError.*|(throw new|panic!?\(|todo!|unimplemented!).*|return( None| null| nil)?;?",
)
_STUB_LINE = re.compile(rf"\s*({'|'.join(_STUB_LINES)})\s*")
_DOCSTRING = re.compile(r'(?s)""".*?"""')


def test(state: BuildState, writer: Writer, stages: Stages, runner: Runner, lane: Lane) -> Passed | SentBack:
    """Only tests and empty stubs may change, and the new tests must fail. They are then frozen."""
    if isinstance(done := writer.ask(lane, Work), SentBack):
        return done
    head = state.commit(lane, done.tree, done.report.summary)
    if not stages.change(lane.head, head).files:
        return SentBack(lane, "the test phase changed nothing")
    change = stages.change(lane.start, head)
    if source := [file.path for file in change.files if file.kind != "test" and not _is_stub(change, file)]:
        return SentBack(lane, f"the test phase changed {source[0]}, beyond an empty stub")
    if back := sent_back(lane, [*stages.scan(change), *guard_oracle(change)]):
        return back
    if not (suites := tests_for(change, runner)):
        action = "Set `tests.command` in demur.toml, and start again."
        raise Stopped([objection("tests_not_run", "no test command was found, so no test can be seen to fail", action)])
    try:
        red = red_tests(change, suites)
    except NotRed as error:
        return SentBack(lane, error.cause, error.detail)
    except CouldNotRun as error:
        raise not_run("tests_not_run", error.cause) from error
    return Passed(replace(lane, head=head, frozen=head, red=red), f"{len(red)} red")


def code(state: BuildState, writer: Writer, stages: Stages, lane: Lane) -> Passed | SentBack:
    if isinstance(done := writer.ask(lane, Work), SentBack):
        return done
    head = state.commit(lane, done.tree, done.report.summary)
    change = stages.change(lane.head, head)
    if not change.files:
        return SentBack(lane, "the code phase changed nothing", done.report.summary)
    if touched := list(_frozen_touched(state, stages, lane, change)):
        return SentBack(lane, f"the code phase changed {touched[0]}, which is frozen")
    if back := sent_back(lane, stages.scan(change)):
        return back
    has_test_phase = "test" in state.pattern.phases or bool(lane.task)
    if lane.is_prose and has_test_phase and any(file.kind == "code" for file in change.files):
        lane = replace(lane, is_prose=False)
        return SentBack(lane, "it changes code, so it needs tests first", to="test", counts=False)
    return Passed(replace(lane, head=head, declared=(*lane.declared, *done.report.deviations)), done.report.summary)


def check(stages: Stages, lane: Lane) -> Passed | SentBack:
    """Types, lint, tests and the oracle guard, against the frozen tests."""
    objections, evidence = stages.check(stages.change(lane.frozen or lane.start, lane.head))
    green = {name for suite in evidence.head for name in passes(suite)}
    green |= {suite.check for suite in evidence.head if suite.run.exit_code == 0 and suite.tests is None}
    failing = {name: case for suite in evidence.head for name, case in failures(suite).items()}
    if still := [name for name in lane.red if name not in green]:
        detail = "\n\n".join(f"{name}\n{failing[name].message}" for name in still[:5] if name in failing)
        return SentBack(lane, f"still failing: {', '.join(still[:5])}", detail)
    if back := sent_back(lane, objections):
        return back
    if unchecked := [raised for raised in objections if raised.effect == "incomplete"]:
        raise Stopped(unchecked)
    return Passed(lane, f"{sum(summary.passed for summary in evidence.summaries)} tests pass")


def _frozen_touched(state: BuildState, stages: Stages, lane: Lane, change: Change) -> Iterator[str]:
    """The documents and existing tests that the change edits. A repair may edit tests that no test phase wrote."""
    lanes = [each for each in state.build.lanes.values() if each.frozen]
    frozen = {file.path for each in lanes for file in stages.change(each.start, each.frozen or each.start).files}
    for file in change.files:
        is_document = file.path.startswith(state.build.path_of(""))
        is_old_test = file.old_path and kind_of(file.old_path) == "test"
        may_be_mended = lane.phase == "repair" and file.old_path not in frozen
        if is_document or (is_old_test and not may_be_mended):
            yield file.path


def _is_stub(change: Change, file: ChangedFile) -> bool:
    if file.kind != "code" or file.path not in change.diffs or file.change not in ("added", "modified"):
        return False
    old, new = change.text(file.old_blob), change.text(file.blob)
    if file.path.endswith(".rs"):  # its tests may stand inside it
        old, new = (text.partition("#[cfg(test)]")[0] for text in (old, new))
    kept, added = set(new.splitlines()), set(added_lines(change.diffs[file.path]).values())
    written = [line for line in _DOCSTRING.sub("", new).splitlines() if line in added]
    # An import or an export list has to be rewritten to gain a name.
    removed = [line for line in old.splitlines() if line not in kept]
    return all(map(_STUB_LINE.fullmatch, [*written, *removed]))
