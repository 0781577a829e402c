"""Find changed files that no reviewer can read, and changes to demur's policy or to an agent's settings."""

import posixpath
from collections.abc import Iterator

from demur.core.objection import Objection, objection
from demur.core.pin import EXECUTABLE, SUBMODULE, SYMLINK, ChangedFile
from demur.core.rules.paths import is_instructions, is_picture, is_settings, stays_inside
from demur.repo.config.user import is_trusted
from demur.repo.diff import BINARY, TOO_LARGE
from demur.repo.files import decode
from demur.repo.fingerprint import status
from demur.repo.pin import Change
from demur.stacks import is_code

_PROGRAM_SIGNATURES = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm", b"#!")
_DECIDE = "Look at it yourself, then `demur decide`."


def scan(change: Change) -> Iterator[Objection]:
    if not change.files:
        message = f"nothing differs from the base, {change.pin.base[:8]}"
        yield objection("empty_change", message, "Make a change, or name an earlier base: `--base HEAD~1`.")
    for path in change.untracked.nested:
        if edits := status(str(change.repository.root / path))[1:]:
            message = f"the submodule {path} has uncommitted work, which nothing has read or tested"
            action = "Commit it there, and then the submodule's new pointer here."
            yield objection("not_evaluated", message, action, path=path, detail="\n".join(edits[:100]))
    for file in change.files:
        content = f"{file.old_blob} {file.blob}"
        if reason := _unreviewable(change, file):
            yield objection("unreviewable_file", reason, _DECIDE, path=file.path, subject=content)
        if is_settings(file.path) or is_settings(file.old_path or ""):
            new = change.repository.blob(file.blob) if file.blob else None
            if new is None or not is_trusted(change.repository.common_dir, new):
                message = "changes demur's policy or an agent's settings; this review did not use them"
                detail = change.diffs.get(file.path, "")
                yield objection("policy_changed", message, _DECIDE, path=file.path, subject=content, detail=detail)
        elif is_instructions(file.path):
            message = "changes an agent's instructions; reviewers read them as data"
            yield objection("instructions_changed", message, "Check that you meant it.", path=file.path)


def _unreviewable(change: Change, file: ChangedFile) -> str | None:
    if SUBMODULE in (file.mode, file.old_mode):
        return "the submodule's pointer changed, and its content is not part of this review"
    if not file.blob:
        return None
    if file.mode == SYMLINK:
        target = decode(change.repository.blob(file.blob) or b"")
        inside = posixpath.normpath(posixpath.join(posixpath.dirname(file.path), target))
        return None if inside == "." or stays_inside(inside) else f"a symbolic link that leaves the tree, to {target}"
    if file.not_reviewed == TOO_LARGE:
        return f"a text file {TOO_LARGE}"
    if file.not_reviewed == BINARY and file.blob != file.old_blob:
        if change.pin.artifact and not is_picture(file.path):
            return "reviewers cannot read this format; export it as text or pictures"
        if file.kind in ("code", "config") or is_code(file.path):
            return "a source file with binary content"
        start = next(change.repository.pieces(file.blob), b"")
        if start.startswith(_PROGRAM_SIGNATURES) or (file.mode == EXECUTABLE and file.kind != "asset"):
            return "an executable binary"
    return None
