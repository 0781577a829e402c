"""Check that the code which a reviewer quotes stands where it says, and correct its line."""

import math
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate
from typing import Any

from demur.core.report import Citation
from demur.repo.masking import masked
from demur.repo.pin import Change

_NEARBY = 5


def locate(change: Change, citation: Citation, within: float = _NEARBY) -> Citation | None:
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
