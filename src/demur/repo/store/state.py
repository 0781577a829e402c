"""Where records live, and what runs were granted."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from demur.core.record import Record, digest
from demur.core.rules.paths import is_private
from demur.repo.files import close_to_others, locked, make_private_folder, require_writable, write_atomically, writing
from demur.repo.git import Repository
from demur.repo.masking import learn_environment, learn_settings
from demur.repo.store.case import Case, may_mention

_ENTRIES = ("archive", "artifacts", "cases", "hook", "inbox", "jobs", "locks", "seeds", "setups", "metrics.jsonl")
_GRANTS_FILE = "grants.json"


def state_folder(repository: Repository | None) -> Path:
    """Closed to other users. A folder that the user names keeps its mode, and demur's entries in it are closed."""
    if chosen := os.environ.get("DEMUR_STATE_DIR"):
        state = Path(chosen).resolve()
    elif repository:
        state = repository.common_dir / "demur"
    else:
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "demur")
    for path in [state / name for name in _ENTRIES] if chosen else [state]:
        close_to_others(path)
    _learn(_read_grants(state))
    return state


def prepare_state(state: Path) -> None:
    """Make the folder, and refuse one that cannot be written before any work is done."""
    with writing(state, "DEMUR_STATE_DIR"):
        make_private_folder(state)
    require_writable_state(state)
    if not os.path.lexists(ignore := state / ".gitignore"):  # DEMUR_STATE_DIR may lie in the working tree
        write_atomically(ignore, b"*\n")


def require_writable_state(state: Path) -> None:
    """If it is not there yet, the folder in which it would be made."""
    nearest = next(filter(os.path.lexists, (state, *state.parents)))
    for folder in (nearest, *filter(os.path.isdir, (state / name for name in _ENTRIES))):
        require_writable(folder, "DEMUR_STATE_DIR")


def read_case(state: Path, name: str) -> Case:
    return Case(name, case_folder(state, name))


def case_folder(state: Path, name: str) -> Path:
    return state / "cases" / _folder_name(name)


def case_folders(state: Path, *prefixes: str) -> list[Path]:
    """The one that was used last comes first. `prefixes` narrow them by their names."""
    # By either file, so that a case which lost the other is not passed over.
    files = [*state.glob("cases/*/head.json"), *state.glob("cases/*/log.jsonl")]
    used = {file.parent: file.stat().st_mtime_ns for file in files if file.parent.name.startswith(prefixes or "")}
    return sorted(used, key=used.__getitem__, reverse=True)


def all_cases(state: Path, *prefixes: str, mentioning: str = "") -> Iterator[Case]:
    return (Case("", folder) for folder in case_folders(state, *prefixes) if may_mention(folder, mentioning))


def case_lock(state: Path, name: str, on_wait: Callable[[], None] = lambda: None) -> AbstractContextManager[None]:
    return locked(state / "locks" / _folder_name(name), on_wait)


def archive(state: Path, case: Case) -> Path:
    target = state / "archive" / f"{datetime.now(UTC):%Y-%m-%d-%H%M%S.%f}-{case.folder.name}"
    make_private_folder(target.parent)
    return case.folder.rename(target)


def _folder_name(name: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '-', name)[:60]}-{digest(name)[:8]}"


class _Grants(Record, frozen=True):
    """Names, never values. With them, a command that reads no policy, such as `show`, masks what a review masks."""

    variables: frozenset[str] = frozenset()
    files: frozenset[str] = frozenset()


def note_grants(state: Path, variables: Iterable[str], files: Iterable[Path]) -> None:
    """Their secret values are masked from now on, by this command and by later ones."""
    old = _read_grants(state)
    new = _Grants(old.variables.union(variables), old.files.union(map(str, files)))
    _learn(new)
    if new != old:
        write_atomically(state / _GRANTS_FILE, msgspec.json.encode(new))


def _learn(grants: _Grants) -> None:
    if grants.variables:
        learn_environment(grants.variables)
    for file in grants.files:
        learn_settings(Path(file), by_name=not is_private(file))


def _read_grants(state: Path) -> _Grants:
    with suppress(OSError, msgspec.DecodeError):  # the next review writes it again
        return msgspec.json.decode((state / _GRANTS_FILE).read_bytes(), type=_Grants)
    return _Grants()
