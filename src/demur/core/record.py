"""Frozen values that the stages pass to each other and the store keeps."""

import hashlib
from typing import Any, Literal

import msgspec

Tier = Literal["S", "M", "L"]
Risk = Literal["low", "medium", "high"]
Severity = Literal["P0", "P1", "P2", "P3"]


class Record(msgspec.Struct, frozen=True):
    """Base of every record. Stored records only ever gain fields, and those have defaults."""


def fields_of(record: Record, parent: type[Record]) -> dict[str, Any]:
    """The fields that a record has from a parent class, to make a sibling from."""
    return {name: getattr(record, name) for name in parent.__struct_fields__}


def digest(*values: object) -> str:
    """A hash of records and plain values that is the same in every process."""
    return hashlib.sha256(msgspec.json.encode(values, order="deterministic")).hexdigest()
