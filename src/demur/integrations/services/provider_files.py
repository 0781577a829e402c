"""Providers are JSON files: the built-in ones, then the user's, then the base commit's, each over its namesake."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from demur.core.errors import UsageError
from demur.integrations.services.providers import Provider, Sidecar
from demur.repo.config.user import user_folder
from demur.repo.git import Repository, decode
from demur.repo.reading import read_file

_FOLDER = ".demur/providers/"
_NAME = re.compile(r"[^./][^/]*\.json", re.IGNORECASE)
_VERSION = 1
_REMEDY = "docs/tickets.md describes a provider's keys."
_HOW_TO_FETCH = {"client", "command", "create", "find"}


class _File(NamedTuple):
    name: str
    source: str
    """Where it is, for messages."""
    content: bytes
    home: Path | Mapping[str, bytes]


def load_providers(repository: Repository | None, base: str) -> dict[str, Provider]:
    """By name, with the project's first and the built-in ones last."""
    files = [*_at_base(repository, base)] if repository else []
    files += [*_in_folder(user_folder() / "providers"), *_in_folder(Path(__file__).with_name("built_in"))]
    providers: dict[str, Provider] = {}
    for file in reversed(files):
        name = file.name.lower().removesuffix(".json")
        provider = _over(providers.pop(name, None), name, file)
        providers = {name: provider, **providers}
    return providers


def _over(under: Provider | None, name: str, file: _File) -> Provider:
    """A file that names a client or a command replaces them all, and says where they run."""
    given = _keys(file.content, file.source)
    kept = msgspec.structs.asdict(under.sidecar) if under else {}
    if under and _HOW_TO_FETCH.isdisjoint(given):
        return Provider(name, _checked(kept | given, file.source), under.home)
    kept = {key: value for key, value in kept.items() if key not in _HOW_TO_FETCH}
    return Provider(name, _checked(kept | given, file.source), file.home)


def _in_folder(folder: Path) -> Iterator[_File]:
    for path in sorted(path for path in folder.glob("*") if _NAME.fullmatch(path.name)):
        yield _File(path.name, str(path), read_file(path), folder)


def _at_base(repository: Repository, base: str) -> Iterator[_File]:
    entries = ((path, entry) for path, entry in repository.entries(base).items() if path.startswith(_FOLDER))
    files = {path.removeprefix(_FOLDER): repository.blob(entry.blob) or b"" for path, entry in entries}
    for name in sorted(filter(_NAME.fullmatch, files)):
        yield _File(name, f"{_FOLDER}{name} at the base commit {base[:8]}", files[name], files)


def _keys(content: bytes, source: str) -> dict[str, Any]:
    try:
        keys = msgspec.json.decode(decode(content), type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise UsageError(f"{source} is not a JSON object: {error}.", _REMEDY) from None
    if keys.get("version") != _VERSION:
        remedy = f'Give it `"version": {_VERSION}`. If it is written for a later version, upgrade demur.'
        raise UsageError(f"{source} does not have version {_VERSION}.", remedy)
    return keys


def _checked(keys: dict[str, Any], source: str) -> Sidecar:
    try:
        sidecar = msgspec.convert(keys, Sidecar)
        patterns = [re.compile(pattern) for pattern in sidecar.match]
    except msgspec.ValidationError as error:
        raise UsageError(f"{source}: {error}.", _REMEDY) from None
    except re.error as error:
        raise UsageError(f"{source}: a pattern in `match` is no regular expression: {error}.", _REMEDY) from None
    faults = {
        "each pattern in `match` needs a group `(?P<id>...)`": any("id" not in each.groupindex for each in patterns),
        "it needs either `client` or `command`": bool(sidecar.client) == bool(sidecar.command),
        "an enrichment needs a `command`": sidecar.kind == "enrichment" and sidecar.client,
        "`create` and `find` go together": bool(sidecar.create) != bool(sidecar.find),
        "`create` cannot go with a `client`": sidecar.create and sidecar.client,
    }
    if fault := next((fault for fault, found in faults.items() if found), None):
        raise UsageError(f"{source}: {fault}.", _REMEDY)
    return sidecar
