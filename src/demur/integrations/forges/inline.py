"""The comment that stands beside a blocking finding, and the places in the diff where it may stand."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from demur.core.finding import Finding
from demur.core.record import digest
from demur.integrations.forges.forge import DiffRange, Forge
from demur.repo.masking import MASK
from demur.repo.pin import Change
from demur.views.listing import diff_rows
from demur.views.markdown import inert_markdown
from demur.views.text import inert, one_line

_MARKER = re.compile(r"<!-- demur finding ([\w ]+) -->")
_MOST_IN_A_SUGGESTION = 10_000
# What could close the block, or be taken for a quick action. A suggestion cannot be escaped: it is applied as it is.
_UNSAFE = re.compile(r"```|^/\w", re.MULTILINE)


class _Suggestion(NamedTuple):
    first: int
    last: int
    text: str


def uncommented(findings: Iterable[Finding], comments: Iterable[str]) -> list[Finding]:
    """Those that have no comment yet. A comment stands for one finding, and evidence is matched before a title is."""
    said = [set(marker[1].split()) for body in comments if (marker := _MARKER.match(body))]
    waiting = list(findings)
    for marks_of in (_evidence_marks, _marks):
        for finding in list(waiting):
            if own := next((marks for marks in said if not marks.isdisjoint(marks_of(finding))), None):
                said.remove(own)
                waiting.remove(finding)
    return waiting


def _marks(finding: Finding) -> list[str]:
    """What identifies its comment. They leave out the line and the id, which a rebase or a new case would change."""
    return [digest(finding.path, finding.title.lower().split())[:16], *_evidence_marks(finding)]


def _evidence_marks(finding: Finding) -> list[str]:
    reproduction, flips = finding.reproduction, finding.proof and finding.proof.flips
    if not (reproduction and flips):
        return []
    return [mark[:16] for mark in (reproduction.script_hash, flips == "fix" and reproduction.fix_hash) if mark]


def drafts(forge: Forge, change: Change, finding: Finding) -> Iterator[tuple[DiffRange, str]]:
    """The comments to try, best first: with its fix, on its line, on its file. None if that file is unchanged."""
    file = next((file for file in change.files if file.path == finding.path), None)
    if not file:
        return
    whole = DiffRange(file.path, file.old_path or file.path)
    source = change.repository.text(change.head, file.path) or ""
    hunks, body = _hunks(change.diffs.get(file.path, "")), _body(finding)

    def place(first: int, last: int) -> DiffRange | None:
        hunk = next((hunk for hunk in hunks if first in hunk and last in hunk), None)
        return whole._replace(first=first, last=last, old_last=hunk[last]) if hunk else None

    if (fix := _suggestion(finding, source)) and (lines := place(fix.first, fix.last)):
        yield lines, f"{body}\n\n```{forge.suggestion_tag(lines)}\n{fix.text}```"
    # A citation of removed code counts the base's lines.
    is_in_head = "".join((finding.quote or "").split()) in "".join(source.split())
    if finding.line and is_in_head and (line := place(finding.line, finding.line)):
        yield line, body
    yield whole, body + (f"\n\nAt line {finding.line}." if finding.line else "")


def _body(finding: Finding) -> str:
    severity = finding.confirmed_severity or finding.claimed_severity
    said = {"Expected": finding.expected, "Actual": finding.actual, "Fix": finding.minimal_fix}
    rows = (f"- {label}: {inert_markdown(one_line(text, 1500))}" for label, text in said.items() if text)
    title = f"**{severity}, {finding.basis}** {inert_markdown(one_line(f'{finding.id}: {finding.title}'))}"
    return "\n".join([f"<!-- demur finding {' '.join(_marks(finding))} -->", title, "", *rows])


def _hunks(diff: str) -> list[dict[int, int | None]]:
    """For each hunk, the head's line numbers, with the base's where the line is unchanged."""
    hunks = (rows for is_gap, rows in groupby(diff_rows(diff), lambda row: row.kind == "gap") if not is_gap)
    return [{row.new: row.old for row in rows if row.new} for rows in hunks]


def _suggestion(finding: Finding, source: str) -> _Suggestion | None:
    """A proven fix, as the fewest lines that it replaces."""
    if (fixed := _fixed(finding, source)) is None:
        return None
    before, after = (text.removesuffix("\n").split("\n") for text in (source, fixed))
    # At least one old line stays in the range: a suggestion replaces, and cannot only insert.
    most_kept = min(len(before) - 1, len(after))
    above = below = 0
    while above < most_kept and before[above] == after[above]:
        above += 1
    while above + below < most_kept and before[-1 - below] == after[-1 - below]:
        below += 1
    text = "".join(f"{line}\n" for line in after[above : len(after) - below])
    if len(text) > _MOST_IN_A_SUGGESTION or inert(text) != text or MASK in text or _UNSAFE.search(text):
        return None
    return _Suggestion(above + 1, len(before) - below, text)


def _fixed(finding: Finding, source: str) -> str | None:
    steps, proof = finding.reproduction and finding.reproduction.fix, finding.proof
    if not steps or not proof or proof.flips != "fix" or proof.breaks:
        return None
    for step in steps:
        if step.path != finding.path or source.count(step.old) != 1:
            return None
        source = source.replace(step.old, step.new)
    return source
