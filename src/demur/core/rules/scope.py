"""Scope sync: whether a contract needs a question answered before the work starts, and which."""

import re
from collections.abc import Iterator

from demur.core.contract import Contract, Criterion

_SURFACE = re.compile(r"\b(screens?|pages?|dashboards?|landings?|UIs?|(интерфейс|экран|страниц)\w*)\b", re.IGNORECASE)
_TASTE = re.compile(
    r"""\b(clean(?![ -]?up|\ (checkout|install|build|clone|exit))|professional|beautiful|elegant|modern|nice(ly)?
    |polished|intuitive|user[ -]friendly|sleek|premium|delightful|attractive|appealing|stylish|feels?
    |looks?\ (good|great|right)|(красив|современн|профессиональн|удобн|стильн|интуитивн|аккуратн)\w*)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_VAGUE = re.compile(
    r"""\b(fast(er)?|quick(ly)?|good|better|well|improved?|robust|scalable|easy|properly|appropriate(ly)?|as\ expected
    |reasonabl[ey]|high[ -]quality|(быстр|хорош|лучш|качественн)\w*)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_BAR = re.compile(r"\b\d|`|\bWCAG\b")


def sync_needed(contract: Contract) -> str | None:
    """Why, if it is. The caller knows the tier: S has no scope sync."""
    return next((reason for reason, _ in _doubts(contract)), None)


def sync_question(contract: Contract) -> str:
    usual = "If these criteria are all met, is the work done, with nothing left out?"
    return next((question for _, question in _doubts(contract)), usual)


def _doubts(contract: Contract) -> Iterator[tuple[str, str]]:
    if contract.ux_heavy == "true":
        yield "ux_heavy is true", "ux_heavy is true: which screens and flows must be shown to work?"
    if contract.ux_heavy == "false" and (surface := _SURFACE.search(contract.scope)):
        reason = f'ux_heavy is false, but the scope says "{surface[0]}"'
        yield reason, f"{reason}: does the work change what a user sees?"
    for criterion in contract.criteria:
        if not _has_bar(criterion) and (taste := _TASTE.search(criterion.text)):
            yield f"{criterion.id} is a matter of taste", f'What would show that {criterion.id} ("{taste[0]}") is met?'
    if sum(map(_is_measurable, contract.criteria)) < 2:
        yield "fewer than two criteria are measurable", "Which two results, at least, can be measured, and how?"
    if contract.domain in ("dev", "design") and not contract.tools:
        yield f"a {contract.domain} contract lists no tools", "Which tools does it take to check this work?"


def _has_bar(criterion: Criterion) -> bool:
    return any(named.kind != "file" for named in criterion.evidence) or bool(_BAR.search(criterion.text))


def _is_measurable(criterion: Criterion) -> bool:
    """A matter of taste is a doubt of its own."""
    return _has_bar(criterion) or not _VAGUE.search(criterion.text)
