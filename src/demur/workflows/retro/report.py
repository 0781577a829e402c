"""The report of a judgement, and the rules by which one is refused."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime

from demur.core.errors import UsageError
from demur.workflows.retro.text import bullets, document

SECTIONS = (
    "Mode",
    "Deliverables since prior report",
    "Hypotheses",
    "Proposals",
    "New tasks",
    "Counter-claims",
    "Notes",
)
NEGATIVE = "(negative) "
STAMP = "%Y-%m-%dT%H-%M-%S.%fZ"
_NEGATIVE_NOTE = re.compile(r"^([-*+]|\d+[.)])?\s*\(negative\)", re.IGNORECASE | re.MULTILINE)
_MARKUP = re.compile(r"[\\`<\[]|_(?=JUDGE)")


def report_text(at: datetime, inbox_line: str, entries: Mapping[str, Iterable[str]]) -> str:
    """Escaped, so that no card can open a link, a tag or a marker in a rendered report."""
    sections = {title: _MARKUP.sub(r"\\\g<0>", bullets(entries[title])) for title in SECTIONS}
    sections["Proposals"] = f"{inbox_line}\n\n{sections['Proposals']}"
    return f"BEGIN_JUDGE\n\n{document('Judge report', at, sections)}\n\nEND_JUDGE\n"


def check_report(text: str) -> None:
    if fault := _fault(text):
        raise UsageError(f"The report is refused: {fault}.", "docs/retro.md gives its rules. Nothing was changed.")


def _fault(text: str) -> str | None:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if [line for line in lines if line in ("BEGIN_JUDGE", "END_JUDGE")] != ["BEGIN_JUDGE", "END_JUDGE"]:
        return "it does not lie between one BEGIN_JUDGE and one END_JUDGE"
    inside = "\n".join(lines[lines.index("BEGIN_JUDGE") : lines.index("END_JUDGE")])
    _, *parts = re.split(r"(?m)^## +(.*)\n?", inside)
    titles, bodies = parts[::2], parts[1::2]
    if [title.lower() for title in titles] != [title.lower() for title in SECTIONS]:
        return f"its sections must be, in order: {', '.join(SECTIONS)}"
    sections = dict(zip(SECTIONS, map(str.strip, bodies), strict=True))
    if empty := [title for title, body in sections.items() if not body]:
        return f"{empty[0]} is empty, and must then say (none)"
    if not re.match(r"inbox: \d+ open", sections["Proposals"]):
        return "Proposals does not open with the `inbox:` line"
    if _NEGATIVE_NOTE.search(sections["Notes"]) and sections["Counter-claims"].lower() == "(none)":
        return "it has negative notes and no counter-claims"
    return None
