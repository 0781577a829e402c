"""What a work order has beside its criteria: an id, a risk, a waiver, and its dial: when to review it."""

import re
from typing import Any

from demur.contracts.formats.front_matter import key_of, names_in
from demur.core.contract import Waiver, WhenToReview

ID = re.compile(r"\bwo-\d+", re.IGNORECASE)
DIALS: dict[WhenToReview, tuple[str, ...]] = {
    "always": ("always", "on", "yes", "true", "required", "enabled", "forced", "low", "medium", "high"),
    "never": ("never", "off", "no", "false", "none", "skip", "disabled"),
    "if-available": ("if-available", "auto", "optional"),
}
_USUAL_GATES = {"tdd", "solid", "dry", "security", "guides"}
_FIRST_VALUE = re.compile(r"[^:\n]*:\W*([\w-]+)")
_FIRST_WORD = re.compile(r"\W*([\w-]+)")


def why_high_risk(keys: dict[str, Any]) -> str | None:
    gates = {gate.lower() for gate in names_in(keys.get("gate_floor"))}
    if not gates:
        return "the work order has no gate_floor"
    if further := sorted(gates - _USUAL_GATES):
        return f"the work order's gate_floor includes {', '.join(further)}"
    if keys.get("collapsed_scc") not in (None, False, "false", []):
        return "the work order sets collapsed_scc"
    return None


def waiver_of(oracle_update: Any) -> Waiver | None:
    """None unless it has all three parts."""
    if not isinstance(oracle_update, dict):
        return None
    given = {key_of(key): value for key, value in oracle_update.items()}
    classes = {name.lower() for name in names_in(given.get("classes") or given.get("class"))}
    reason, by = (" ".join(str(given.get(key) or "").split()) for key in ("reason", "by"))
    return Waiver(tuple(sorted(classes)), reason, by) if classes and reason and by else None


def dial_of(section: str) -> WhenToReview | None:
    """The section's first value, or its first word: `**Critique:** off`, `min_tier: high`, `on`."""
    for pattern in (_FIRST_VALUE, _FIRST_WORD):
        found = pattern.match(section.lower())
        for dial, words in DIALS.items():
            if found and found[1] in words:
                return dial
    return None
