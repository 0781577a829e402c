"""demur's part of a Markdown file that people also write in."""

import re

from demur.contracts.formats.markdown import unix_lines
from demur.core.record import digest

_BLOCK = re.compile(r"^<!-- demur (\w+) -->\n(.*?)^<!-- /demur -->$", re.MULTILINE | re.DOTALL)
_ACTIVE = re.compile(r"[\\`*\[\]<>#|&]|(?<![^\W_])_|_(?![^\W_])|(?:(?<=verdict)|(?<=decision)) ?:", re.IGNORECASE)
# The scripts that read these files search for such words wherever they stand.
_RESERVED = re.compile(
    r"ACCEPT|REJECT|PROCEED|DIRECTED|SUSTAINED|OVERRULED|SIDED WITH|\bSPLIT\b|\bREAL\b|FALSE_POSITIVE|ACKNOWLEDGED"
)


def literal(text: str) -> str:
    """One line that can be neither Markdown nor a word of the protocol."""
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    lowered = _RESERVED.sub(lambda word: word[0].lower(), line)
    return _ACTIVE.sub(lambda found: "\\" + found[0][-1], lowered)


def block(body: str, key: str | None = None) -> str:
    return f"<!-- demur {key or block_key(body)} -->\n{body}\n<!-- /demur -->\n"


def block_key(*values: object) -> str:
    return digest(*values)[:12]


def keys_in(text: str) -> list[str]:
    return [found[1] for found in _BLOCK.finditer(unix_lines(text))]


def without_blocks(text: str) -> str:
    """With the remaining lines where they were."""
    return _BLOCK.sub(lambda found: "\n" * found[0].count("\n"), unix_lines(text))


def is_untouched(text: str) -> bool:
    """Whether it holds nothing that a person wrote."""
    found = _BLOCK.fullmatch(unix_lines(text).strip())
    return found[1] == block_key(found[2].removesuffix("\n")) if found else not text.strip()
