"""Validate a reviewer's report, whatever the backend promised, and check that its quotes stand where it says."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from itertools import accumulate
from typing import Any

import msgspec

from demur.core.calls import Request
from demur.core.report import Citation, Discovery, Report, Verification
from demur.core.rules.paths import stays_inside
from demur.panel.prompts import R
from demur.repo.masking import masked
from demur.repo.pin import Change

MAX_CHARACTERS = 64_000
# It also matches a fence that never closes, or the search would start again at each opening.
_FENCE = re.compile(r"(?ims)^[ \t]*```json[ \t]*\r?\n(.*?)(?:^[ \t]*(```)[ \t]*\r?$|\Z)")
NEARBY = 5


class Malformed(Exception):
    """The answer is not a valid report. The message says why, to the model and to the user."""


@cache
def schema_of(report: type) -> dict[str, Any]:
    """The JSON schema, with the report itself at the root, where backends expect it."""
    definitions = msgspec.json.schema(report)["$defs"]
    return {**definitions.pop(report.__name__), "$defs": definitions}


def read_report(answer: str, expects: type[R], request: Request, true_path: Callable[[str], str]) -> R:
    """`true_path` turns a path as the seat saw it into the tree's."""
    if len(answer) > MAX_CHARACTERS:
        raise Malformed(f"the answer is longer than {MAX_CHARACTERS:,} characters")
    try:
        report = msgspec.convert(_with_true_paths(object_in(answer), true_path), expects)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Malformed(f"the report does not fit its schema: {error}") from None
    if report.nonce != request.nonce:
        raise Malformed("the report does not carry this request's nonce")
    if outside := [path for path in _cited(report) if not stays_inside(path)]:
        raise Malformed(f"the report cites {outside[0][:200]!r}, which is not a path inside the project")
    asked = sorted(candidate["id"] for candidate in request.candidates)
    if isinstance(report, Verification) and sorted(ruling.id for ruling in report.rulings) != asked:
        raise Malformed(f"the report must rule once on {', '.join(asked)} and on nothing else")
    return report


def object_in(answer: str) -> Any:
    text = answer.removeprefix("\ufeff").strip()
    fences = [] if text.startswith("{") else [body for body, closed in _FENCE.findall(text) if closed]
    if not text.startswith("{") and len(fences) != 1:
        raise Malformed("the answer is neither one JSON object nor exactly one `json` fence")
    return msgspec.json.decode(fences[0] if fences else text)


def gaps_of(report: Report, request: Request) -> list[str]:
    """What the reviewer says that it left out, and the files that it was given and does not list as read."""
    gaps = [gap for gap in report.coverage_gaps if gap.strip()]
    if report.status != "COMPLETE" and not gaps:
        gaps.append("it calls its own review incomplete")
    if isinstance(report, Discovery) and (unread := sorted(set(masked(request.files)) - set(report.files_read))):
        gaps.append(f"it did not read {', '.join(unread)}")
    return gaps


def _with_true_paths(value: Any, true_path: Callable[[str], str], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _with_true_paths(item, true_path, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_true_paths(item, true_path, key) for item in value]
    return true_path(value) if isinstance(value, str) and key in ("path", "files_read") else value


def _cited(report: Report) -> list[str]:
    claims = report.findings if isinstance(report, Discovery) else ()
    rulings = report.rulings if isinstance(report, Verification) else ()
    traces = [claim.trace for claim in claims] + [ruling.trace for ruling in rulings]
    return [claim.path for claim in claims if claim.path] + [step.path for trace in traces for step in trace or ()]


def locate(change: Change, citation: Citation, within: float = NEARBY) -> Citation | None:
    """The citation with its line corrected. Removed code is looked for in the base."""
    old_path = next((file.old_path for file in change.files if citation.path in (file.path, file.old_path)), None)
    for tree, path in ((change.head, citation.path), (change.base, old_path)):
        text = change.repository.text(tree, path) if path else None
        lines = lines_of(citation.quote, text or "") or lines_of(citation.quote, masked(text or ""))
        line = min(lines, key=lambda line: abs(line - citation.line), default=None)
        if line and abs(line - citation.line) <= within:
            return Citation(citation.path, line, citation.quote)
    return None


def valid_citations(change: Change, citations: Iterable[Citation] | None) -> tuple[Citation, ...]:
    """Only those whose quotes are found, with their lines corrected."""
    return tuple(filter(None, (locate(change, citation) for citation in citations or ())))


def valid_in_report(change: Change, report: Any) -> tuple[Citation, ...]:
    """The valid citations anywhere in a report's JSON."""
    return tuple(citation for citation, _ in _citations_in(report) if locate(change, citation))


def update_lines(change: Change, report: Any, held: Collection[Citation]) -> None:
    """Correct, in place, the citations of a cached report that were valid. A rebase may have moved their code."""
    for citation, place in _citations_in(report):
        if citation in held and (moved := locate(change, citation, math.inf)):
            place["line"] = moved.line


def _citations_in(value: Any) -> Iterator[tuple[Citation, dict[str, Any]]]:
    if isinstance(value, dict):
        if value.get("path") and value.get("quote"):
            yield Citation(value["path"], value.get("line") or 0, value["quote"]), value
        value = list(value.values())
    for item in value if isinstance(value, list | tuple) else ():
        yield from _citations_in(item)


def lines_of(quote: str, text: str) -> list[int]:
    """The lines on which the quote starts. White space does not count."""
    wanted = "".join(quote.split())
    lines = ["".join(line.split()) for line in text.split("\n")]
    ends, dense = list(accumulate(map(len, lines))), "".join(lines)
    found: list[int] = []
    # A lone bracket or letter stands near any line at all.
    start = dense.find(wanted) if len(wanted) > 2 else -1
    while start >= 0:
        found.append(bisect_right(ends, start) + 1)
        start = dense.find(wanted, ends[found[-1] - 1])
    return found
