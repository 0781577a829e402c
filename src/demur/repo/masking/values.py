"""Tell the secret values of variables and settings files from the ordinary ones."""

import os
import re
from collections.abc import Iterator

from demur.repo.masking.formats import is_stand_in, url_passwords

_SECRET_NAME = re.compile(r"(?i)(KEY|TOKEN|SECRET|PASS(WORD|WD|PHRASE)|(\b|_)PASS|_PWD|CREDENTIALS?)$")
_PUBLIC_NAME = r"(?i)(^|_)(SHA|COMMIT|REV|REVISION|REF|BRANCH|VERSION)$"
_SETTING = (
    r"""(?:export\s+)?["']?([\w.:/@-]+?)["']?\s*(?:=(?!=*$)|:\s|(?<=["']):)\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(.*))"""
)
_LONGEST_LINE = 10_000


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
