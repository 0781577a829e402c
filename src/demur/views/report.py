"""The report that people pass around: one HTML file, with no script and nothing to fetch."""

import re
from typing import NamedTuple

from markupsafe import Markup

from demur.core.grouping import grouped
from demur.core.outcome import Attempt, Outcome
from demur.core.pin import ChangedFile, ShownCode
from demur.views.detail import said_once
from demur.views.html import render
from demur.views.listing import Listing, Row, compared, diff_rows
from demur.views.packet import packet_of
from demur.views.text import clipped, count, duration, inert

_MOST_ROWS_OF_A_FILE, _MOST_ROWS = 2_000, 20_000


class Bar(NamedTuple):
    attempt: Attempt
    left: float
    width: float
    """In percent of the time line."""


def html_of(outcome: Outcome, code: ShownCode | None) -> str:
    bars, span = _time_line(outcome)
    findings = {finding.id: finding for finding in outcome.findings}
    remarks = grouped(((each.path, each.line), each) for each in outcome.objections if each.path and each.line)
    listings = {path: Listing(code, path) for path in {path for path, _ in remarks}} if code else {}
    excerpts = {
        raised.id: listings[path].around(line, getattr(findings.get(raised.id), "quote", "") or "")
        for (path, line), here in remarks.items()
        if listings
        for raised in here
    }
    ids = {raised.id for raised in outcome.objections}
    return render(
        "views/report.html",
        outcome=outcome,
        packet=packet_of(outcome),
        findings=findings,
        fallen=[finding for finding in outcome.findings if finding.id not in ids],
        remarks=remarks,
        missed={(file.path, line) for file in outcome.lines for line in file.missed},
        excerpts=excerpts,
        is_pruned=code is None,
        files=_files(outcome, code.diffs if code else {}),
        bars=bars,
        span=span,
        prose=_prose,
        compared=compared,
        said_once=said_once,
        duration=duration,
        clipped=clipped,
        count=count,
    )


def _prose(text: str) -> Markup:
    """Backticks are the only markup that is honoured."""
    parts = re.split(r"`([^`\n]+)`", inert(text))
    return Markup().join(Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts))


def _files(outcome: Outcome, diffs: dict[str, str]) -> list[tuple[ChangedFile, list[Row], int]]:
    """Each file, its rows, and how many more had no room."""
    files, room = [], _MOST_ROWS
    for file in outcome.files:
        rows = diff_rows(diffs.get(file.path, ""))
        shown = rows[: min(room, _MOST_ROWS_OF_A_FILE)]
        room -= len(shown)
        files.append((file, shown, len(rows) - len(shown)))
    return files


def _time_line(outcome: Outcome) -> tuple[dict[str, list[Bar]], float]:
    """Time in which no seat was at work is cut out: an answer may have been kept from days ago."""
    attempts = [(seat.id, attempt) for seat in outcome.seats for attempt in seat.attempts]
    placed, idle, end = [], 0.0, 0.0
    for seat, attempt in sorted(attempts, key=lambda pair: pair[1].started):
        idle += max(attempt.started - end, 0)
        end = max(end, attempt.started + attempt.seconds)
        placed.append((seat, attempt, attempt.started - idle))
    span, bars = end - idle, {seat.id: list[Bar]() for seat in outcome.seats}
    scale = 100 / max(span, 0.01)
    for seat, attempt, start in placed:
        bars[seat].append(Bar(attempt, round(start * scale, 2), round(attempt.seconds * scale, 2)))
    return bars, span
