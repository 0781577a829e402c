"""Find baselines that grow. A baseline lists the lint or type errors that a project tolerates."""

import re
from collections.abc import Iterator

from demur.core.objection import Objection
from demur.core.pin import ChangedFile
from demur.repo.diff import diff_lines
from demur.repo.pin import Change
from demur.scans.settings.files import SettingsFile, weakened
from demur.scans.settings.tools import TOOLS

_COUNT = r"""(?i)\b(?:count|occurrences)["']?\s*(?::|=>?)\s*["']?(\d+)"""
_SHOWN_LINES = 40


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
