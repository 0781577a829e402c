"""The behaviour diff: call the changed functions in the old and the new code, and report the calls that differ."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from demur.core.grouping import grouped
from demur.core.objection import Objection, objection
from demur.core.outcome import Comparison
from demur.core.pin import ChangedFile
from demur.experiments.behaviour.definitions import AT_LOAD, called_as
from demur.experiments.behaviour.driving import Box, Compared, drive
from demur.experiments.behaviour.functions import Edited, Function, edited_in
from demur.experiments.checks.suite import is_sound
from demur.experiments.compare import Suite
from demur.experiments.new_tests import changed_source
from demur.repo.pin import Change
from demur.sandbox.runner import Runner
from demur.stacks import kind_of, stack_of
from demur.stacks.common.stack import Driver
from demur.stacks.common.syntax import grammar_of

_WIDE = Box(calls=1500, functions=200, tests=100, seconds=300)
_MOST_CALLERS, _MOST_USERS, _MOST_NAMED, _MOST_CALLS, _WIDEST_COLUMN = 30, 5, 3, 3, 50


class BehaviourDiff(NamedTuple):
    objections: list[Objection]
    disclosures: list[str]
    comparison: Comparison


def diff_behaviour(
    change: Change, runner: Runner, suites: Sequence[Suite], is_refactoring: bool, is_wide: bool
) -> BehaviourDiff:
    """In a refactoring, a difference waits for a person, and so does whatever could not be compared."""
    files = changed_source(change)
    callable_files = [file for file in files if _driver_of(file.path)]
    functions, values, *_ = edited = edited_in(change, callable_files)
    if users := _users_of(change, values):
        change = dataclasses.replace(change, files=(*change.files, *users))
        functions, *_ = edited = edited_in(change, [*callable_files, *users])
    results = list(_compare(change, runner, suites, edited, is_refactoring, is_wide))
    lines = {(each.path, each.name): each.lines[0] for each in functions if each.lines}
    changed = {(each.path, each.name) for each in functions if each.changed}
    missed = [each for each in results if each.problem and (each.path, each.name) in changed]
    objections = [
        _changed(each, lines.get((each.path, each.name)), is_refactoring) for each in results if each.differences
    ]
    comparison = Comparison(sum(each.calls for each in results), sum(bool(each.calls) for each in results))
    if not is_refactoring:
        return BehaviourDiff(objections, [_disclosure(missed)] if missed else [], comparison)
    for path, name in values:
        problem = (
            "it acts as its file loads" if name.startswith(AT_LOAD) else "no function in the changed files uses it"
        )
        missed.append(Compared(path, name, problem=problem))
    missed += (Compared(path, name, problem=how) for path, name, how in edited.inheritance)
    others = (file.path for file in files if file not in callable_files and file.old_blob not in (None, file.blob))
    missed += (Compared(path, path, problem="demur cannot call code in its language") for path in others)
    objections += (_not_compared(change, each, lines.get((each.path, each.name))) for each in missed)
    for each, line in _not_run(edited, results, missed):
        objections.append(_not_compared(change, each, line or lines.get((each.path, each.name))))
    return BehaviourDiff(objections, [], comparison)


def _users_of(change: Change, values: list[tuple[str, str]]) -> list[ChangedFile]:
    """Unchanged files that name these constants. Their functions can show a difference, but not that there is none."""
    if not values:
        return []
    repository, edited = change.repository, {file.path for file in change.files}
    stacks, entries = {stack_of(path) for path, _ in values}, repository.entries(change.head.hash)
    paths = repository.mentioning(change.head.hash, *(called_as(name) for _, name in values))
    sources = (path for path in paths if path not in edited and kind_of(path) == "code" and _driver_of(path))
    return [
        ChangedFile(path, "modified", "code", path, old_blob=entries[path].blob, blob=entries[path].blob)
        for path in [path for path in sources if stack_of(path) in stacks][:_MOST_USERS]
    ]


def _not_run(edited: Edited, results: list[Compared], missed: list[Compared]) -> Iterator[tuple[Compared, int | None]]:
    """Each function with changed lines that no compared call ran, unless a person is asked about it anyway."""
    raised = {(each.path, each.name) for each in (*missed, *(each for each in results if each.differences))}
    asked = {
        name for each in edited.functions if (each.path, each.name) in raised for name in (each.name, *each.reaches)
    }
    ran = {number for each in results for number in each.ran}
    not_run = (each for number, each in enumerate(edited.statements) if each.changed and number not in ran)
    for (path, name), statements in grouped(((each.path, each.function), each) for each in not_run).items():
        added = [each.lines[0] for each in statements if not each.is_old]
        lines = added or [each.lines[0] for each in statements]
        if name not in asked:
            which = f"{'' if added else 'the removed '}line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"
            yield Compared(path, name, problem=f"no compared call ran {which}"), added[0] if added else None


def _driver_of(path: str) -> Driver | None:
    stack = stack_of(path)
    return stack.driver if stack and grammar_of(path) and not path.endswith((".pyi", ".d.ts")) else None


def _compare(
    change: Change,
    runner: Runner,
    suites: Sequence[Suite],
    edited: Edited,
    is_refactoring: bool,
    is_wide: bool,
) -> Iterator[Compared]:
    """One run for each driver and suite."""

    def place(function: Function) -> tuple[Driver | None, int | None]:
        stack, covering = stack_of(function.path), [n for n, suite in enumerate(suites) if suite.covers(function.path)]
        own = (n for n in covering if any(stack_of(test.path or "") is stack for test in suites[n].head.tests or ()))
        return _driver_of(function.path), next(own, covering[0] if covering else None)

    places = {path: place(each) for path, each in {each.path: each for each in edited.functions}.items()}
    for (driver, number), group in grouped((places[each.path], each) for each in edited.functions).items():
        suite, calls = None if number is None else suites[number], runner.policy.behaviour.calls
        # About half the suite's time, in steps, so that a run which was started ahead of the suite's end is recalled.
        doublings = int(suite.head.run.seconds // 30).bit_length() if suite else 0
        box = Box(calls, functions=10, tests=20, seconds=10 * 2**doublings)
        box = replace(_WIDE, calls=max(calls, _WIDE.calls)) if is_wide else box
        changed, callers = [each for each in group if each.changed], [each for each in group if not each.changed]
        if not driver or not changed or not (suite or is_refactoring):
            continue
        if problem := _obstacle(runner, suite):
            yield from (Compared(each.path, each.name, problem=problem) for each in changed)
            continue
        chosen = edited._replace(functions=changed[: box.functions] + callers[:_MOST_CALLERS])
        yield from drive(change, runner, driver, suite, chosen, box)
        problem = f"only {box.functions} functions are"
        yield from (Compared(each.path, each.name, problem=problem) for each in changed[box.functions :])


def _obstacle(runner: Runner, suite: Suite | None) -> str:
    # A varied argument may name any file or address, which is harmless only in a sandbox.
    if not runner.engine and runner.sandbox == "none":
        return "that needs a sandbox"
    return "the tests could not run" if suite and not is_sound(suite.head) else ""


def _changed(result: Compared, line: int | None, is_refactoring: bool) -> Objection:
    differences = result.differences[:_MOST_CALLS]
    call_width = min(max(len(each.call) for each in differences), _WIDEST_COLUMN)
    was_width = min(max(len(each.was) for each in differences), _WIDEST_COLUMN)
    comment = driver.comment if (driver := _driver_of(result.path)) else ""
    rows = [f"{each.call:{call_width}}  {comment} was {each.was:{was_width}}  now {each.now}" for each in differences]
    first = differences[0]
    formerly = f"was {first.was}".replace("was raises ", "raised ", first.was.startswith("raises "))
    raised = objection(
        "behaviour_changed",
        f"{first.call} {formerly}, now {first.now}",
        "Restore the old behaviour, or have a person accept the new with `demur decide`."
        if is_refactoring
        else "Check that the change is meant to do this.",
        path=result.path,
        line=line,
        detail="\n".join([*filter(None, [result.setup.strip()]), *rows]),
        effect="pending" if is_refactoring else None,
    )
    return replace(raised, test=result.test, calls=tuple(differences))


def _not_compared(change: Change, result: Compared, line: int | None) -> Objection:
    blob = next((file.blob for file in change.files if file.path == result.path), None)
    return objection(
        "behaviour_not_compared",
        f"{result.name} was not compared: {result.problem}",
        "Add a test that calls it with plain values, or have a person read it and `demur decide`.",
        path=result.path,
        line=line,
        subject=f"{result.name} {blob}",
    )


def _disclosure(missed: list[Compared]) -> str:
    more = f" and {len(missed) - _MOST_NAMED} more" if len(missed) > _MOST_NAMED else ""
    why = f" ({missed[0].problem})" if len({each.problem for each in missed}) == 1 else ""
    return f"behaviour not compared: {', '.join(each.name for each in missed[:_MOST_NAMED])}{more}{why}"
