"""Find secrets by their shape: providers' tokens, private keys, and the password in a URL."""

import hashlib
import re
import tomllib
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

RULES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_FORMATS = [(name, frozenset(words.split()), pattern) for name, (words, pattern) in RULES["formats"].items()]
_WORDS = {word for _, words, _ in _FORMATS for word in words}
_STOCK_WORD = "|".join(RULES["stock_words"].split())
_SHORTEST, _LONGEST = 20, 25_000
_KEY = r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----((?:(?!-----).){64,20000})"
_KEY_HEADERS = r"(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]*"
# An escape may end in a letter or a digit: \n, %20, or a terminal's colour.
_INSIDE_A_WORD = r"(?<!\\)(?<!%[0-9A-F])(?<![\[;]\d)(?<![\[;]\d\d)[A-Za-z0-9]\Z"
_LOGIN = r"""(?x) :// ([^\s/:?#"'`<>\\\[\]]{0,200}+)
    : (?!\d+[/?#,;)])                               # not a port
    ([^\s/"'`<>\\]{1,500} | [\w+/=]{1,200})         # a slash only in base64
    @ (?=[\w\[${%])"""
_TEMPLATE = r"""(?x) [$#%]?\{.* | .*\$\{.* | \$\(.* | \$[A-Z_][A-Z_\d]* | \$[a-z_]+  # {name}, ${NAME}, $(name), $NAME
    | %(\(\w+\))?[svq] | %\w+%                      # %s, %(name)s, %NAME%
    | \[.*\] | \(.*\) | &lt;.* | [\W_]+             # [name], (name), <name>, ***"""

Span = tuple[int, int]


class Secret(NamedTuple):
    name: str
    span: Span
    pieces: tuple[str, ...]
    """The token, or each line of a key's body."""
    line: int = 0
    is_public: bool = False
    """Its provider means it to be shipped to every client."""

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256("".join(self.pieces).encode()).hexdigest()[:16]


def secrets_in(text: str) -> list[Secret]:
    """Tokens and keys, in the order in which they stand."""
    found, line, counted = [], 1, 0
    for secret in sorted(chain(_keys(text), _tokens(text)), key=lambda each: each.span):
        if secret.fingerprint not in RULES["documented"]:
            line, counted = line + text.count("\n", counted, secret.span[0]), secret.span[0]
            found.append(secret._replace(line=line))
    return found


def secrets_in_file(pieces: Iterable[bytes]) -> Iterator[Secret]:
    """A secret that starts close to a cut is left to the next round, which sees it whole."""
    text, start, lines = "", 0, 0
    for piece, following in pairwise(chain(pieces, [b""])):
        text += legible(piece)
        end = len(text) - _LONGEST if following else len(text)
        yield from (each._replace(line=lines + each.line) for each in secrets_in(text) if start <= each.span[0] < end)
        done = max(end - _LONGEST, 0)
        text, start, lines = text[done:], end - done, lines + text.count("\n", 0, done)


def legible(content: bytes) -> str:
    """Without its zero bytes, ASCII that was saved as UTF-16 can be searched too."""
    return content.replace(b"\0", b"").decode("utf-8-sig", "replace")


def url_passwords(text: str) -> Iterator[Span]:
    for match in re.finditer(_LOGIN, text) if "://" in text and "@" in text else ():
        if match[2] != match[1] and not is_stand_in(match[2]):
            yield match.span(2)


def is_stand_in(password: str) -> bool:
    """A template's variable, such as `${PASSWORD}`, or a default, such as `postgres` or `test_password`."""
    if len(password) <= 60 and re.fullmatch(rf"(?i)(?:{_STOCK_WORD})(?:[-_. ]?(?:{_STOCK_WORD}))*\d{{0,4}}", password):
        return True
    return len(password) <= 500 and bool(re.fullmatch(_TEMPLATE, password))


def _tokens(text: str) -> Iterator[Secret]:
    present = set(filter(text.__contains__, _WORDS)) if len(text) >= _SHORTEST else set()
    for name, words, pattern in _FORMATS if present else ():
        if words & present:
            for match in re.finditer(pattern, text, re.ASCII):
                group, before = match.lastindex or 0, text[max(match.start() - 4, 0) : match.start()]
                if (group or not re.search(_INSIDE_A_WORD, before)) and not _is_placeholder(match[group]):
                    start, end = match.span()
                    around = f"{text[max(start - 500, 0) : start]}@KEY@{text[end : end + 500]}"
                    is_public = bool(re.search(RULES["public"].get(name, "(?!)"), around))
                    yield Secret(name, match.span(group), (match[group],), is_public=is_public)


def _keys(text: str) -> Iterator[Secret]:
    """A key may be quoted, escaped, indented or commented out. Code that only names its first line has no body."""
    for match in re.finditer(_KEY, text, re.DOTALL) if "PRIVATE KEY" in text else ():
        body = re.sub(rf"{_KEY_HEADERS}|(?<!\\)\\++[rn]|&#\d+;", " ", match[1]).replace("\\/", "/")
        runs = list(re.finditer(r"[A-Za-z0-9+/][A-Za-z0-9+/=]{3,}", body))
        lines = [index for index, run in enumerate(runs) if len(run[0]) >= 40]
        if lines and lines[0] <= 2:
            pieces = [runs[index][0] for index in lines]
            if text.startswith("-----END", match.end()):
                pieces += [run[0] for run in runs[lines[-1] + 1 :][:1]]
            whole = "".join(pieces)
            if len(whole) >= 64 and not _is_monotonous(whole) and "..." not in body[: runs[lines[-1]].end() + 5]:
                yield Secret("a private key", match.span(), tuple(pieces))


def _is_placeholder(value: str) -> bool:
    return bool(re.search(RULES["placeholder"], value, re.IGNORECASE)) or _is_monotonous(value)


def _is_monotonous(value: str) -> bool:
    """Typed by hand: mostly repeats and runs, as in 0000 or abcd1234."""
    steps = [ord(second) - ord(first) in (0, 1) for first, second in pairwise(value.lower())]
    return sum(steps) > 0.6 * len(steps) or len(set(value[-20:])) <= 4
