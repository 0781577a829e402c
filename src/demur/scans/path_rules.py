"""Apply the policy's `[[oracle]]` rules, which report paths that are added, modified or deleted."""

from collections.abc import Iterable, Iterator

from demur.core.objection import Objection, objection
from demur.core.pin import ChangedFile
from demur.core.policy import OracleRule
from demur.repo.pin import Change


def scan(change: Change, rules: Iterable[OracleRule]) -> Iterator[Objection]:
    for rule in rules:
        from pathspec import GitIgnoreSpec  # slow to load, and most policies have no rules

        covers = GitIgnoreSpec.from_lines(rule.globs).match_file
        halts = rule.action == "halt"
        action = "Undo it, or have a person allow it with `demur decide`." if halts else "Check that you meant it."
        for file in change.files:
            for path, event in _changes(file):
                if event in rule.changes and covers(path):
                    how = f"renamed from {file.old_path} to {file.path}" if file.change == "renamed" else event
                    yield objection(
                        "oracle_rule",
                        f"{how}, and the policy guards it as {rule.class_}",
                        action,
                        path=path,
                        subject=f"{rule.class_} {rule.action} {event} {file.old_blob} {file.blob}",
                        effect="fail" if halts else "note",
                        waivable=rule.class_,
                    )
                    break


def _changes(file: ChangedFile) -> list[tuple[str, str]]:
    """A rename deletes one path and adds another. If the content changed on the way, it modifies both."""
    if file.change != "renamed" or not file.old_path:
        return [(file.path, "modified" if file.change == "type_changed" else file.change)]
    edited = [(file.old_path, "modified"), (file.path, "modified")] if file.blob != file.old_blob else []
    return [(file.old_path, "deleted"), (file.path, "added"), *edited]
