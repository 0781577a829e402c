"""Find limits that are relaxed: a coverage threshold that drops, or a baseline of tolerated errors that grows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from demur.core.objection import Objection
from demur.core.pin import ChangedFile
from demur.repo.diff import diff_lines
from demur.repo.pin import Change
from demur.scans.settings.files import SettingsFile, unchanged_settings, weakened, without_comments
from demur.scans.settings.tools import TOOLS

_COUNT = r"""(?i)\b(?:count|occurrences)["']?\s*(?::|=>?)\s*["']?(\d+)"""
_SHOWN_LINES = 40


class Threshold(NamedTuple):
    name: str
    percent: float
    text: str
    file: SettingsFile


def lowered_thresholds(change: Change, files: list[SettingsFile]) -> Iterator[Objection]:
    old = [found for file in files for found in _thresholds(file, file.old)]
    if not old:
        return
    new = [found for file in files for found in _thresholds(file, file.new)]
    gone, came = [], list(new)
    for was in old:
        if same := next((now for now in came if now[:2] == was[:2] and now.file is was.file), None):
            came.remove(same)
        else:
            gone.append(was)
    for was in sorted(gone, key=lambda found: -found.percent):
        successors = [now for now in came if now.name == was.name]
        if now := max(successors, key=lambda found: (found.file is was.file, found.percent), default=None):
            came.remove(now)
            if now.percent < was.percent:
                message = f"a coverage threshold is lowered from {was.percent:g} to {now.percent:g}"
                yield weakened(now.file, message, was.text, now.text, "coverage-threshold")
        elif was.percent and not _is_kept(change, was, new, came):
            message = f"a coverage threshold of {was.percent:g} is removed"
            yield weakened(was.file, message, was.text, "", "coverage-threshold")


def _is_kept(change: Change, was: Threshold, new: list[Threshold], came: list[Threshold]) -> bool:
    """Whether another tool or file demands as much, or the whole package went with it."""
    if not was.file.new and re.search(r"/(package\.json|pyproject\.toml|pom\.xml|build\.gradle.*)$", was.file.path):
        return True
    others = new + [found for file in unchanged_settings(change) for found in _thresholds(file, file.new)]
    return any(now.percent >= was.percent for now in came + [now for now in others if now.name == was.name])


def _thresholds(file: SettingsFile, text: str) -> Iterator[Threshold]:
    lower = f"{file.path}\n{text}".lower()
    if not any(word in lower for word in TOOLS["coverage"]["signs"]):
        return
    text = without_comments(text)
    if re.search(TOOLS["coverage"]["switched_off"], text):
        return
    names = "|".join(names for sign, names in TOOLS["coverage"]["names"].items() if re.search(sign, lower))
    pattern = rf"""(?i)(?<![a-z_])({names})["']?[ \t]*+(?:[:=>(]|(?<= ))[ =]*+["']?(-?\d+(?:\.\d+)?)(?![.\w]*\d)"""
    for match in re.finditer(pattern, text) if names else ():
        line = text[text.rfind("\n", 0, match.start()) + 1 :].partition("\n")[0].strip()
        value = float(match[2])
        is_ratio = match[1].lower() == "minimum" and value <= 1
        yield Threshold(re.sub(r"[\W_]", "", match[1].lower()), value * 100 if is_ratio else value, line, file)


def grown_baselines(change: Change, files: list[ChangedFile]) -> Iterator[Objection]:
    for file in files:
        path = file.path.lower()
        tool = re.search(rf"(?:{TOOLS['baselined']})(?:s|check|script)?(?![a-z])", path)
        is_data = file.kind in ("config", "unknown") or path.endswith((".txt", ".php"))
        if not (tool and is_data and file.blob):
            continue
        if not file.old_path and not change.repository.mentioning(change.pin.base, tool[0], any_case=True):
            continue  # a tool that arrives with its baseline makes nothing weaker
        old = _size(change.text(file.old_blob))
        if (new := _size(change.text(file.blob))) > old:
            lines = list(diff_lines(change.diffs.get(file.path, "")))
            before, after = ("\n".join([x.text for x in lines if x.sign == s][:_SHOWN_LINES]) for s in "-+")
            waivable = "phpstan-baseline" if tool[0] == "phpstan" else "baseline"
            message = f"the baseline of tolerated errors grows from {old} to {new}"
            yield weakened(SettingsFile(file.path, "", ""), message, before, after, waivable)


def _size(text: str) -> int:
    """The errors that it counts itself, or else its lines of substance."""
    counts = re.findall(_COUNT, text)
    return sum(map(int, counts)) if counts else len(re.findall(r"(?m)^(?![ \t]*(?:#|//)).*\w", text))
