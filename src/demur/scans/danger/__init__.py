"""Find operations that cannot be undone, and so need a person's approval."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from demur.core.objection import Objection, objection
from demur.core.pin import EXECUTABLE, REGULAR, ChangedFile
from demur.core.rules.paths import sensitive_area
from demur.repo.pin import Change
from demur.scans.danger.rules import load_rules
from demur.stacks.common.syntax import grammar_of

MANY_FILES = 25
_DOWNGRADE = re.compile(r"(down(grade|s)?|undo|rollback)\b(?<!markdown)|(^|/)u[\d._]+__")


def scan(change: Change, added_rules: Iterable[dict[str, Any]] = ()) -> Iterator[Objection]:
    rules = load_rules(added_rules)
    yield from _mass_deletion([file for file in change.files if file.change == "deleted"])
    for file in change.files:
        if file.mode not in (REGULAR, EXECUTABLE) or file.kind in ("lock", "asset") or file.path not in change.diffs:
            continue
        # Outside source code a statement can be long, and its verb far from the line that changed.
        whole = file.kind in ("config", "unknown") or ".sql" in file.path or grammar_of(file.path) == "bash"
        migration = sensitive_area(file.path) == "a migration"
        text = change.text(file.blob) if whole or migration else change.diffs[file.path]
        lowered = f"{file.path}\n{text}".lower()
        hinted = [rule for rule in rules if rule.is_hinted(lowered)]
        if hinted or _DOWNGRADE.search(lowered):
            from demur.scans.danger.operations import objections_to

            yield from objections_to(change, file, hinted)


def _mass_deletion(deleted: list[ChangedFile]) -> Iterator[Objection]:
    if len(deleted) >= MANY_FILES:
        paths = "\n".join(file.path for file in deleted)
        # A .txt file is as often data as prose.
        harmless = all(file.kind in ("test", "prose") and not file.path.endswith(".txt") for file in deleted)
        yield objection(
            "dangerous_operation",
            f"deletes {len(deleted)} files",
            "Restore them, or have a person overrule this with `demur decide`.",
            subject=paths,
            detail=paths,
            effect="note" if harmless else None,
        )
