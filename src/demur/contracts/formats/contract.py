"""Read a contract: plain Markdown or a ticket, `criteria.md`, `spec.json` or a work order."""

import re
import unicodedata
from difflib import get_close_matches
from pathlib import PurePath
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from demur.contracts.formats import work_order
from demur.contracts.formats.criteria import numbered, strays
from demur.contracts.formats.entries import entries_in
from demur.contracts.formats.front_matter import front_matter, key_of, names_in
from demur.contracts.formats.markdown import unix_lines
from demur.contracts.formats.outline import Outline, line_of, outline, written
from demur.contracts.formats.spec_json import read_spec
from demur.core.contract import AS_ASKED, Contract, Criterion
from demur.core.errors import UsageError
from demur.core.record import Tier
from demur.core.rules.tier import TIERS
from demur.repo.files import text_of

_MAX_BYTES = 500_000
_COLOUR = re.compile(r"\x1b\[[\d;:]*[mK]")  # as a tracker's command prints a ticket
# A spec behind a comment or in a code fence is bad JSON, and must not pass for prose.
_JSON = re.compile(r'\s*+\{\s*"|(\s*+(//|```).*+)++\s*+\{[\s\S]*"acceptance_criteria"')
_KEYS = (
    *("title", "engagement", "domain", "size", "ux_heavy", "tools_required", "refactor"),
    *("id", "verified", "gate_floor", "collapsed_scc", "oracle_update"),
)
_SHAPE = """List the criteria under `Done when`, `Acceptance criteria` or `Definition of done`:

  ## Done when
  - AC-1: An expired token gets 401. `test: tests/test_auth.py::test_expired`
  - AC-2 (SHOULD): The docs build. `command: make docs`"""


def read_contract(content: bytes, name: str) -> Contract:
    if len(content) > _MAX_BYTES:
        raise UsageError(f"{name} is over {_MAX_BYTES:,} bytes.", "Keep the criteria, the scope and the design.")
    text = unicodedata.normalize("NFC", unix_lines(_COLOUR.sub("", text_of(content, name))).replace("\xa0", " "))
    if name.lower().endswith((".yaml", ".yml", ".toml")):
        raise UsageError(f"{name} is neither Markdown nor JSON, so its criteria would go unread.", _SHAPE)
    is_json = name.lower().endswith(".json") or _JSON.match(text)
    return read_spec(text, name) if is_json else _read_markdown(text, name)


def _read_markdown(text: str, name: str) -> Contract:
    keys, body = front_matter(text, name)
    _check_keys(keys, text, name)
    parts, file = outline(body, name), PurePath(name).name.lower()
    order_id = work_order.ID.search(str(keys.get("id"))) or work_order.ID.match(file)
    is_order = bool(order_id) or "gate_floor" in keys or "collapsed_scc" in keys
    is_engagement = not is_order and ("engagement" in keys or file == "criteria.md")

    def choice(key: str, default: str, *others: str) -> Any:
        value = default if keys.get(key) is None else str(keys[key]).strip().lower()
        if value not in (default, *others):
            cause = f"{_place_of(key, text, name)}: `{key}` cannot be {keys[key]!r}."
            raise UsageError(cause, f"Use one of: {', '.join((default, *others))}.")
        return value

    criteria = _criteria_in(parts, "crit" if is_engagement else "AC", name)
    if not criteria and (is_order or is_engagement):
        raise UsageError(f"{name} has no criteria.", _SHAPE)
    if not criteria and _is_empty(parts):
        raise UsageError(f"{name} is empty.", f"Say what the work must do, in prose or as criteria. {_SHAPE}")
    contract = Contract(
        form="prose" if not criteria else "criteria" if is_engagement else "markdown",
        description=parts.text("", "aside", "criteria") if criteria else body.strip(),
        name=str(keys.get("engagement") or keys.get("id") or keys.get("title") or parts.title),
        criteria=criteria or (AS_ASKED,),
        scope=parts.text("scope"),
        out_of_scope=parts.text("out_of_scope"),
        deliverables=parts.text("deliverables"),
        design=parts.text("design"),
        domain=choice("domain", "dev", "design", "marketing"),
        ux_heavy=choice("ux_heavy", "false", "minor", "true"),
        tools=names_in(keys.get("tools_required")),
        tier=_tier_of(keys.get("size")) if is_engagement or "size" in keys else None,
        dial=work_order.dial_of(parts.text("dial")),
        waiver=work_order.waiver_of(keys.get("oracle_update")),
        source=name,
        refactor=choice("refactor", "false", "true") == "true" if "refactor" in keys else UNSET,
    )
    if not is_order:
        return contract
    if parts.text("dial") and not contract.dial:
        cause = f"{name}, line {line_of(parts.blocks['dial'][0])}: the Critique section sets no dial."
        raise UsageError(cause, f"Start it with one of: {', '.join(work_order.DIALS)}.")
    return replace(
        contract,
        form="work_order",
        name=order_id[0].lower() if order_id else contract.name,
        verified=choice("verified", "true", "false") == "true",
        high_risk=work_order.why_high_risk(keys),
    )


def _criteria_in(parts: Outline, prefix: str, name: str) -> tuple[Criterion, ...]:
    listed = list(entries_in(parts.of("criteria")))
    # A quotation is someone else's text, such as a page that the ticket links to.
    elsewhere = (
        block for block in parts.of("", "aside", "scope", "deliverables", "design") if block.type != "blockquote"
    )
    prose = (block for block in elsewhere if block.type not in ("fence", "code_block"))
    return numbered([*listed, *strays((each for block in prose for each in entries_in([block])), listed)], prefix, name)


def _is_empty(parts: Outline) -> bool:
    """Whether it has neither a title nor any text under its headings, as with a template that nobody filled in."""
    blocks = [block for block in parts.of(*parts.blocks) if block.type != "heading"]
    return not re.search(r"\w", parts.title + written(blocks))


def _check_keys(keys: dict[str, Any], text: str, name: str) -> None:
    """Other tools keep their keys in front matter too, so only one that looks meant for demur is refused."""
    absent = [key for key in _KEYS if key not in keys]
    for key in (key for key in keys if key not in _KEYS):
        if re.search(r"criteria|done_when|definition_of_done", key):
            raise UsageError(f"{_place_of(key, text, name)}: criteria are not read from front matter.", _SHAPE)
        if near := get_close_matches(key, absent, 1, 0.8) or [each for each in absent if each.startswith(f"{key}_")]:
            raise UsageError(f"{_place_of(key, text, name)}: unknown key `{key}`.", f"Did you mean `{near[0]}`?")


def _tier_of(size: object) -> Tier:
    return next((tier for tier in TIERS if tier == str(size).strip().upper()), "M")


def _place_of(key: str, text: str, name: str) -> str:
    for number, line in enumerate(text.split("\n"), 1):
        if key_of(line.partition(":")[0].strip(" \"'")) == key:
            return f"{name}, line {number}"
    return name
