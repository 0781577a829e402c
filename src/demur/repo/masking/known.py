"""Which values of variables and settings files are secret, and finding those values, or parts of them, in a text."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import compress, count

from demur.repo.masking.formats import Span, is_stand_in, url_passwords

_PART = 8
"""The fewest characters of a secret that are masked by themselves."""
_UNBROKEN_PART, _WORDY_PART = 12, 20
"""The same for a part that reads like words and so may be ordinary text: of letters and digits alone, and any other."""
_BLOCK = 4
_ELLIPSES = ("...", "…")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[\\/bfnrt])")
_SYNTAX = '"<>\\'
_SECRET_NAME = re.compile(r"(?i)(KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)|(\b|_)PASS|_PWD|CREDENTIALS?)$")
_PUBLIC_NAME = r"(?i)(^|_)(SHA|COMMIT|REV|REVISION|REF|BRANCH|VERSION)$"
_SETTING = r"""(?x) (?:export\s+)? ["']?([\w.:/@-]+?)["']? \s*
    (?: =(?!=*$) | :\s | (?<=["']): ) \s*           # not the padding of base64, nor the colon of a URL
    (?: "((?:[^"\\]|\\.)*)" | '([^']*)' | (.*) )"""
_LONGEST_LINE = 10_000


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


def secrets_of_variable(name: str, value: str, is_granted: bool) -> Iterator[str]:
    """Any variable can be secret by its name. One that is granted to a run is, unless its value is an ordinary one."""
    value, is_named = value.strip(), bool(_SECRET_NAME.search(name))
    passwords = [value[start:end] for start, end in url_passwords(value)]
    if is_named or is_granted:
        passwords += re.findall(r"(?i)(?:password|pwd|token|secret|key)=([^\s;&]+)", value)
    for password in filter(_is_telling, passwords):
        yield password
        if "%" in password:
            from urllib.parse import unquote

            yield unquote(password)
    is_path = value.startswith("/") and os.path.exists(value.partition(os.pathsep)[0])  # noqa: PTH110 (never raises)
    if is_path or not (is_named or is_granted):
        return
    if re.match(r"[\w+.:-]+://", value):
        yield from filter(looks_random, re.findall(r"[\w-]{12,}", value))
    elif is_named or not (re.search(_PUBLIC_NAME, name) or _is_ordinary(value)):
        yield from filter(_is_telling, map(str.strip, value.splitlines()))


def is_secret(name: str, value: str, is_granted: bool) -> bool:
    """Also if it is a password that is too short to be masked."""
    is_password = _SECRET_NAME.search(name) and value.strip() and not is_stand_in(value.strip())
    return bool(is_password or any(url_passwords(value)) or any(secrets_of_variable(name, value, is_granted)))


def settings_in(text: str) -> Iterator[tuple[str, str]]:
    """The names and values in `NAME=value`, `name: value` and `"name": "value"`, be they commented out or not."""
    for line in text.splitlines():
        if setting := re.match(_SETTING, line.strip()[:_LONGEST_LINE].lstrip("#{ ")):
            yield setting[1], setting[2] or setting[3] or (setting[4] or "").partition(" #")[0]


def secrets_of_settings(text: str, is_granted: bool = True) -> Iterator[str]:
    """In a line that is no setting, what looks random counts."""
    for line in (line.strip()[:_LONGEST_LINE] for line in text.splitlines()):
        if setting := next(settings_in(line), None):
            yield from secrets_of_variable(*setting, is_granted and not line.startswith("#"))
        elif is_granted:
            yield from filter(looks_random, re.findall(r"""[^\s:,"']{8,}""", line))


def looks_random(text: str) -> bool:
    """It is not made of words: it has several stray letters and numbers, or letters that nobody could pronounce."""
    runs = " ".join(re.findall(r"[A-Za-z0-9]{4,}", text))
    strays = re.findall(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}|(\d{1,3}|[A-Za-z])", runs)
    return sum(map(bool, strays)) >= 4 or bool(re.search(r"(?i)[b-df-hj-np-tv-xz]{6}", runs))


def _is_telling(value: str) -> bool:
    """Whether it can be masked wherever it stands. A short word, such as `true`, would blot out ordinary text."""
    is_mixed = re.search(r"[A-Za-z]", value) and re.search(r"[^A-Za-z_ .-]", value)
    return (len(value) >= 12 or (len(value) >= 6 and bool(is_mixed or looks_random(value)))) and not is_stand_in(value)


def _is_ordinary(value: str) -> bool:
    """A few words, a module, a host, a path or a flag: `us-east-1`, `shop.settings.test`, `--max-old-space-size=64`."""
    if looks_random(value) or not re.fullmatch(r"[\w\s'./:=,+*@~-]*", value):
        return False
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", value)
    return bool(re.search(r"[./:=,]|^-", value)) or (len(words) <= 3 and all(len(word) < 14 for word in words))
