"""Read a contract: plain Markdown or a ticket, `criteria.md`, `spec.json` or a work order."""

import re
import unicodedata

from demur.contracts.formats.saved import unix_lines
from demur.core.contract import Contract
from demur.core.errors import UsageError

_MAX_BYTES = 500_000
_COLOUR = re.compile(r"\x1b\[[\d;:]*[mK]")  # as a tracker's command prints a ticket


def read_contract(content: bytes, name: str) -> Contract:
    text = _decode(content, name)
    if name.lower().endswith(".json") or re.match(r'\s*\{\s*"', text):
        from demur.contracts.formats.spec_json import read_spec

        return read_spec(text, name)
    from demur.contracts.formats.markdown_contract import read_markdown

    return read_markdown(text, name)


def _decode(content: bytes, name: str) -> str:
    if len(content) > _MAX_BYTES:
        raise UsageError(f"{name} is over {_MAX_BYTES:,} bytes.", "Keep the criteria, the scope and the design.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{name}, line {line}: this is not UTF-8.", "Save the file as UTF-8.") from None
    return unicodedata.normalize("NFC", unix_lines(_COLOUR.sub("", text)).replace("\xa0", " "))
