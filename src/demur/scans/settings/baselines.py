"""Lists of known lint and type errors, which should only ever shrink."""

import re
from collections.abc import Iterator

from demur.core.objection import Objection
from demur.repo.pin import Change
from demur.scans.settings.edits import Edit, weakened

_TOOL = r"phpstan|psalm|phan|mypy|pyright|pylint|ruff|flake8|eslint|tsc|detekt"
_TOOL += r"|rubocop|checkstyle|spotbugs|betterer|lint|type"
_BASELINE = r"(baseline|suppressions|rubocop_todo|betterer\.results)[^/]*$"
_COUNT = r"""(?i)\b(?:count|occurrences)["']?\s*(?::|=>?)\s*["']?(\d+)"""
_SHOWN_LINES = 40


def grown_baselines(change: Change) -> Iterator[Objection]:
    for file in change.files:
        path = file.path.lower()
        tool = re.search(rf"(?:{_TOOL})(?:s|check|script)?(?![a-z])", path)
        is_data = file.kind in ("config", "unknown") or path.endswith((".txt", ".php"))
        if not (tool and is_data and file.blob and re.search(_BASELINE, path)):
            continue
        if not file.old_path and not change.repository.ask("grep", "-liw", tool[0], change.pin.base):
            continue  # a tool that arrives with its baseline makes nothing weaker
        old = _size(change.repository.text(change.base, file.old_path) if file.old_path else "")
        if (new := _size(change.repository.text(change.head, file.path))) > old:
            lines = change.diffs.get(file.path, "").split("\n")
            before, after = ("\n".join([x[1:] for x in lines if x.startswith(s)][:_SHOWN_LINES]) for s in "-+")
            waivable = "phpstan-baseline" if tool[0] == "phpstan" else "baseline"
            message = f"the baseline of tolerated errors grows from {old} to {new}"
            yield weakened(Edit(file.path, "", ""), message, before, after, waivable)


def _size(text: str | None) -> int:
    """The errors that it counts itself, or else its lines of substance."""
    counts = re.findall(_COUNT, text or "")
    return sum(map(int, counts)) if counts else len(re.findall(r"(?m)^(?![ \t]*(?:#|//)).*\w", text or ""))
