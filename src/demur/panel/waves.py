"""What comes before every wave of calls: the pin is checked, and the seats are printed."""

from collections.abc import Collection, Sequence
from typing import Any

from demur.panel.briefs import Brief
from demur.panel.calls import Caller


def open_wave(caller: Caller, briefs: Sequence[Brief[Any]], names: Sequence[str], barred: Collection[str]) -> bool:
    """False when the work has moved, and nobody should be paid to read it. Cached answers cost nothing."""
    due = [brief for brief in briefs if not caller.recall(brief, names, barred)]
    if not due:
        return True
    if caller.bench.change.has_moved():
        return False
    caller.announce([(due[0].request, names[0])])
    return True
