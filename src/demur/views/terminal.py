"""The packet on a terminal. click removes the colour when the output is not one."""

from click import style

from demur.core.outcome import Outcome
from demur.views.packet import packet_of
from demur.views.text import cells, clipped, wrapped

COLOURS = {"passed": "green", "failed": "red", "incomplete": "red", "pending": "yellow"}
_LEAST_MESSAGE = 40


def packet_text(outcome: Outcome, width: int | None = None) -> str:
    """With a width, an objection keeps to one row where enough of its message fits; the next step is never cut."""
    packet = packet_of(outcome)
    verdict = f"{style(packet.word, fg=COLOURS[outcome.status], bold=True)}  {packet.cause}"
    used = cells(verdict + packet.facts)
    gap = "\n  " if width and used + 3 > width else " " * max(3, min(width or 0, 100) - used)
    lines = [verdict + gap + style(packet.facts, dim=True)]
    column = max((len(id) for id, _, _ in packet.objections), default=0)
    for id, place, message in packet.objections:
        lead = f"  {style(id.ljust(column), bold=True)}  "
        if place:
            lead += style(place, fg="cyan") + "  "
        room = width - cells(lead) if width else len(message)
        if room >= min(len(message), _LEAST_MESSAGE):
            lines.append(lead + clipped(message, room))
        else:
            lines += [lead, f"    {clipped(message, 3 * _LEAST_MESSAGE)}"]
    if packet.next:
        lines.append(f"  {packet.next}")
    if packet.disclosures:
        lines.append(style(f"  {packet.disclosures}", dim=True))
    return wrapped("\n".join(lines), width)
