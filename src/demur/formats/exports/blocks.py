"""demur's part of a Markdown file that people also write in."""

import re

from demur.records import digest

_BLOCK = re.compile(r"^<!-- demur (\w+) -->\n(.*?)^<!-- /demur -->$", re.MULTILINE | re.DOTALL)
_ACTIVE = re.compile(r"[\\`*\[\]<>#|&]|(?<![^\W_])_|_(?![^\W_])|(?:(?<=verdict)|(?<=decision)) ?:", re.IGNORECASE)
# The scripts that read these files search for such words wherever they stand.
_RESERVED = re.compile(
    r"ACCEPT|REJECT|PROCEED|DIRECTED|SUSTAINED|OVERRULED|SIDED WITH|\bSPLIT\b|\bREAL\b|FALSE_POSITIVE|ACKNOWLEDGED"
)


def literal(text: str) -> str:
    """One line that can be neither Markdown nor a word of the protocol."""
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    return _ACTIVE.sub(lambda found: f"\\{found[0][-1]}", _RESERVED.sub(lambda found: found[0].lower(), line))


def block(body: str, key: str | None = None) -> str:
    return f"<!-- demur {key or key_of(body)} -->\n{body}\n<!-- /demur -->\n"


def key_of(*values: object) -> str:
    return digest(*values)[:12]


def keys_in(text: str) -> list[str]:
    return [found[1] for found in _BLOCK.finditer(_unix(text))]


def without_blocks(text: str) -> str:
    """With the remaining lines where they were."""
    return _BLOCK.sub(lambda found: "\n" * found[0].count("\n"), _unix(text))


def is_untouched(text: str) -> bool:
    """Whether it holds nothing that a person wrote."""
    found = _BLOCK.fullmatch(_unix(text).strip())
    return found[1] == key_of(found[2].removesuffix("\n")) if found else not text.strip()


def _unix(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)
