"""Read a contract: plain Markdown or a ticket, `criteria.md`, `spec.json` or a work order."""

import re
import unicodedata

from demur.contracts.formats.markdown import unix_lines
from demur.contracts.formats.markdown_contract import read_markdown
from demur.contracts.formats.spec_json import read_spec
from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.repo.files import text_of

_MAX_BYTES = 500_000
_COLOUR = re.compile(r"\x1b\[[\d;:]*[mK]")  # as a tracker's command prints a ticket


def read_contract(content: bytes, name: str) -> Contract:
    text = _decode(content, name)
    is_json = name.lower().endswith(".json") or re.match(r'\s*\{\s*"', text)
    return read_spec(text, name) if is_json else read_markdown(text, name)


def _decode(content: bytes, name: str) -> str:
    if len(content) > _MAX_BYTES:
        raise UsageError(f"{name} is over {_MAX_BYTES:,} bytes.", "Keep the criteria, the scope and the design.")
    text = text_of(content, name)
    return unicodedata.normalize("NFC", unix_lines(_COLOUR.sub("", text)).replace("\xa0", " "))
