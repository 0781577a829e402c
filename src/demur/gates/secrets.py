"""Private keys and provider tokens: stop the new ones, and mask them all."""

import hashlib
import re
import tomllib
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from demur.change.diff import BINARY, TOO_LARGE
from demur.change.git import Repository, decode
from demur.execution.bench import Bench
from demur.records.objection import Objection, objection
from demur.records.pin import SUBMODULE, ChangedFile

_RULES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_FORMATS = [(name, frozenset(words.split()), pattern) for name, (words, pattern) in _RULES["formats"].items()]
_WORDS = {word for _, words, _ in _FORMATS for word in words}
_LONGEST = 25_000
_KEY = r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----((?:(?!-----).){64,20000})"
_KEY_HEADERS = r"(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]*"
_ACTION = "Take it out of every commit, read it from the environment, and revoke it if it is real."


class Secret(NamedTuple):
    name: str
    start: int
    line: int
    pieces: tuple[str, ...]
    """The token, or each line of a key's body."""

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256("".join(self.pieces).encode()).hexdigest()[:16]


def scan(bench: Bench) -> list[Objection]:
    """Whole files are compared, since a hunk can show the middle of a key without its first line."""
    raised = []
    for file in bench.change.files:
        old, new = secrets_of(bench.change.repository, file)
        bench.mask.add(to_mask(old + new))
        known = {secret.fingerprint for secret in old}
        for secret in new:
            if (subject := secret.fingerprint) not in known:
                known.add(subject)
                message = f"adds {secret.name}"
                raised.append(
                    objection("secret_added", message, _ACTION, path=file.path, line=secret.line, subject=subject)
                )
    return raised


def secrets_of(repository: Repository, file: ChangedFile) -> tuple[list[Secret], list[Secret]]:
    """Before the change and after it. A file that adds nothing and shows no lines is not read."""
    is_shown = file.not_reviewed not in (BINARY, TOO_LARGE)
    if (file.not_reviewed == BINARY and file.kind == "asset") or (not is_shown and file.blob in (None, file.old_blob)):
        return [], []
    old, new = (
        list(_in_pieces(repository.pieces(blob))) if blob and mode != SUBMODULE else []
        for blob, mode in ((file.old_blob, file.old_mode), (file.blob, file.mode))
    )
    return old, new


def _in_pieces(pieces: Iterable[bytes]) -> Iterator[Secret]:
    """A secret that starts close to a cut is left to the next round, which sees it whole."""
    text, start, lines = "", 0, 0
    for piece, following in pairwise(chain(pieces, [b""])):
        text += _legible(piece)
        end = len(text) - _LONGEST if following else len(text)
        yield from (found._replace(line=lines + found.line) for found in _in_text(text) if start <= found.start < end)
        done = max(end - _LONGEST, 0)
        text, start, lines = text[done:], end - done, lines + text.count("\n", 0, done)


def to_mask(secrets: list[Secret]) -> list[str]:
    return [piece for secret in secrets for piece in secret.pieces if len(piece) >= 8]


def secrets_in(content: bytes | None) -> list[Secret]:
    return _in_text(_legible(content or b""))


def _legible(content: bytes) -> str:
    return decode(content.replace(b"\0", b""))  # without its zero bytes, ASCII saved as UTF-16 is legible


def _in_text(text: str) -> list[Secret]:
    return [secret for secret in (*_keys(text), *_tokens(text)) if secret.fingerprint not in _RULES["documented"]]


def _tokens(text: str) -> Iterator[Secret]:
    present = set(filter(text.__contains__, _WORDS))
    for name, words, pattern in _FORMATS if present else ():
        if words & present:
            for match in re.finditer(pattern, text, re.ASCII):
                value, start = match[match.lastindex or 0], match.start()
                inside_a_word = re.search(r"(?<!\\)[A-Za-z0-9]\Z", text[max(start - 2, 0) : start])
                if (match.lastindex or not inside_a_word) and not _is_placeholder(value):
                    yield Secret(name, start, text.count("\n", 0, match.start(match.lastindex or 0)) + 1, (value,))


def _keys(text: str) -> Iterator[Secret]:
    """A key may be quoted, escaped, indented or commented out. Code that only names its first line has no body."""
    for match in re.finditer(_KEY, text, re.DOTALL) if "PRIVATE KEY" in text else ():
        body = re.sub(rf"{_KEY_HEADERS}|(?<!\\)\\++[rn]", " ", match[1]).replace("\\/", "/")
        runs = list(re.finditer(r"[A-Za-z0-9+/][A-Za-z0-9+/=]{3,}", body))
        lines = [index for index, run in enumerate(runs) if len(run[0]) >= 40]
        if lines and lines[0] <= 2:
            pieces = [runs[index][0] for index in lines]
            if text.startswith("-----END", match.end()):
                pieces += [run[0] for run in runs[lines[-1] + 1 :][:1]]
            whole = "".join(pieces)
            if len(whole) >= 64 and not _is_monotonous(whole) and "..." not in body[: runs[lines[-1]].end() + 5]:
                yield Secret("a private key", match.start(), text.count("\n", 0, match.start()) + 1, tuple(pieces))


def _is_placeholder(value: str) -> bool:
    return bool(re.search(_RULES["placeholder"], value, re.IGNORECASE)) or _is_monotonous(value)


def _is_monotonous(value: str) -> bool:
    """Typed by hand: mostly repeats and runs, as in 0000 or abcd1234."""
    steps = [ord(second) - ord(first) in (0, 1) for first, second in pairwise(value.lower())]
    return sum(steps) > 0.6 * len(steps) or len(set(value[-20:])) <= 4
