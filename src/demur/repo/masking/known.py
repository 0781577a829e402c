"""Find known values, and long enough parts of them, in a time that does not depend on how many there are."""

import re
from collections.abc import Iterable, Iterator
from itertools import compress, count

from demur.repo.masking.formats import Span
from demur.repo.masking.values import looks_random

_PART = 8
"""The fewest characters of a secret that are masked by themselves."""
_UNBROKEN_PART, _WORDY_PART = 12, 20
"""The same for a part that reads like words and so may be ordinary text: of letters and digits alone, and any other."""
_BLOCK = 4
_ELLIPSES = ("...", "…")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[\\/bfnrt])")
_SYNTAX = '"<>\\'


class Known:
    def __init__(self) -> None:
        self._values: set[str] = set()
        self._short: frozenset[str] = frozenset()
        self._parts: set[bytes] = set()
        self._unbroken_parts: set[str] = set()
        self._blocks: set[int] = set()

    def __len__(self) -> int:
        return len(self._values)

    @property
    def size(self) -> int:
        return len(self._parts)

    def add(self, values: Iterable[str]) -> None:
        for value in set(values) - self._values:
            data = _bytes(value)
            if len(value) < _PART:
                self._short |= {value}
            self._parts.update(map(_bytes, _parts_of(value, _PART)))
            for run in re.findall(r"[A-Za-z0-9+/]+", value):
                self._unbroken_parts.update(_parts_of(run, _UNBROKEN_PART))
            for shift in range(_BLOCK):
                self._blocks.update(_blocks(data[shift:]))
            self._values.add(value)

    def spans(self, text: str) -> Iterator[Span]:
        for value in filter(text.__contains__, self._short):
            for match in re.finditer(rf"(?:(?<![^\W_])|(?<=\\[nt])){re.escape(value)}(?![^\W_])", text):
                yield match.span()
        for start, end in merged(self._windows(_bytes(text))) if self._parts else ():
            part, is_cut = text[start:end], text.endswith(_ELLIPSES, 0, start) or text.startswith(_ELLIPSES, end)
            if is_cut or len(part) >= _WORDY_PART or self._is_telling(part):
                # A report must still parse, so its quotes, tags and escapes stay whole.
                start += len(part) - len(part.lstrip(_SYNTAX))
                escapes = _ESCAPE.finditer(text, max(start - 5, 0), start + 5)
                start = next((each.end() for each in escapes if each.start() < start < each.end()), start)
                yield start, end - len(part) + len(part.rstrip(_SYNTAX))

    def _windows(self, data: bytes) -> Iterator[Span]:
        """Each part covers one aligned block of the text, so only the places around a known block are compared."""
        for block in compress(count(0, _BLOCK), map(self._blocks.__contains__, _blocks(data))):
            for start in range(max(block - _BLOCK + 1, 0), block + 1):
                if data[start : start + _PART] in self._parts:
                    yield start, start + _PART

    def _is_telling(self, part: str) -> bool:
        if looks_random(part) or not self._unbroken_parts.isdisjoint(_parts_of(part, _UNBROKEN_PART)):
            return True
        return any(not self._values.isdisjoint(_parts_of(part, length)) for length in range(_PART, len(part) + 1))


def merged(spans: Iterable[Span]) -> Iterator[Span]:
    """Sorted spans, with those that overlap made one."""
    first = last = 0
    for start, end in spans:
        if start >= last:
            if first < last:
                yield first, last
            first = start
        last = max(last, end)
    if first < last:
        yield first, last


def _parts_of(text: str, length: int) -> Iterator[str]:
    return (text[at : at + length] for at in range(len(text) - length + 1))


def _bytes(text: str) -> bytes:
    """One byte for each character, so that positions carry over."""
    return text.encode("latin-1", "replace")


def _blocks(data: bytes) -> Iterable[int]:
    return memoryview(data)[: len(data) - len(data) % _BLOCK].cast("I")
