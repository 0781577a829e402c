"""A provider: the references that it knows, and the client or the commands that fetch them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from demur.core.errors import UsageError
from demur.core.record import Record
from demur.core.rules.paths import stays_inside
from demur.integrations.services.forges import GitHub, GitLab
from demur.integrations.services.http import Refused
from demur.integrations.services.jira import Jira
from demur.integrations.services.tracker import Draft, Ticket, Tracker, first_line
from demur.repo import unconfined
from demur.repo.git import Repository
from demur.repo.masking import masked
from demur.repo.scratch import scratch_folder
from demur.sandbox.process import run_process


class Sidecar(Record, frozen=True, forbid_unknown_fields=True):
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
    sidecar: Sidecar
    home: Path | Mapping[str, bytes]
    """Where its commands run: a folder, or files of the base commit. Never the working tree, which a change edits."""

    def references(self, text: str) -> Iterator[re.Match[str]]:
        return (found for pattern in self.sidecar.match for found in re.finditer(pattern, text) if found["id"])

    def tracker(self, repository: Repository | None) -> Tracker:
        match self.sidecar.client:
            case "github":
                return GitHub(repository, self.sidecar.project)
            case "gitlab":
                return GitLab(repository, self.sidecar.project)
            case "jira":
                return Jira(self.sidecar.project, self.sidecar.issue_type)
        return _Commands(self)

    def run(self, command: tuple[str, ...], placeholder: str, value: str, stdin: str = "") -> str:
        remedy = f"Mend the provider {self.name}, or run `{command[0]}` yourself to see why."
        if value.startswith("-") or "\0" in value:
            raise Refused(f"{value[:80]!r} cannot be an argument of a command.", f"Narrow `match` in {self.name}.json.")
        if inside := next(filter(unconfined.in_checkout, command), None):
            cause = f"The provider {self.name} names {inside}, which a change can edit."
            raise Refused(cause, "Keep its script beside its JSON file, and give a relative path.")
        argv = [word.replace(placeholder, masked(value)) for word in command]
        with scratch_folder("provider") as scratch:
            cwd = self.home if isinstance(self.home, Path) else _laid_out(self.home, scratch)
            try:
                env = unconfined.environment() | {"PWD": str(cwd)}
                done = run_process(argv, cwd=cwd, env=env, timeout=self.sidecar.timeout, stdin=masked(stdin))
            except OSError as error:
                raise Refused(f"The provider {self.name} cannot start {argv[0]}: {error.strerror}.", remedy) from None
        if done.exit_code == 0:
            return masked(done.stdout).removeprefix("\ufeff").replace("\r\n", "\n").strip()
        if done.timed_out:
            how = f"gave no answer within {self.sidecar.timeout:g} s"
        else:
            how = "printed too much" if done.flooded else f"exited with {done.exit_code}"
        raise UsageError(f"The provider {self.name} {how}. {masked(done.stderr).strip()[-500:]}".strip(), remedy)


@dataclass
class _Commands:
    provider: Provider
    lag: int = 60

    @property
    def destination(self) -> str | None:
        return self.provider.name if self.provider.sidecar.create else None

    def serves(self, reference: re.Match[str]) -> bool:
        return True

    def read(self, reference: re.Match[str]) -> Ticket:
        text = self.provider.run(self.provider.sidecar.command, "{id}", reference["id"])
        if not text:
            cause = f"The provider {self.provider.name} printed nothing for {reference['id']}."
            raise UsageError(cause, "Check the id, and that its command prints the ticket on standard output.")
        return Ticket(reference["id"], first_line(text), text)

    def create(self, draft: Draft) -> str:
        printed = self.provider.run(self.provider.sidecar.create, "{title}", draft.quiet_title, draft.markdown)
        return printed.rpartition("\n")[2] or self.provider.name

    def find(self, marker: str, since: datetime) -> str | None:
        return self.provider.run(self.provider.sidecar.find, "{marker}", marker).partition("\n")[0] or None


def _laid_out(files: Mapping[str, bytes], folder: Path) -> Path:
    for name in filter(stays_inside, files):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(files[name])
        (folder / name).chmod(0o700)
    return folder
