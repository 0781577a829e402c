"""Mask secrets in every text on its way to a prompt, a record, a service or the screen.

A secret that was seen once is masked for the rest of the process, wherever it turns up.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from demur.repo.masking.formats import Span, legible, secrets_in, url_passwords
from demur.repo.masking.known import Known, looks_random, merged, secrets_of_settings, secrets_of_variable

T = TypeVar("T")

MASK = "[secret]"
# demur finds things again by these fields, so only a secret's own shape is masked in them.
_NAMES = frozenset(
    """base blob born branch case causes code contract facts hash head id key nonce old_blob old_path patch path
    policy policy_base record root source tree""".split()  # noqa: SIM905
)
_MOST_PARTS = 500_000  # past this, what is found in passing is masked where it stands, and not remembered
_MOST_SETTINGS_BYTES = 1_000_000
_LONG = 10_000

_known = Known()
_clean: set[tuple[int, int, int]] = set()
"""Long texts that hold no secret. A report passes several ways out, and is searched once."""


def learn(values: Iterable[str]) -> None:
    """Mask these values, and long enough parts of them, from now on."""
    _known.add(value for value in values if len(value) >= 6)


def learn_environment(granted: Collection[str] = (), keys: Collection[str] = ()) -> None:
    """`granted` names the variables that are passed to runs, and `keys` those that hold a key whatever their name."""
    for name, value in os.environ.items():
        learn(secrets_of_variable("KEY" if name in keys else name, value, name in granted))


def learn_settings(path: Path, by_name: bool = False) -> None:
    """Learn the secret values of a file such as `.env`. With `by_name`, only those whose names say so."""
    if path.is_file() and os.access(path, os.R_OK):  # or no run can read it either
        with path.open("rb") as file:
            text = legible(file.read(_MOST_SETTINGS_BYTES))
        learn(secrets_of_settings(text, is_granted=not by_name))
        masked(text)


def masked(value: T) -> T:
    """A text, or a record with every text in it, without its secrets. Lines keep their numbers."""
    before = len(_known)
    result = _within(value)
    if len(_known) > before and not isinstance(value, str):  # an earlier field may hold part of a later one's secret
        result = _within(result)
    return cast(T, result)


def restored(quote: str, text: str, *others: str) -> list[str]:
    """A quote from the masked text, as it stands in the text itself. `others` get the same secrets back, in order."""
    spans = _spans(text) if MASK in quote and quote not in text else []
    shown = _replaced(text, spans)
    if not spans or shown.count(quote) != 1:
        return [quote, *others]
    first, hidden, removed = shown.index(quote), [], 0
    for start, end in spans:
        if first <= start - removed < first + len(quote):
            hidden.append(text[start:end])
        removed += end - start - len(MASK)

    def filled(template: str) -> str:
        secrets = iter(hidden)
        return re.sub(re.escape(MASK), lambda _: next(secrets, hidden[-1] if hidden else MASK), template)

    return list(map(filled, (quote, *others)))


def _within(value: Any, field: str = "") -> Any:
    if isinstance(value, str):
        return _text(value, field in _NAMES and " " not in value)
    if isinstance(value, msgspec.Struct):
        fields = {name: getattr(value, name) for name in value.__struct_fields__}
        changed = {name: new for name, old in fields.items() if old and (new := _within(old, name)) != old}
        return msgspec.structs.replace(value, **changed) if changed else value
    if isinstance(value, dict):
        return {_within(key, "id"): _within(item, key) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_within(item, field) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def _text(text: str, is_name: bool) -> str:
    if is_name:
        return _replaced(text, merged(sorted(_shapes(text))))
    if len(text) < _LONG:
        return _replaced(text, _spans(text))
    if (len(_known), len(text), hash(text)) not in _clean:
        known = len(_known)
        text = _replaced(text, _spans(text))
        _clean.add((known, len(text), hash(text)))
    return text


def _spans(text: str) -> list[Span]:
    shapes = list(_shapes(text))  # first, since it learns
    return list(merged(sorted([*shapes, *_known.spans(text)])))


def _shapes(text: str) -> Iterator[Span]:
    for secret in secrets_in(text):
        _remember(secret.pieces)
        start, end = secret.span
        for piece in secret.pieces:
            for written in (piece, piece.replace("/", "\\/")):
                if (found := text.find(written, start, end)) >= 0:
                    start = found + len(written)
                    yield found, start
                    break
    for start, end in url_passwords(text):
        _remember(filter(looks_random, [text[start:end]]))
        yield start, end


def _remember(values: Iterable[str]) -> None:
    if _known.size < _MOST_PARTS:
        learn(values)


def _replaced(text: str, spans: Iterable[Span]) -> str:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return MASK.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


learn_environment()
