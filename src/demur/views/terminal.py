"""The packet on a terminal. click removes the colour when the output is not one."""

import textwrap

from click import style

from demur.records.outcome import Outcome
from demur.views.packet import packet_of
from demur.views.text import clipped

COLOURS = {"passed": "green", "failed": "red", "incomplete": "red", "pending": "yellow"}


def packet_text(outcome: Outcome, width: int | None = None) -> str:
    """With a width, an objection keeps to one row; the next step is never cut."""
    packet = packet_of(outcome)
    gap = " " * max(3, min(width or 0, 100) - len(f"{packet.word}  {packet.cause}{packet.facts}"))
    word = style(packet.word, fg=COLOURS[outcome.status], bold=True)
    lines = [f"{word}  {packet.cause}{gap}{style(packet.facts, dim=True)}"]
    column = max((len(id) for id, _, _ in packet.objections), default=0)
    for id, place, message in packet.objections:
        lead = f"{place}  " if place else ""
        room = max(width - column - len(lead) - 4, 40) if width else len(message)
        lines.append(f"  {style(id.ljust(column), bold=True)}  {style(lead, fg='cyan')}{clipped(message, room)}")
    if packet.next:
        lines.append(_hanging(packet.next, width))
    if packet.disclosures:
        lines.append(style(_hanging(packet.disclosures, width), dim=True))
    return "\n".join(lines)


def _hanging(text: str, width: int | None) -> str:
    return textwrap.fill(text, width or 10_000, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False)
