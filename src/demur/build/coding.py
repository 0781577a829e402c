"""Tests first and red, then code that may not touch them, then the hard gate."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from demur.build.asking import ask_writer
from demur.build.results import Back, Passed, Stop
from demur.build.site import Site
from demur.build.table import Phase, table
from demur.change.diff import added_lines
from demur.change.pin import Change
from demur.evidence.blame import ended, failures, passes
from demur.evidence.checks import checks_for, is_suite
from demur.evidence.suite import run_check
from demur.gates.oracle import guard_oracle
from demur.gates.oracle.inventory import text_of
from demur.kernel.paths import kind_of
from demur.pipeline.gates import run_gates, run_tests
from demur.pipeline.sitting import Sitting
from demur.pipeline.stages import first_facts
from demur.records.build import Lane, Work
from demur.records.objection import Objection, objection
from demur.records.pin import ChangedFile
from demur.records.runs import Evidence

# A person settles these at the finish. Sending the writer back would only make it hide them.
FOR_A_PERSON = ("dangerous_operation", "rejected_by_person", "paperwork")
_STUB_LINES = (
    r"(#|//|/?\*|@).*|[{}()\[\];,]*",  # comments, marks and brackets
    r"(async )?(def|class) .*[:(]( (\.\.\.|pass))?|\) ->.*:( \.\.\.)?|[*\w]+(: [^(]*|=\w+),?",  # Python's signatures
    r"(\w+ )*(function|fn|func|class|struct|type|[\w<>\[\]]*\w\().*\{\}?",  # those that open a brace
    r"""(import|from|package|use|(pub )?mod) .*|export \{.*|(module\.)?exports\b[\w.]* = [\w{}, ]+;?""",
    r"""(__all__ \+?= [(\[])?(['"]\w+['"],? ?)+[)\]]?|[\w, ]+,""",  # names in a list of imports or exports
    r"(?P<name>\w+) = [\w.(]*\b(?P=name)\)*",  # a name handed on, as in `f = curry(core.f)`
    r"pass|\.\.\.|raise NotImplementedError.*|(throw new|panic!?\(|todo!|unimplemented!).*|return( None| null| nil)?;?",
)
_STUB_LINE = re.compile(rf"\s*({'|'.join(_STUB_LINES)})\s*")
_DOCSTRING = re.compile(r'(?s)""".*?"""')
_NOT_LOADED = re.compile(r"\b(ImportError|ModuleNotFoundError|SyntaxError|ERR_MODULE_NOT_FOUND)\b")


def test(site: Site, lane: Lane, _: Phase) -> Passed | Back:
    if isinstance(done := ask_writer(site, lane, Work), Back):
        return done
    head = site.commit(lane, done.tree, done.report.summary)
    if not site.between(lane.head, head).bench.change.files:
        return Back(lane, "the test phase changed nothing")
    sitting = site.between(lane.start, head)
    change = sitting.bench.change
    if source := [file.path for file in change.files if file.kind != "test" and not _is_stub(change, file)]:
        return Back(lane, f"the test phase changed {source[0]}, beyond an empty stub")
    if back := sent_back(lane, [*_static(sitting), *guard_oracle(sitting.bench, Evidence())]):
        return back
    red = _red(sitting, lane)
    if isinstance(red, Back):
        return red
    return Passed(replace(lane, head=head, frozen=head, red=red), f"{len(red)} red")


def code(site: Site, lane: Lane, _: Phase) -> Passed | Back:
    if isinstance(done := ask_writer(site, lane, Work), Back):
        return done
    head = site.commit(lane, done.tree, done.report.summary)
    sitting = site.between(lane.head, head)
    change = sitting.bench.change
    if not change.files:
        return Back(lane, "the code phase changed nothing", done.report.summary)
    if touched := list(_frozen_touched(site, lane, change)):
        return Back(lane, f"the code phase changed {touched[0]}, which is frozen")
    if back := sent_back(lane, _static(sitting)):
        return back
    has_test_phase = "test" in table().patterns[site.build.pattern].phases or bool(lane.task)
    if lane.is_prose and has_test_phase and any(file.kind == "code" for file in change.files):
        return Back(replace(lane, is_prose=False), "it changes code, so it needs tests first", to="test", counts=False)
    return Passed(replace(lane, head=head, declared=(*lane.declared, *done.report.deviations)), done.report.summary)


def gate(site: Site, lane: Lane, _: Phase) -> Passed | Back:
    """Types, lint, tests and the oracle guard, against the frozen tests."""
    objections, evidence = checked(site.between(lane.frozen or lane.start, lane.head))
    green = {name for suite in evidence.head for name in passes(suite)} | {
        suite.check for suite in evidence.head if suite.run.exit_code == 0 and suite.tests is None
    }
    failing = {name: case for suite in evidence.head for name, case in failures(suite).items()}
    if still := [name for name in lane.red if name not in green]:
        detail = "\n\n".join(f"{name}\n{failing[name].message}" for name in still[:5] if name in failing)
        return Back(lane, f"still failing: {', '.join(still[:5])}", detail)
    if back := sent_back(lane, objections):
        return back
    if unchecked := [raised for raised in objections if raised.effect == "incomplete"]:
        raise Stop(unchecked)
    return Passed(lane, f"{sum(summary.passed for summary in evidence.summaries)} tests pass")


def checked(sitting: Sitting) -> tuple[list[Objection], Evidence]:
    facts, evidence = run_tests(sitting, run_gates(sitting, first_facts(sitting, "check")))
    return list(sitting.settle(facts).objections), evidence


def sent_back(lane: Lane, objections: Iterable[Objection]) -> Back | None:
    """For the objections that a writer can answer."""
    codes = ("test_changed", "unreviewable_file", "policy_changed")
    mendable = [
        o
        for o in objections
        if (o.effect == "fail" and o.code not in FOR_A_PERSON) or (o.code in codes and o.effect != "note")
    ]
    return Back(lane, mendable[0].message, told(mendable)) if mendable else None


def told(objections: Iterable[Objection]) -> str:
    return "\n\n".join(f"{o.path or ''}:{o.line or ''} {o.message}\n{o.action}\n{o.detail[-2000:]}" for o in objections)


def _static(sitting: Sitting) -> list[Objection]:
    """Before anything is committed, so that no secret ever reaches the branch."""
    return list(sitting.settle(run_gates(sitting, first_facts(sitting, "check"))).objections)


def _red(sitting: Sitting, lane: Lane) -> dict[str, str] | Back:
    """The tests that fail now and did not before."""
    bench, red = sitting.bench, dict[str, str]()
    suites = list(filter(is_suite, checks_for(bench)))
    if not suites:
        action = "Set `tests.command` in demur.toml, and start again."
        raise Stop([objection("tests_not_run", "no test command was found, so no test can be seen to fail", action)])
    for check in suites:
        now, before = (run_check(bench, check, tree) for tree in (bench.change.head, bench.change.base))
        if not ended(before) or now.run.problem:
            message = f"{check.name} could not run: {now.run.problem or before.run.problem or 'it timed out'}"
            raise Stop([objection("tests_not_run", message, "Run `demur doctor`, then `demur resume`.")])
        changed = {file.path for file in bench.change.files}
        new = [case for name, case in failures(now).items() if name not in failures(before)]
        broken = [case for case in new if case.status != "failed" or _NOT_LOADED.search(case.message)]
        if broken or not ended(now) or now.tests == ():
            return Back(lane, "the tests do not load or start", broken[0].message if broken else now.run.output[-2000:])
        if new and all(case.path and case.path not in changed for case in new):
            return Back(lane, f"no new test fails, and the test phase broke {new[0].id}")
        red |= {case.id: case.message[:600] for case in new}
        red |= {check.name: now.run.output[-600:]} if now.tests is None and now.run.exit_code else {}
    return red or Back(lane, "the new tests pass already, so they say nothing about the change")


def _is_stub(change: Change, file: ChangedFile) -> bool:
    if file.kind != "code" or file.path not in change.diffs or file.change not in ("added", "modified"):
        return False
    old, new = text_of(change, file.old_blob), text_of(change, file.blob)
    if file.path.endswith(".rs"):  # its tests may stand inside it
        old, new = (text.partition("#[cfg(test)]")[0] for text in (old, new))
    kept, added = set(new.splitlines()), set(added_lines(change.diffs[file.path]).values())
    lines = [line for line in _DOCSTRING.sub("", new).splitlines() if line in added]
    # An import or an export list has to be rewritten to gain a name.
    return all(map(_STUB_LINE.fullmatch, [*lines, *(line for line in old.splitlines() if line not in kept)]))


def _frozen_touched(site: Site, lane: Lane, change: Change) -> Iterator[str]:
    """New tests may be added. In a repair, so may the change's own be put right: the finish replays the base's."""
    is_repair = lane.phase == "repair"
    frozen = {name for each in site.build.lanes.values() if each.frozen for name in _files_of(site, each)}
    for file in change.files:
        is_old_test = file.old_path and kind_of(file.old_path) == "test"
        if file.path.startswith(site.path_of("")) or (is_old_test and (not is_repair or file.old_path in frozen)):
            yield file.path


def _files_of(site: Site, lane: Lane) -> list[str]:
    return [file.path for file in site.between(lane.start, lane.frozen or lane.start).bench.change.files]
