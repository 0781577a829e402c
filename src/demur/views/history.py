"""What `check --history` would have stopped in past commits, as a table for the terminal."""

from collections import Counter

from click import style

from demur.core.outcome import HistoryCheck, PastCommit
from demur.views.packet import COLOURS
from demur.views.text import clipped, count, one_line

_SUBJECT_WIDTH = 40


def history_text(history: HistoryCheck, width: int | None = None) -> str:
    stopped = [commit for commit in history.commits if commit.is_stopped]
    column = max((len(one_line(commit.subject, _SUBJECT_WIDTH)) for commit in stopped), default=0)
    closing = f"{history.stopped} of {count(len(history.commits), 'commit')} would have been stopped"
    if history.incomplete:
        closing += f"; {history.incomplete} could not be checked"
    lines = [*(_row(commit, column, width) for commit in stopped), style(closing, bold=True)]
    return "\n".join([*lines, *(style(f"  {line}", dim=True) for line in _footnotes(history))])


def _row(commit: PastCommit, column: int, width: int | None) -> str:
    first, *others = (raised for raised in commit.objections if raised.effect in ("fail", "pending"))
    more = f" (and {len(others)} more)" if others else ""
    message = one_line(f"{first.path}: {first.message}" if first.path else first.message)
    if width:
        message = clipped(message, max(width - column - len(first.code + more) - 14, 40))
    subject, code = one_line(commit.subject, _SUBJECT_WIDTH).ljust(column), style(first.code, fg=COLOURS[commit.status])
    return f"{style(commit.commit[:8], fg='cyan')}  {subject}  {code}  {message}{more}"


def _footnotes(history: HistoryCheck) -> list[str]:
    incomplete = [commit for commit in history.commits if commit.status == "incomplete"]
    notes = []
    for code, number in Counter(commit.objections[0].code for commit in incomplete).items():
        example = next(commit for commit in incomplete if commit.objections[0].code == code)
        notes.append(f"{number} {code}, such as {example.commit[:8]}: {one_line(example.objections[0].message, 200)}")
    if history.skipped:
        notes.append(f"skipped {count(history.skipped, 'commit')} with no parent in this clone")
    return notes
