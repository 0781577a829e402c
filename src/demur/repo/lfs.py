"""Replace Git LFS pointers with their content, from the repository's own store. No filter runs."""

import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from demur.core.errors import UsageError
from demur.core.pin import Tree
from demur.repo.git import Repository

_POINTER = rb"version https://\S+\r?\noid sha256:([0-9a-f]{64})\r?\nsize \d+\s*"
_MAX_POINTER_BYTES = 1024
_FETCH_SECONDS = 600


class ContentMissing(UsageError):
    """The clone lacks a part of the tree, which one command fetches."""


def fill_pointers(repository: Repository, files: Iterable[Path], commit: str, base: str) -> list[Path]:
    """Gives the files that it filled. As in a clone, one that the LFS settings exclude stays a pointer."""
    small = (file for file in files if file.stat().st_size < _MAX_POINTER_BYTES)
    names = {file: found[1].decode() for file in small if (found := re.fullmatch(_POINTER, file.read_bytes()))}
    if not names:
        return []
    store = repository.common_dir / (repository.setting("lfs.storage") or "lfs") / "objects"
    stored = {file: store / name[:2] / name[2:4] / name for file, name in names.items()}
    if not all(map(Path.is_file, stored.values())):
        remotes = (repository.line("remote") or "origin").split()
        fetch = ("lfs", "fetch", "origin" if "origin" in remotes else remotes[0], commit)
        is_excluded = _fetched(repository, fetch, base) and _may_exclude(repository, base)
        if not is_excluded and (absent := next((file for file in stored if not stored[file].is_file()), None)):
            cause = f"this clone lacks the Git LFS content of {absent.name}"
            raise ContentMissing(cause, f"Run `git {' '.join(fetch)}`.")
    return [shutil.copyfile(content, file) for file, content in stored.items() if content.is_file()]


def _fetched(repository: Repository, fetch: tuple[str, ...], base: str) -> bool:
    """Only with the base's .lfsconfig, since it names the server, and git-lfs reads it from the index or from HEAD."""
    trusted = repository.read(Tree(base), ".lfsconfig")
    if all(repository.blob(f"{where}:.lfsconfig") == trusted for where in ("", "HEAD")):
        with suppress(UsageError):
            repository.run(*repository.apart(), *fetch, timeout=_FETCH_SECONDS)
            return True
    return False


def _may_exclude(repository: Repository, base: str) -> bool:
    query = ("--get-regexp", r"^lfs\.fetch(in|ex)clude$")
    sources = [(), (f"--blob={base}:.lfsconfig",)] if repository.blob(f"{base}:.lfsconfig") else [()]
    return any(repository.ask("config", *source, *query) for source in sources)
