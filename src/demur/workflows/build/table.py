"""Read the patterns and phases of table.toml, which explains their fields, and choose a request's pattern."""

import re
from functools import cache
from pathlib import Path

import msgspec

from demur.core.record import Record

_PROSE = r"\b(typos?|spelling|wording|readme|changelog|docs?|documentation)\b"


class BuildPattern(Record, frozen=True, forbid_unknown_fields=True):
    because: str
    phases: tuple[str, ...]
    signs: str | None = None
    each_task: tuple[str, ...] = ()
    at_once: bool = False
    refactor: bool = False
    """Its checks and its review are those of `--refactor`."""


class Phase(Record, frozen=True, forbid_unknown_fields=True):
    does: str
    back: str | None = None
    when: str | None = None
    file: str | None = None
    lens: str = ""
    prompt: str | None = None
    may_ask: bool = False


class PhaseTable(Record, frozen=True):
    patterns: dict[str, BuildPattern]
    phases: dict[str, Phase]


@cache
def table() -> PhaseTable:
    return msgspec.toml.decode(Path(__file__).with_name("table.toml").read_bytes(), type=PhaseTable)


@cache
def prompts() -> dict[str, str]:
    return msgspec.toml.decode(Path(__file__).with_name("prompts.toml").read_bytes(), type=dict[str, str])


def choices() -> list[str]:
    """The patterns that a request can have."""
    return [name for name, pattern in table().patterns.items() if pattern.signs is not None]


def classify(title: str) -> tuple[str, str]:
    """The first pattern whose signs the title shows, and the reason to give for it."""
    patterns = table().patterns
    name = next(name for name in choices() if re.search(patterns[name].signs or "", title.strip(), re.IGNORECASE))
    return name, patterns[name].because


def is_about_prose(title: str) -> bool:
    """A guess. If the writer then changes code, the work goes back for its tests."""
    return bool(re.search(_PROSE, title, re.IGNORECASE))
