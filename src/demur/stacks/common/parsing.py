"""Parse a project's manifests and settings. A malformed file counts as empty, since its own tool reports it in the run.

Every command loads the stacks and few parse anything, so each parser is imported where it is used.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec


class Parsed:
    """Nested data, in which a key that is missing or has another type gives an empty value and never an error."""

    def __init__(self, value: Any = None) -> None:
        self.value = value

    def __getitem__(self, dotted: str) -> "Parsed":
        value = self.value
        for key in dotted.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return Parsed(value)

    def __bool__(self) -> bool:
        return self.value is not None

    def __iter__(self) -> Iterator["Parsed"]:
        """The entries of a list. Any other value stands for a list of itself."""
        return map(Parsed, self.value if isinstance(self.value, list) else [self.value] * bool(self))

    def items(self) -> list[tuple[str, "Parsed"]]:
        return [(str(key), Parsed(value)) for key, value in self.value.items()] if isinstance(self.value, dict) else []

    @property
    def text(self) -> str:
        return self.value.strip() if isinstance(self.value, str) else ""

    @property
    def lines(self) -> list[str]:
        """The lines of a string, or of each string in a list, without the blank ones."""
        return [line.strip() for each in self for line in each.text.splitlines() if line.strip()]

    @property
    def texts(self) -> dict[str, str]:
        """The entries of a table whose values are strings."""
        return {key: each.text for key, each in self.items() if isinstance(each.value, str)}

    def walk(self) -> Iterator[str]:
        """Every string in it, at any depth."""
        if isinstance(self.value, str):
            yield self.value
        for inner in self if isinstance(self.value, list) else dict(self.items()).values():
            yield from inner.walk()


def parse_json(text: str) -> Parsed:
    with suppress(ValueError, RecursionError):
        return Parsed(msgspec.json.decode(text))
    return Parsed()


@lru_cache(256)
def parse_toml(text: str) -> Parsed:
    import tomllib

    with suppress(ValueError, RecursionError):
        return Parsed(tomllib.loads(text))
    return Parsed()


@lru_cache(16)
def parse_yaml(text: str, typed: bool = False) -> Parsed:
    """Every scalar is a string, unless `typed` asks for numbers and booleans."""
    if text:
        import yaml

        from demur.core.nesting import refuse_deep_yaml

        with suppress(yaml.YAMLError, ValueError, LookupError, AttributeError):  # as for `!!bool 2`
            refuse_deep_yaml(text)
            return Parsed(yaml.load(text, yaml.CSafeLoader if typed else yaml.CBaseLoader))
    return Parsed()


@lru_cache(16)
def parse_ini(text: str) -> Parsed:
    """A dot in a section's name becomes a colon, since dots separate keys here."""
    import configparser

    parser = configparser.RawConfigParser(strict=False)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    with suppress(configparser.Error):
        parser.read_string(text.replace("\\\n", " "))
        return Parsed({name.replace(".", ":"): dict(parser[name]) for name in parser.sections()})
    return Parsed()


def read_file(path: Path) -> str:
    """The text of a file outside git, such as the user's settings for a tool. Empty if it cannot be read."""
    return path.read_text("utf-8-sig", "replace") if os.access(path, os.R_OK) and path.is_file() else ""


def without_logins(text: str) -> str:
    """The text with `user:password@` taken out of its URLs."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
