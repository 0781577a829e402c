"""A change's tier and risk, which decide how much scrutiny it gets."""

from collections.abc import Iterable, Sequence

from demur.core.pin import LINE_ENDINGS, PAPERWORK, ChangedFile
from demur.core.record import Risk, Tier
from demur.core.rules.paths import sensitive_area

TIERS: tuple[Tier, ...] = ("S", "M", "L")
_MOST_FILES_AND_LINES: dict[Tier, tuple[int, int]] = {"S": (2, 50), "M": (10, 500)}


def size_of(files: Sequence[ChangedFile]) -> Tier:
    counted = [file for file in files if file.not_reviewed not in ("lock file", "generated", LINE_ENDINGS, PAPERWORK)]
    core = [file for file in counted if file.kind not in ("test", "prose")]
    # Tests and prose can lift a change to M, never to L.
    return max(_size(core), min(_size(counted), "M", key=TIERS.index), key=TIERS.index)


def risk_of(files: Sequence[ChangedFile]) -> tuple[Risk, str]:
    """The risk, and for a high one its cause."""
    for file in files:
        if file.kind in ("prose", "asset", "lock") or file.not_reviewed == PAPERWORK:
            continue
        if area := sensitive_area(file.path) or sensitive_area(file.old_path or ""):
            return "high", f"{file.path} concerns {area}"
        if file.kind == "unknown" and not file.not_reviewed:
            return "high", f"{file.path} could not be classified"
    return ("low" if all(file.kind in ("prose", "asset") for file in files) else "medium"), ""


def highest(floors: Iterable[tuple[Tier | None, str]]) -> tuple[Tier, str]:
    """The highest of the floors, with the first reason given for it."""
    return max(((tier, reason) for tier, reason in floors if tier), key=lambda floor: TIERS.index(floor[0]))


def above(tier: Tier) -> Tier:
    return TIERS[min(TIERS.index(tier) + 1, len(TIERS) - 1)]


def _size(files: Sequence[ChangedFile]) -> Tier:
    lines = max(sum(file.added for file in files), sum(file.removed for file in files))
    fits = (tier for tier, most in _MOST_FILES_AND_LINES.items() if len(files) <= most[0] and lines <= most[1])
    return next(fits, "L")
