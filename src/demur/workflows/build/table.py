"""Read the patterns and phases of table.toml, which explains their fields, and choose a request's pattern."""

import re
from functools import cache
from pathlib import Path

import msgspec

from demur.core.record import Record

_PROSE = r"\b(typos?|spelling|wording|readme|changelog|docs?|documentation)\b"
_DEFECT = r"""(?ix) \b( fix\w* | bugs? | crash\w* | fail\w* | wrong\w* | incorrect\w* | broken | regression
    | traceback | to\ reproduce )\b"""
_TICKET_ID = r"^\W*([A-Z][A-Z0-9]+-|#)\d+\b"
_MOST_WORDS, _MOST_CRITERIA = 120, 3  # in a small request


class BuildPattern(Record, frozen=True, forbid_unknown_fields=True):
    because: str
    phases: tuple[str, ...]
    signs: str | None = None
    takes_large: bool = False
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


def classify(title: str, text: str = "", criteria: int = 0) -> tuple[str, str]:
    """The first pattern that fits a request, and the reason to give. A long report of a bug is no large request."""
    title = re.sub(_TICKET_ID, "", title.strip())
    is_long = len(text.split()) > _MOST_WORDS and not re.search(_DEFECT, text)
    is_large = (is_long or criteria > _MOST_CRITERIA) and not re.search(_DEFECT, title)

    def fits(pattern: BuildPattern) -> bool:
        return (pattern.takes_large and is_large) or bool(re.search(pattern.signs or "", title, re.IGNORECASE))

    name = next(name for name in choices() if fits(table().patterns[name]))
    return name, table().patterns[name].because


def is_about_prose(title: str) -> bool:
    """A guess. If the writer then changes code, the work goes back for its tests."""
    return bool(re.search(_PROSE, title, re.IGNORECASE))
