"""A provider says which references are tickets, and names the client or the commands that fetch them.

Providers are JSON files: the built-in ones, then the user's, then the base commit's. A later file overrides the keys of
an earlier one of the same name.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from demur.core.build import Ticket
from demur.core.errors import UsageError
from demur.core.record import Record
from demur.core.rules.paths import stays_inside
from demur.integrations.forges.github import GitHub
from demur.integrations.forges.gitlab import GitLab
from demur.integrations.http import NotDone
from demur.integrations.tickets.jira import Jira
from demur.integrations.tickets.tracker import NewTicket, Tracker, first_line
from demur.repo import unconfined
from demur.repo.config.user import user_folder
from demur.repo.files import read_file, text_of
from demur.repo.git import Repository
from demur.repo.masking import masked
from demur.repo.scratch import scratch_folder
from demur.sandbox.process import run_process
from demur.views.markdown import inert_title

_FOLDER = ".demur/providers/"
_NAME = re.compile(r"[^./][^/]*\.json", re.IGNORECASE)
_VERSION = 1
_REMEDY = "docs/build.md describes a provider's keys."
_HOW_TO_FETCH = {"client", "command", "create", "find"}


class ProviderSettings(Record, frozen=True, forbid_unknown_fields=True):
    version: Literal[1]
    match: tuple[str, ...]
    kind: Literal["tracker", "enrichment"] = "tracker"
    client: Literal["github", "gitlab", "jira", "text"] | None = None
    command: tuple[str, ...] = ()
    create: tuple[str, ...] = ()
    find: tuple[str, ...] = ()
    timeout: Annotated[float, msgspec.Meta(gt=0)] = 60
    project: str | None = None
    issue_type: str = "Task"


@dataclass(frozen=True)
class Provider:
    name: str
    settings: ProviderSettings
    home: Path | Mapping[str, bytes]
    """Where its commands run: a folder, or files of the base commit. Never the working tree, which a change edits."""

    def references(self, text: str) -> Iterator[re.Match[str]]:
        return (found for pattern in self.settings.match for found in re.finditer(pattern, text) if found["id"])

    def tracker(self, repository: Repository | None) -> Tracker:
        match self.settings.client:
            case "github":
                return GitHub(repository, self.settings.project)
            case "gitlab":
                return GitLab(repository, self.settings.project)
            case "jira":
                return Jira(self.settings.project, self.settings.issue_type)
        return _Commands(self)

    def run(self, command: tuple[str, ...], placeholder: str, value: str, stdin: str = "") -> str:
        """Run one of its commands, with `value` in place of the placeholder, and return what it prints."""
        remedy = f"Mend the provider {self.name}, or run `{command[0]}` yourself to see why."
        if value.startswith("-") or "\0" in value:
            raise NotDone(f"{value[:80]!r} cannot be an argument of a command.", f"Narrow `match` in {self.name}.json.")
        if inside := next(filter(unconfined.in_checkout, command), None):
            cause = f"The provider {self.name} names {inside}, which a change can edit."
            raise NotDone(cause, "Keep its script beside its JSON file, and give a relative path.")
        argv = [word.replace(placeholder, masked(value)) for word in command]
        with scratch_folder("provider") as scratch:
            cwd = self.home if isinstance(self.home, Path) else _written_to(self.home, scratch)
            try:
                env = unconfined.environment() | {"PWD": str(cwd)}
                done = run_process(argv, cwd=cwd, env=env, timeout=self.settings.timeout, stdin=masked(stdin))
            except OSError as error:
                raise NotDone(f"The provider {self.name} cannot start {argv[0]}: {error.strerror}.", remedy) from None
        if done.exit_code == 0:
            return masked(done.stdout).removeprefix("\ufeff").replace("\r\n", "\n").strip()
        if done.timed_out:
            how = f"gave no answer within {self.settings.timeout:g} s"
        else:
            how = "printed too much" if done.flooded else f"exited with {done.exit_code}"
        raise UsageError(f"The provider {self.name} {how}. {masked(done.stderr).strip()[-500:]}".strip(), remedy)


@dataclass
class _Commands:
    """The tracker of a provider that names commands."""

    provider: Provider
    lag: int = 60

    @property
    def destination(self) -> str | None:
        return self.provider.name if self.provider.settings.create else None

    def serves(self, reference: re.Match[str]) -> bool:
        return True

    def read(self, reference: re.Match[str]) -> Ticket:
        text = self.provider.run(self.provider.settings.command, "{id}", reference["id"])
        if not text:
            cause = f"The provider {self.provider.name} printed nothing for {reference['id']}."
            raise UsageError(cause, "Check the id, and that its command prints the ticket on standard output.")
        return Ticket(reference["id"], first_line(text), text)

    def create(self, draft: NewTicket) -> str:
        printed = self.provider.run(self.provider.settings.create, "{title}", inert_title(draft.title), draft.markdown)
        return printed.rpartition("\n")[2] or self.provider.name

    def find(self, marker: str, since: datetime) -> str | None:
        return self.provider.run(self.provider.settings.find, "{marker}", marker).partition("\n")[0] or None


def _written_to(files: Mapping[str, bytes], folder: Path) -> Path:
    for name in filter(stays_inside, files):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(files[name])
        (folder / name).chmod(0o700)
    return folder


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
        providers[name] = _overridden(providers.pop(name, None), name, file)
    return dict(reversed(providers.items()))


def _overridden(under: Provider | None, name: str, file: _File) -> Provider:
    """A file that names a client or a command replaces them all, and says where they run."""
    given = _keys(file.content, file.source)
    kept = msgspec.structs.asdict(under.settings) if under else {}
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
        keys = msgspec.json.decode(text_of(content, source), type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise UsageError(f"{source} is not a JSON object: {error}.", _REMEDY) from None
    if keys.get("version") != _VERSION:
        remedy = f'Give it `"version": {_VERSION}`. If it is written for a later version, upgrade demur.'
        raise UsageError(f"{source} does not have version {_VERSION}.", remedy)
    return keys


def _checked(keys: dict[str, Any], source: str) -> ProviderSettings:
    try:
        settings = msgspec.convert(keys, ProviderSettings)
        patterns = [re.compile(pattern) for pattern in settings.match]
    except msgspec.ValidationError as error:
        raise UsageError(f"{source}: {error}.", _REMEDY) from None
    except re.error as error:
        raise UsageError(f"{source}: a pattern in `match` is no regular expression: {error}.", _REMEDY) from None
    faults = {
        "each pattern in `match` needs a group `(?P<id>...)`": any("id" not in each.groupindex for each in patterns),
        "it needs either `client` or `command`": bool(settings.client) == bool(settings.command),
        "an enrichment needs a `command`": settings.kind == "enrichment" and settings.client,
        "`create` and `find` go together": bool(settings.create) != bool(settings.find),
        "`create` cannot go with a `client`": settings.create and settings.client,
    }
    if fault := next((fault for fault, found in faults.items() if found), None):
        raise UsageError(f"{source}: {fault}.", _REMEDY)
    return settings
