"""Say which changed lines ran in the head's suites, and note each stretch of those that did not."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from demur.core.objection import Effect, Objection, objection
from demur.core.pin import ChangedFile
from demur.core.runs import FileLines, SuiteRun
from demur.experiments.compare import Suite
from demur.experiments.coverage.head import changed_lines, changed_statements
from demur.experiments.coverage.statements import Statement
from demur.repo.diff import added_lines
from demur.repo.pin import Change
from demur.stacks import stack_of
from demur.stacks.common.coverage import meter_for

_ACTION = "Add a test that reaches this code, or remove it if nothing needs it."


def covered_lines(change: Change, suites: Sequence[Suite], blocks: bool) -> tuple[FileLines, ...]:
    """For each changed source file in which the change has something to execute."""
    found = []
    for file, lines in changed_lines(change).items():
        runs = [suite.head for suite in suites if suite.covers(file.path)]
        if not runs and not blocks:  # the file has a note of its own
            continue
        if not meter_for(file.path):
            found.append(FileLines(file.path, unmeasured="demur has no means for that language"))
        elif statements := changed_statements(change, file, lines):
            states = {line: has_run(file.path, each, runs, line) for each in statements for line in each.code & lines}
            states = states if runs else dict.fromkeys(states, False)
            ran, missed = (tuple(sorted(line for line in states if states[line] is state)) for state in (True, False))
            reason = _why_unmeasured(file.path, runs) if missed or not ran else ""
            found.append(FileLines(file.path, unmeasured=reason) if reason else FileLines(file.path, ran, missed))
    return tuple(found)


def has_run(path: str, statement: Statement, runs: Sequence[SuiteRun], line: int | None = None) -> bool | None:
    """None if no run knows of code there. A line for which a run has no word goes with its statement."""
    known = []
    for hits in (run.lines.get(path, {}) for run in runs):
        known += [hits[line]] if line in hits else [hits[each] for each in statement.lines if each in hits]
    return any(known) if known else None


def _why_unmeasured(path: str, runs: Sequence[SuiteRun]) -> str:
    """A suite that could not be measured matters if no other could, or if it has tests in the file's language."""
    is_measured = any(path in run.lines for run in runs)
    for run in (run for run in runs if path in run.unmeasured):
        if not is_measured or stack_of(path) in map(stack_of, {test.path or "" for test in run.tests or ()}):
            return run.unmeasured[path]
    return ""


def not_covered(change: Change, lines: Sequence[FileLines], blocks: bool) -> Iterator[Objection]:
    """Where the policy `blocks`, lines that could not be measured do not pass either."""
    files = {file.path: file for file in change.files}
    for each in lines:
        if each.missed:
            yield from _stretches(change, files[each.path], each, "fail" if blocks else "note")
        elif each.unmeasured and blocks and meter_for(each.path):
            message = f"the policy asks that changed lines run, and they could not be measured: {each.unmeasured}"
            action = 'Mend that, or set `tests.coverage = "note"` in demur.toml.'
            yield objection("not_analysed", message, action, path=each.path, effect="incomplete")


def _stretches(change: Change, file: ChangedFile, lines: FileLines, effect: Effect) -> Iterator[Objection]:
    """A stretch ends at a line that ran, or that the change did not touch."""
    rows, missed, seen = ["", *change.text(file.blob).split("\n")], set(lines.missed), Counter[str]()
    between = added_lines(change.diffs[file.path]).keys() - set(lines.ran)
    for _, group in groupby(range(len(rows)), between.__contains__):
        if not (stretch := [line for line in group if line in missed]):
            continue
        first, last = stretch[0], stretch[-1]
        what = f"line {first}" if first == last else f"lines {first} to {last}"
        message = f"no test ran {'this new file' if file.change == 'added' and not lines.ran else what}"
        seen[code := "\n".join(rows[first : last + 1])] += 1
        subject = f"{code} {seen[code]}"
        yield objection("not_covered", message, _ACTION, path=file.path, line=first, subject=subject, effect=effect)
