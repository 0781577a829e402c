"""What a person has let the runs of one repository have. It is saved in their own folder, and adds to the policy."""

import hashlib
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from demur.core.errors import UsageError
from demur.core.policy import Policy, Preparation
from demur.core.record import Record
from demur.repo.config.user import to_toml, user_folder
from demur.repo.files import edit_in_place, make_private_folder, read_file, text_of, writing
from demur.repo.git import Repository

Key = Literal["carry", "env", "read", "ports", "prepare"]

_VERSION = 1
_TABLES: dict[str, tuple[Key, ...]] = {"tests": ("carry",), "sandbox": ("env", "read", "ports")}
_HEADER = "# What you agreed to in `demur doctor --fix` for {}.\n# Delete an entry, or this file, to take it back.\n"


class Grant(Record, frozen=True):
    """One entry of one of the policy's lists."""

    key: Key
    value: str | int | Preparation

    def __str__(self) -> str:
        if isinstance(step := self.value, Preparation):
            return f"the step `{step.command}`" + f" in {step.cwd}" * (step.cwd != ".")
        kinds = {"carry": "the ignored path", "env": "the variable", "read": "the path", "ports": "port"}
        return f"{kinds[self.key]} {self.value}"


def grants_in(policy: Policy) -> list[Grant]:
    lists = {key: getattr(getattr(policy, table), key) for table, keys in _TABLES.items() for key in keys}
    return [Grant(key, value) for key, values in {**lists, "prepare": policy.prepare}.items() for value in values]


def with_grants(policy: Policy, grants: Iterable[Grant]) -> Policy:
    present = grants_in(policy)
    every = [*present, *(grant for grant in dict.fromkeys(grants) if grant not in present)]
    tables = {
        table: replace(getattr(policy, table), **{key: _values(every, key) for key in keys})
        for table, keys in _TABLES.items()
    }
    return replace(policy, **tables, prepare=_values(every, "prepare"))


def as_toml(grants: list[Grant]) -> str:
    """The lines of a demur.toml that give them."""
    tables: dict[str, object] = {
        table: {key: values for key in keys if (values := _values(grants, key))} for table, keys in _TABLES.items()
    }
    steps = _values(grants, "prepare")
    tables["prepare"] = [{"command": step.command} | ({"cwd": step.cwd} if step.cwd != "." else {}) for step in steps]
    return to_toml({name: table for name, table in tables.items() if table}).replace("\n\n", "\n").rstrip()


def grants_file(repository: Repository) -> Path:
    """A repository's worktrees share it."""
    return user_folder() / "grants" / f"{hashlib.sha256(bytes(repository.common_dir)).hexdigest()[:12]}.toml"


def saved_grants(repository: Repository) -> list[Grant]:
    if not (path := grants_file(repository)).is_file():
        return []
    try:
        settings = tomllib.loads(text_of(read_file(path), path))
        if settings and settings.pop("version", None) != _VERSION:
            raise ValueError(f"this release of demur reads `version = {_VERSION}`")
        return grants_in(msgspec.convert(settings, Policy))
    except (ValueError, msgspec.ValidationError) as error:
        remedy = "Correct it, or delete it and run `demur doctor --fix`."
        raise UsageError(f"Cannot use your answers in {path}: {error}.", remedy) from None


def save_grants(repository: Repository, grants: Iterable[Grant]) -> None:
    """They join those that are saved already."""
    path, every = grants_file(repository), list(dict.fromkeys([*saved_grants(repository), *grants]))
    text = f"{_HEADER.format(ascii(str(repository.common_dir)))}version = {_VERSION}\n\n{as_toml(every)}\n"
    with writing(path.parent, "XDG_CONFIG_HOME"):
        make_private_folder(path.parent)
        path.touch(0o600)
        edit_in_place(path, text.encode())


def _values(grants: list[Grant], key: Key) -> tuple[Any, ...]:
    return tuple(grant.value for grant in grants if grant.key == key)
