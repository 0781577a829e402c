"""Coverage thresholds, followed from file to file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from demur.core.objection import Objection
from demur.repo.pin import Change
from demur.scans.settings.edits import Edit, standing, weakened, without_comments

# A word that the file or its path must hold, and the names that a threshold then goes by.
_SPELLINGS = {
    "under": r"fail[-_]under(?:-(?:lines|functions|regions))?",
    "cov": r"min(?:imum)?[-_]?cov(?:erage)?(?:_by_file)?(?:\s+line)?|cov(?:erage)?[-_]?(?:threshold|min(?:imum)?)"
    r"|coverageMinimum\w*|--min|p:Threshold|<Threshold|threshold-total",
    r"threshold|check-?coverage|\bnyc|\bc8": r"(?<![a-z]-)(?:lines|branches|functions|statements)",
    "jacoco|kover": r"minimum|minBound|minValue",
    r"codecov\.ya?ml": r"target",
    r"testcoverage\.ya?ml": r"file|package|total",
}
_SWITCHED_OFF = r"""(?i)(check-?coverage["']?\s*[:=]\s*|haltOnFailure>)false|informational:\s*true"""


class Threshold(NamedTuple):
    name: str
    percent: float
    text: str
    edit: Edit


def lowered_thresholds(change: Change, edits: list[Edit]) -> Iterator[Objection]:
    old = [found for edit in edits for found in _thresholds(edit, edit.old)]
    if not old:
        return
    new = [found for edit in edits for found in _thresholds(edit, edit.new)]
    gone, came = [], list(new)
    for was in old:
        if same := next((now for now in came if now[:2] == was[:2] and now.edit is was.edit), None):
            came.remove(same)
        else:
            gone.append(was)
    for was in sorted(gone, key=lambda found: -found.percent):
        heirs = [now for now in came if now.name == was.name]
        if now := max(heirs, key=lambda found: (found.edit is was.edit, found.percent), default=None):
            came.remove(now)
            if now.percent < was.percent:
                message = f"a coverage threshold is lowered from {was.percent:g} to {now.percent:g}"
                yield weakened(now.edit, message, was.text, now.text, "coverage-threshold")
        elif was.percent and not _is_kept(change, was, new, came):
            message = f"a coverage threshold of {was.percent:g} is removed"
            yield weakened(was.edit, message, was.text, "", "coverage-threshold")


def _is_kept(change: Change, was: Threshold, new: list[Threshold], came: list[Threshold]) -> bool:
    """Whether another tool or file demands as much, or the whole package went with it."""
    if not was.edit.new and re.search(r"/(package\.json|pyproject\.toml|pom\.xml|build\.gradle.*)$", was.edit.path):
        return True
    others = new + [found for edit in standing(change) for found in _thresholds(edit, edit.new)]
    return any(now.percent >= was.percent for now in came + [now for now in others if now.name == was.name])


def _thresholds(edit: Edit, text: str) -> Iterator[Threshold]:
    lower = f"{edit.path}\n{text}".lower()
    if not any(word in lower for word in ("cov", "under", "nyc", "c8", "jacoco", "threshold")):
        return
    text = without_comments(text)
    if re.search(_SWITCHED_OFF, text):
        return
    names = "|".join(names for sign, names in _SPELLINGS.items() if re.search(sign, lower))
    pattern = rf"""(?i)(?<![a-z_])({names})["']?[ \t]*+(?:[:=>(]|(?<= ))[ =]*+["']?(-?\d+(?:\.\d+)?)(?![.\w]*\d)"""
    for match in re.finditer(pattern, text) if names else ():
        line = text[text.rfind("\n", 0, match.start()) + 1 :].partition("\n")[0].strip()
        value = float(match[2])
        is_ratio = match[1].lower() == "minimum" and value <= 1
        yield Threshold(re.sub(r"[\W_]", "", match[1].lower()), value * 100 if is_ratio else value, line, edit)
