"""Collect values under their keys."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def grouped(pairs: Iterable[tuple[K, V]]) -> defaultdict[K, list[V]]:
    """Keys and values keep their order."""
    found = defaultdict(list)
    for key, value in pairs:
        found[key].append(value)
    return found
