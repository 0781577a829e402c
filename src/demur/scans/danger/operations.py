"""The dangerous operations that a change brings to one file."""

import re
from collections.abc import Iterator

from demur.core.objection import Objection, objection
from demur.core.pin import ChangedFile
from demur.repo.diff import added_lines, diff_lines
from demur.repo.pin import Change
from demur.scans.danger import migrations, rebuilds
from demur.scans.danger.files import statements_in
from demur.scans.danger.rules import CodeStatement, Rule, ScannedFile

_ACTION = "Remove it, or have a person overrule this with `demur decide`."
_MOST_TRACED = 100  # operations whose table is looked up in the schema; later ones are taken at their worst
_NO_WAY_BACK = Rule("has an empty downgrade, so it cannot be undone")


def objections_to(change: Change, file: ChangedFile, rules: list[Rule]) -> Iterator[Objection]:
    added = set(added_lines(change.diffs[file.path]))
    touched = added | _beside_removals(change.diffs[file.path]) | (set() if file.old_path else {1})
    if not touched:
        return
    head = ScannedFile(file.path, change.text(file.blob), rules, touched)
    statements = [found for found in statements_in(head) if head.concerns(found.lines)]
    if file.kind != "prose":
        yield from _unread(file, statements)

    migration = migrations.read(change, change.head, head)
    operations = [pair for pair in _matched(head, statements, migration) if not migration.undoes(pair[1])]
    before = _done_before(change, file, rules) if operations else set()
    raised: dict[str, Objection] = {}
    for number, (rule, statement) in enumerate(operations):
        known, is_traced = _identity(rule, statement) in before, number < _MOST_TRACED
        narrower = migrations.is_narrowed(change, head, statement) if rule.if_narrower and is_traced else True
        copied = _copied(change, head, statement) if is_traced else None
        if narrower is False or copied == "whole" or (known and added.isdisjoint(statement.lines)):
            continue
        why = (
            (known and "the base did the same")
            or (file.kind == "prose" and "in prose")
            or ((file.kind == "test" or statement.lines.start in head.test_lines) and "in a test")
            or (narrower is None and "if it was wider; its old type was not found")
            or (copied and "it is rebuilt with every row; its old columns were not found")
        )
        shown = statement.text if len(statement.text) <= 160 else statement.text[:159] + "…"
        new = objection(
            "dangerous_operation",
            f"{rule.does} ({why}): {shown}" if why else f"{rule.does}: {shown}",
            "Check that you meant it." if why else _ACTION,
            path=file.path,
            line=statement.lines.start,
            subject=statement.text,
            effect="note" if why else None,
        )
        if new.key not in raised or raised[new.key].effect == "note":
            raised[new.key] = new
    yield from raised.values()


def _unread(file: ChangedFile, statements: list[CodeStatement]) -> Iterator[Objection]:
    """Text that is past a limit waits for a person, since padding must not be a way to hide an operation."""
    reasons = {each.kind: f"not fully scanned for dangerous operations: {each.text}" for each in reversed(statements)}
    if "excessive" in reasons:
        action = "Simplify it, or have a person read it and `demur decide`."
        yield objection("unreviewable_file", reasons["excessive"], action, path=file.path, subject=file.blob or "")
    elif "unparsed" in reasons:
        yield objection("not_analysed", reasons["unparsed"], "Read it yourself.", path=file.path, subject="syntax")


def _copied(change: Change, scanned: ScannedFile, statement: CodeStatement) -> str | None:
    if not (dropped := re.fullmatch(r"DROP TABLE (?:IF EXISTS )?(\w+)", statement.text)):
        return None
    table, text = dropped[1].lower(), scanned.text
    if not re.search(r"(?i)rename\s+to", text):
        return None
    line = len("\n".join(text.split("\n")[: statement.lines.start - 1]))
    drop = re.compile(rf"(?i)drop\s+table\s+(if\s+exists\s+)?\W*{table}\b").search(text, line)
    before, after = (text[: drop.start()], text[drop.end() :]) if drop else ("", "")
    return rebuilds.copied(table, before, after, migrations.latest_first(change, scanned.path, before))


def _matched(
    scanned: ScannedFile, statements: list[CodeStatement], migration: migrations.Migration
) -> Iterator[tuple[Rule, CodeStatement]]:
    for statement in statements:
        yield from ((rule, statement) for rule in scanned.rules if rule.matches(statement, scanned.path))
    if migration.empty and scanned.concerns(migration.empty):
        yield _NO_WAY_BACK, CodeStatement("unparsed", "downgrade", migration.empty)


def _done_before(change: Change, file: ChangedFile, rules: list[Rule]) -> set[tuple[str, str]]:
    if not file.old_path:
        return set()
    base = ScannedFile(file.old_path, change.text(file.old_blob), rules)
    migration = migrations.read(change, change.base, base)
    matched = _matched(base, list(statements_in(base)), migration)
    return {_identity(rule, statement) for rule, statement in matched if not migration.undoes(statement)}


def _identity(rule: Rule, statement: CodeStatement) -> tuple[str, str]:
    """Two operations are the same when they do the same to the same thing, whatever their flags."""
    noise = r" --?[\w-]+(?= |$)" if statement.kind == "command" else " IF EXISTS"
    return rule.does, "" if rule.any_target else re.sub(noise, "", statement.text)


def _beside_removals(hunks: str) -> set[int]:
    """Removing a WHERE or a --dry-run changes the statement next to it."""
    return {number for line in diff_lines(hunks) if line.sign == "-" for number in (line.new - 1, line.new)}
