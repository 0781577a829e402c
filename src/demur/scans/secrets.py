"""Find secrets that a change would publish: in its files, its commits, or a file that git no longer ignores."""

import os
from collections.abc import Iterator
from functools import partial

from demur.core.objection import Objection, objection
from demur.core.record import digest
from demur.core.rules.paths import is_private
from demur.repo.files import decode
from demur.repo.git import Repository
from demur.repo.pin import Change
from demur.repo.secrets import secrets_in_commits, secrets_of
from demur.repo.worktree import ignored_by

_REMOVE = "Read it from the environment. If it is committed, rewrite the branch without it and rotate the key."
_RESTRICT = "Check that its provider restricts it to your app and to the services that it needs."
_REWRITE = "Rewrite the branch without it (`git rebase -i`), and rotate the key: a push would publish it."


def scan(change: Change) -> Iterator[Objection]:
    """Whole files are compared, since a hunk can show the middle of a key without its first line."""
    raised = set()
    for file in change.files:
        old, new = secrets_of(change.repository, file)
        known = {secret.fingerprint for secret in old}
        for secret in new:
            if (subject := secret.fingerprint) in known:
                continue
            report = partial(objection, "secret_added", path=file.path, line=secret.line or None)
            if secret.is_public:
                yield report(f"adds {secret.name} that is public by design", _RESTRICT, effect="note")
            else:
                known.add(subject)
                raised.add(subject)
                yield report(f"adds {secret.name}", _REMOVE, subject=subject)
    yield from in_commits(change.repository, change.pin.base, change.pin.head, raised)
    yield from _private_files(change)


def _private_files(change: Change) -> Iterator[Objection]:
    untracked = change.untracked
    added = {file.path: file.blob for file in change.files if file.change == "added" and is_private(file.path)}
    for path in sorted(ignored_by(change.repository, change.pin.base, list(added))) if added else ():
        message, action = "adds a file of settings or keys that the base ignores", f"`git rm --cached` it. {_REMOVE}"
        yield objection("secret_added", message, action, path=path, subject=added[path])
    for path in filter(is_private, untracked.exposed):
        message = "git no longer ignores this file of settings or keys, so `git add -A` would commit it"
        yield objection("secret_added", message, "Put its rule back into .gitignore.", path=_shown(path))
    if others := [_shown(path) for path in untracked.exposed if not is_private(path)]:
        message = f"git no longer ignores {_some(others)}, which nobody has read and `git add -A` would commit"
        action = "Put the rule back into .gitignore, or `git add` what belongs to the change."
        yield objection("unreviewable_file", message, action, subject=digest(others), detail="\n".join(others[:100]))
    if private := list(map(_shown, untracked.private)):
        message = f"left out of the change as untracked settings or keys: {_some(private)}"
        yield objection("not_analysed", message, "List it in .gitignore, or `git add` it if it belongs to the change.")


def _some(paths: list[str]) -> str:
    return paths[0] + (f" and {len(paths) - 1:,} more" if paths[1:] else "")


def _shown(path: str) -> str:
    return decode(os.fsencode(path))


def in_commits(repository: Repository, base: str, head: str, raised: set[str]) -> Iterator[Objection]:
    """`raised` are the fingerprints of the secrets that have an objection already."""
    for secret, commit, path in secrets_in_commits(repository, base, head):
        if (subject := secret.fingerprint) not in raised:
            raised.add(subject)
            message = f"commit {commit[:8]} has {secret.name} in {'this file' if path else 'its message'}"
            yield objection("secret_added", message, _REWRITE, path=path, subject=subject)
