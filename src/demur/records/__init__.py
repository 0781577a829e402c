"""Frozen values that the stages pass to each other and the store keeps."""

import hashlib
from typing import Literal

import msgspec

Tier = Literal["S", "M", "L"]
Risk = Literal["low", "medium", "high"]
Severity = Literal["P0", "P1", "P2", "P3"]


class Record(msgspec.Struct, frozen=True):
    """Base of every record. Stored records only ever gain fields, and those have defaults."""


def digest(*values: object) -> str:
    """A hash of records and plain values that is the same in every process."""
    return hashlib.sha256(msgspec.json.encode(values, order="deterministic")).hexdigest()
