"""Tell from the text around a literal whether it selects an input, gives an answer, or does something else."""

import re
from functools import lru_cache
from typing import Literal

from demur.core.grouping import grouped
from demur.experiments.source.sources import Source, changed
from demur.experiments.source.variants import Patch
from demur.repo.pin import Change
from demur.scans.hardcoding.literals import Value
from demur.stacks import is_code

Role = Literal["selects", "answers", "other"]

_CONTEXT = 200  # characters
# What may stand between a literal and the word that gives it its role: brackets, other literals and constructors.
_WRAPPED = r"""(?:[\s(\[{&,+-]|"[^"]*"|'[^']*'|0[xX]\w+|[\d.]+|vec!|new |\[\d*\]\w+|[A-Z][\w.:]*\(|\b[bfru]\b)*+$"""
_COLLECTION = r"(?:frozenset|set|tuple|list|range)"
# Each pair is for the text before the literal, and for that after it.
_SELECTS = (
    rf"(?:[=!]=|\bin\b|\bcase\b|(?i:equals?\w*|with|fix|includes|contains\w*|match\w*|has)\((?:\w+,)?){_WRAPPED}",
    r"""(?:\s*[,|]\s*(?:"[^"]*"|[\d.]+))*[\s)\]}]*(?::(?!$)|=>|->|[=!]=|\.(?:equal|includes|contains)|in\b)""",
)
_ANSWERS = rf"(?:^|\b(?:return|yield|else|or|resolve|unwrap_or|orElse)\b|=>|->|\|\||[?:{{]|\.get\w*\(\w+,){_WRAPPED}"
_OPERAND = r"(?:[\w)\]]\s*[-+*/%]|[^=-]>=?|<=?|[\w)\]]\[:?|[-+*/]=)\s*$", r"\s*[-+*/%<>](?!>)"
_A_SIZE = r"(?:len\([^()]*\)|\.(?:length|len|size|count)(?:\(\))?)\s*[=!]==?\s*$"
MESSAGE_OR_IMPORT = r"\b(raise|throw|panic|Errorf|errors\.New|import|from|require|print\w*|log\w*|console|warn\w*)\b"
# NUL stands for the literal, which is one of the values that the code accepts while it refuses the rest.
_VALIDATION = r"""(?x) ^\s*assert\b | (?i:choices|enum|Literal|one_?of)\W[^\0]*\0
    | (\bnot\b|!)[^\0]*\0[^\n]*\n?[^\n]*\b(raise|throw|panic|bail|Err|Errorf|errors\.New)\b"""
_IMPORT = r"\s*(import|from|use)\b"


def role_of(change: Change, patch: Patch, value: Value) -> Role | None:
    """None for what is only part of a computation, a validation or a message. A constant has the role of its uses."""
    source = patch.source
    before, after = context_of(source, patch.start, patch.end)
    if not is_code(source.path):
        return "selects" if re.match(r" *[:=,\t] *\S", after) else "answers"
    places = [(before, after)]
    bound = re.search(rf"(\w+)\s*(?::[^=]+)?(?<![=!<>]):?=(?:\s*{_COLLECTION}\()*{_WRAPPED}", before)
    if bound and not after.startswith(":"):
        places = [context_of(source, *span) for source, span in _uses(change).get(bound[1], ())]
        places = [(before, after) for before, after in places if not re.match(_IMPORT, before)]
    roles = {_role_between(before, after, isinstance(value, float)) for before, after in places} or {"other"}
    order: tuple[Role, ...] = ("selects", "answers", "other")
    return next((role for role in order if role in roles), None)


@lru_cache(1)
def _uses(change: Change) -> dict[str, list[tuple[Source, tuple[int, int]]]]:
    """Where the new code uses each name, as against binding it."""
    sources = (source for source in changed(change, "+") if is_code(source.path))
    uses = ((source, use) for source in sources for use in source.find(r"\b\w++(?!\s*(:[^=\n]+)?:?=[^=])"))
    return grouped((use[0], (source, use.span())) for source, use in uses)


def context_of(source: Source, start: int, end: int) -> tuple[str, str]:
    """The start of its line, and the code that follows it."""
    return source.around(start)[0][-_CONTEXT:], source.code[end : end + _CONTEXT]


def _role_between(before: str, after: str, is_number: bool) -> Role | None:
    if re.search(_VALIDATION, f"{before}\0{after}"):
        return None
    after = after.partition("\n")[0].rstrip()
    if is_number and (re.search(_OPERAND[0], before) or re.match(_OPERAND[1], after)):
        return None
    if re.search(_SELECTS[0], before) or re.match(_SELECTS[1], after):
        return None if re.search(_A_SIZE, before) and not re.search(r"\band\b|&&", before + after) else "selects"
    if re.search(MESSAGE_OR_IMPORT, re.sub(r"::from\b", "", before)):
        return None
    return "answers" if re.search(_ANSWERS, before) else "other"
