"""The trees that reviewers see: secrets masked, links flattened, and agents' instruction files renamed to `.inert`."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from demur.core.pin import PAPERWORK, REGULAR, SUBMODULE, SYMLINK, Edit, Tree
from demur.core.rules.paths import is_paperwork, is_picture
from demur.panel.backends.launchers import INERT, LAUNCH_FILES
from demur.repo.commits import merge_base
from demur.repo.git import Repository
from demur.repo.masking import masked
from demur.repo.pin import Change

# The names of files and folders that an agent CLI would load as instructions or settings.
_LIVE = r"(?i)(?<![^/])((?:CLAUDE|AGENTS|GEMINI)(?:\.\w+)?\.md|\.(?:claude|codex|gemini|agents|cursor|demur|opencode)"
_LIVE += r"|\.mcp\.json|\.(?:gemini|rg)?ignore|\.env|opencode\.json)"
_OWN = ".demur"  # free for demur's files, since the project's own folder of that name is renamed
BASE = f"{_OWN}/base"


def inert_tree(change: Change) -> Tree:
    return change.head.edited(*_edits(change))


def inert_base(change: Change) -> Tree | None:
    """Where the work left the default branch. A later base, as in a build or a stack of branches, is unreviewed."""
    repository = change.repository
    commit = merge_base(repository, change.pin.base, repository.default_branch() or "HEAD")
    if not commit:
        return None
    files = {path: entry.blob for path, entry in repository.entries(commit).items() if entry.mode != SUBMODULE}
    repository.prefetch(commit)
    repository.sizes(files.values())
    secret = (path for path, blob in files.items() if not is_picture(path) and _has_secret(repository, blob))
    return Tree(commit, tuple(Edit(path, _masked(repository.blob(files[path]) or b"")) for path in secret))


def old_versions(change: Change) -> Iterator[Edit]:
    """The base's copy of each changed text file. With the rest of the snapshot, they make up the whole base."""
    for file in change.files:
        is_work = file.not_reviewed != PAPERWORK and not is_paperwork(file.old_path or "")
        if file.old_path and file.old_blob and file.old_mode != SYMLINK and file.path in change.diffs and is_work:
            content = _masked(change.repository.blob(file.old_blob) or b"")
            yield Edit(f"{BASE}/{_inert_name(file.old_path)}", content, REGULAR)


def attachment(name: str, text: str) -> Edit:
    """A file of demur's own for a reviewer to open."""
    return Edit(f"{_OWN}/{name}", masked(text).encode(errors="replace"), REGULAR)


def true_path(snapshot: Path, seen: str) -> str:
    """The path in the real tree for one that a reviewer saw in its snapshot."""
    path = seen.removeprefix(f"{snapshot}/").removeprefix("./").removeprefix(f"{BASE}/")
    path = re.sub(rf"(?i)^({LAUNCH_FILES}){re.escape(INERT)}(?![^/])", r"\1", path)
    return re.sub(rf"{_LIVE}{re.escape(INERT)}(?![^/])", r"\1", path)


def _inert_name(path: str) -> str:
    return re.sub(rf"{_LIVE}(?![^/])", rf"\1{INERT}", path)


def _edits(change: Change) -> Iterator[Edit]:
    entries = change.repository.entries(change.pin.tree)
    links = {path for path, entry in entries.items() if entry.mode == SYMLINK}
    paperwork = {file.path for file in change.files if file.not_reviewed == PAPERWORK}
    change.repository.prefetch(change.pin.tree)
    change.repository.sizes(entry.blob for entry in entries.values())  # small ones then take no process of their own
    for path, entry in entries.items():
        if path in paperwork or is_paperwork(path):
            yield Edit(path, None)
            continue
        name = _inert_name(path)
        if entry.mode == SUBMODULE or (name == path and path not in links and is_picture(path)):
            continue
        if path in links:  # a reviewer's tools would follow it, perhaps out of the snapshot
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), change.text(entry.blob)))
            content = masked(f"A symbolic link to {target}\n").encode()
        elif _has_secret(change.repository, entry.blob):
            content = _masked(change.repository.blob(entry.blob) or b"")
        elif name == path:
            continue
        else:
            content = change.repository.blob(entry.blob) or b""
        yield Edit(path, None)
        yield Edit(name, content, REGULAR)


def _has_secret(repository: Repository, blob: str) -> bool:
    return any(_masked(piece) != piece for piece in repository.pieces(blob))


def _masked(content: bytes) -> bytes:
    """A file with a secret and zero bytes, such as one in UTF-16, loses those too. Any other byte stays."""
    text = content.replace(b"\0", b"").decode(errors="surrogateescape")
    return content if (shown := masked(text)) == text else shown.encode(errors="surrogateescape")
