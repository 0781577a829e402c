"""Find damage that no test reads and nobody means, each judged against the base's version of the file."""

import re
from collections.abc import Iterator

from demur.core.objection import Objection, objection
from demur.core.pin import EXECUTABLE, REGULAR, ChangedFile
from demur.repo.diff import flip
from demur.repo.pin import Change
from demur.scans.accidents.lines import damaged_lines
from demur.stacks.common.syntax import syntax_of

_MIGRATION = r"""(?ix) (^|/)(migrat(e|ions?)|alembic|db/changelog|drizzle)/(.*/)?
    (v?\d[^/]*(/[^/]*)?|[\da-f]{12}[^/]*)\.(sql|py|rb|[cm]?[jt]s|php|exs|go|xml|ya?ml)$"""


def scan(change: Change) -> Iterator[Objection]:
    texts = [file for file in change.files if file.path in change.diffs and file.kind != "asset"]
    for file in texts:
        yield from damaged_lines(change, file)
        yield from _notes(change, file)
    if suspects := [file for file in texts if _may_break_a_reference(change, file)]:
        from demur.scans.accidents.references import broken_references  # most changes need no parser

        yield from broken_references(change, suspects)
    if suspects := [file for file in texts if file.kind == "code" and file.added + file.removed and file.blob]:
        from demur.scans.accidents.parsing import unparsable

        yield from unparsable(change, suspects)


def _notes(change: Change, file: ChangedFile) -> Iterator[Objection]:
    def note(message: str, action: str, code: str = "editing_accident") -> Objection:
        return objection(code, message, action, path=file.path, effect="note")

    if (file.old_mode, file.mode) == (EXECUTABLE, REGULAR) and change.text(file.blob).startswith("#!"):
        yield note("the script is no longer executable", "`chmod +x` it, unless you meant this.")
    if file.old_blob and file.blob and (how := flip(change.repository, file.old_blob, file.blob)):
        yield note(f"every line ending changes from {how}", "Change them back, unless you meant this.")
    is_applied = file.kind not in ("test", "prose") and re.search(_MIGRATION, file.old_path or "")
    if is_applied and file.added + file.removed:
        message = f"{'edits' if file.blob else 'deletes'} a migration that the base already holds"
        yield note(message, "A database that has run it will not run it again: add a new one.", "migration_edited")


def _may_break_a_reference(change: Change, file: ChangedFile) -> bool:
    syntax = file.kind == "code" and syntax_of(file.old_path or file.path).modules
    return bool(syntax and (file.change in ("deleted", "renamed") or re.search(syntax.signs, change.diffs[file.path])))
