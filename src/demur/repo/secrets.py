"""Find the secrets in git's files and commits. Each one that is found is masked from then on."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from demur.core.pin import SUBMODULE, ChangedFile, Tree
from demur.core.rules.paths import is_private
from demur.repo.diff import BINARY, TOO_LARGE
from demur.repo.files import decode
from demur.repo.git import Repository
from demur.repo.limits import MAX_FILE_BYTES
from demur.repo.masking import learn
from demur.repo.masking.formats import Secret, legible, secrets_in, secrets_in_file, url_passwords
from demur.repo.masking.known import looks_random, secrets_of_settings
from demur.stacks import kind_of

_LOG = ("log", "--reverse", "--topo-order", "--no-notes", "--no-color", "--encoding=UTF-8", "-z")
# A merge lists only the files that differ from all of its parents.
_FILES = ("--raw", "--root", "-c", "--no-abbrev", "--no-renames", "--no-relative", "--format=%H %B")


class Committed(NamedTuple):
    secret: Secret
    commit: str
    path: str | None
    """None when it stands in the commit's message."""


def secrets_of(repository: Repository, file: ChangedFile) -> tuple[list[Secret], list[Secret]]:
    """Before the change and after it. A file that adds nothing and shows no lines is not read."""
    is_shown = file.not_reviewed not in (BINARY, TOO_LARGE)
    if (file.not_reviewed == BINARY and file.kind == "asset") or (not is_shown and file.blob in (None, file.old_blob)):
        return [], []
    old, new = (
        _in_blob(repository, blob, file.path) if blob and mode != SUBMODULE else []
        for blob, mode in ((file.old_blob, file.old_mode), (file.blob, file.mode))
    )
    return old, new


def learn_changed(repository: Repository, files: Iterable[ChangedFile]) -> None:
    for file in files:
        secrets_of(repository, file)


def learn_tree(repository: Repository, tree: str, paths: list[str] | None) -> list[str]:
    """Gives the paths that hold a secret. With those of an earlier search, it reads no others."""
    if paths == []:
        return []
    entries = repository.entries(tree)
    blobs = {path: entries[path].blob for path in paths or entries if path in entries and kind_of(path) != "asset"}
    repository.prefetch(tree)
    sizes, found = repository.sizes(blobs.values()), []
    for path, blob in blobs.items():
        if entries[path].mode != SUBMODULE and sizes.get(blob, 0) <= MAX_FILE_BYTES:
            content = repository.blob(blob) or b""
            if _in_file([content], path) or is_private(path) or any(url_passwords(legible(content))):
                found.append(path)
    return found


def secrets_in_commits(repository: Repository, base: str, head: str) -> Iterator[Committed]:
    """What a push would publish. A secret is left out if the base has it in a file that these commits touch."""
    if base == head:
        return
    messages, versions = _history(repository, base, head)
    for commit, message in messages.items():
        yield from (Committed(secret, commit, None) for secret in secrets_in(message))
    found = list(_in_versions(repository, [each for each in versions if each[2].strip("0")]))
    touched = {path for _, path, _ in versions if kind_of(path) != "asset"} if found else set()
    old = (each for path in touched for each in _in_file([repository.read(Tree(base), path) or b""], path))
    known = {secret.fingerprint for secret in old}
    yield from (each for each in found if each.secret.fingerprint not in known and not each.secret.is_public)


def _history(repository: Repository, base: str, head: str) -> tuple[dict[str, str], list[tuple[str, str, str]]]:
    """Each commit's message; and commit, path and blob for its files, the oldest first. A deleted blob is all zeros."""
    messages, versions, commit = {}, [], ""
    fields = iter(decode(repository.run(*_LOG, *_FILES, f"{base}..{head}", "--")).split("\0"))
    for field in filter(None, map(str.strip, fields)):
        if field.startswith(":"):
            path, words = next(fields), field.split()
            if words[field.count(":")] != SUBMODULE:
                versions.append((commit, path, words[-2]))
        else:
            commit, _, message = field.partition(" ")
            messages[commit] = message
    return messages, versions


def _in_versions(repository: Repository, versions: list[tuple[str, str, str]]) -> Iterator[Committed]:
    """Only the lines that a file's previous version lacked are searched, unless they hold a secret or are of a key."""
    unread = {blob for _, path, blob in versions if (blob, path) not in repository.secrets}
    sizes = repository.sizes(unread) if unread else {}
    last_path, last_lines = "", set[bytes]()
    for commit, path, blob in sorted(versions, key=lambda each: each[1]):
        if kind_of(path) == "asset" and b"\0" in next(repository.pieces(blob), b""):
            continue
        if path == last_path and blob in sizes and sizes[blob] <= MAX_FILE_BYTES:
            content = repository.blob(blob) or b""
            lines = set(content.split(b"\n"))
            fresh, last_lines = b"\n".join(lines - last_lines), lines
            if b"PRIVATE KEY" not in content and not _in_file([fresh], path):
                continue
        else:
            last_path, last_lines = path, set()
        yield from (Committed(secret, commit, path) for secret in _in_blob(repository, blob, path))


def _in_blob(repository: Repository, blob: str, path: str) -> list[Secret]:
    if (blob, path) not in repository.secrets:
        repository.secrets[blob, path] = _in_file(repository.pieces(blob), path)
    return repository.secrets[blob, path]


def _in_file(pieces: Iterable[bytes], path: str) -> list[Secret]:
    settings = []
    if is_private(path):
        pieces = list(pieces)
        text = legible(b"".join(pieces))[:MAX_FILE_BYTES]
        learn(values := list(secrets_of_settings(text, is_granted=False)))
        # Test settings are committed on purpose, with values that someone typed.
        settings = [Secret("a settings file's password or key", (0, 0), (v,)) for v in values if looks_random(v)]
    found = list(secrets_in_file(map(_with_passwords_learnt, pieces)))
    if all(secret.is_public for secret in found):
        found += [each for each in settings if all(each.pieces != public.pieces for public in found)]
    learn(piece for secret in found for piece in secret.pieces if len(piece) >= 8)
    return found


def _with_passwords_learnt(piece: bytes) -> bytes:
    text = legible(piece)
    learn(filter(looks_random, (text[start:end] for start, end in url_passwords(text))))
    return piece
