"""Read a contract: plain Markdown or a ticket, `criteria.md`, `spec.json` or a work order."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from msgspec.structs import replace

from demur.errors import UsageError
from demur.formats.front_matter import front_matter, key_of
from demur.records.contract import Contract, Dial, Waiver

__all__ = ["front_matter", "read_contract"]

_MAX_BYTES = 500_000
_SHAPE = """List them under `Done when`, `Acceptance criteria` or `Definition of done`:

  ## Done when
  - AC-1: An expired token gets 401. `test: tests/test_auth.py::test_expired`
  - AC-2 (SHOULD): The docs build. `command: make docs`"""
_WORK_ORDER = re.compile(r"\bwo-\d+", re.IGNORECASE)
_USUAL_GATES = {"tdd", "solid", "dry", "security", "guides"}
_DIALS: dict[Dial, str] = {
    "always": "always on yes true required enabled forced low medium high",
    "never": "never off no false none skip disabled",
    "if-available": "if-available auto optional",
}


def read_contract(content: bytes, name: str) -> Contract:
    text = _decode(content, name)
    if name.lower().endswith(".json") or re.match(r'\s*\{\s*"', text):
        from demur.formats.spec_json import read_spec

        return read_spec(text, name)
    return _read_markdown(text, name)


def _decode(content: bytes, name: str) -> str:
    if len(content) > _MAX_BYTES:
        raise UsageError(f"{name} is over {_MAX_BYTES:,} bytes.", "Keep the criteria, the scope and the design.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{name}, line {line}: this is not UTF-8.", "Save the file as UTF-8.") from None
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", text).replace("\xa0", " "))


@dataclass(frozen=True)
class _Keys:
    values: dict[str, Any]
    text: str
    name: str

    def choice(self, key: str, *allowed: str) -> Any:
        """The first of the allowed values is the default."""
        given = self.values.get(key)
        value = allowed[0] if given is None else str(given).strip().lower()
        if value not in allowed:
            keys = [key_of(line.partition(":")[0].strip(" \"'")) for line in self.text.split("\n")]
            place = f"{self.name}, line {keys.index(key) + 1}" if key in keys else self.name
            raise UsageError(f"{place}: `{key}` cannot be {given!r}.", f"Use one of: {', '.join(allowed)}.")
        return value


def _read_markdown(text: str, name: str) -> Contract:
    from demur.formats.criteria import listed
    from demur.formats.outline import line_of, outline

    values, body = front_matter(text, name)
    keys, found, file = _Keys(values, text, name), outline(body), PurePath(name).name.lower()
    order = _WORK_ORDER.search(str(values.get("id"))) or _WORK_ORDER.match(file)
    is_order = bool(order or {"gate_floor", "collapsed_scc"} & set(values))
    is_engagement = not is_order and ("engagement" in values or file == "criteria.md")
    criteria = listed(found.parts["criteria"], "crit" if is_engagement else "AC", name)
    if not criteria:
        raise UsageError(f"{name} has no criteria.", _SHAPE)
    dial = _dial(found.text("dial"))
    if is_order and found.text("dial") and not dial:
        cause = f"{name}, line {line_of(found.parts['dial'][0])}: the Critique section sets no dial."
        raise UsageError(cause, f"Start it with one of: {', '.join(_DIALS)}.")
    size: Any = str(values.get("size")).strip().upper()
    contract = Contract(
        form="criteria" if is_engagement else "markdown",
        name=str(values.get("engagement") or values.get("id") or values.get("title") or found.title),
        criteria=criteria,
        scope=found.text("scope"),
        out_of_scope=found.text("out_of_scope"),
        deliverables=found.text("deliverables"),
        design=found.text("design"),
        domain=keys.choice("domain", "dev", "design", "marketing"),
        ux_heavy=keys.choice("ux_heavy", "false", "minor", "true"),
        tools=_names(values.get("tools_required")),
        tier=size if size in ("S", "M", "L") else "M" if is_engagement or "size" in values else None,
        dial=dial,
        waiver=_waiver(values.get("oracle_update")),
        source=name,
    )
    if not is_order:
        return contract
    verified = keys.choice("verified", "true", "false") == "true"
    id = order[0].lower() if order else contract.name
    return replace(contract, form="work_order", name=id, verified=verified, high_risk=_high_risk(values))


def _names(value: Any) -> tuple[str, ...]:
    """A YAML list or a line with commas, as a sorted set."""
    if isinstance(value, dict):
        value = [value["name"]] if "name" in value else list(value)
    if isinstance(value, list):
        return tuple(sorted({name for entry in value for name in _names(entry)}))
    names = {name.strip() for name in re.sub(r"\([^()]*\)", "", str(value or "")).split(",")}
    return tuple(sorted(name for name in names if name.lower() not in ("", "none", "n/a")))


def _waiver(value: Any) -> Waiver | None:
    given = {key_of(key): entry for key, entry in value.items()} if isinstance(value, dict) else {}
    classes = tuple(sorted({name.lower() for name in _names(given.get("classes") or given.get("class"))}))
    reason, by = (" ".join(str(given.get(key) or "").split()) for key in ("reason", "by"))
    return Waiver(classes, reason, by) if classes and reason and by else None


def _high_risk(values: dict[str, Any]) -> str | None:
    gates = {gate.lower() for gate in _names(values.get("gate_floor"))}
    if not gates:
        return "the work order has no gate_floor"
    if further := sorted(gates - _USUAL_GATES):
        return f"the work order's gate_floor includes {', '.join(further)}"
    return (
        "the work order sets collapsed_scc" if values.get("collapsed_scc") not in (None, False, "false", []) else None
    )


def _dial(section: str) -> Dial | None:
    """The section's first word, or its first value: `on`, `**Critique:** off`, `min_tier: high`."""
    starts = (re.match(pattern, section.lower()) for pattern in (r"\W*([\w-]+)", r"[^:\n]*:\W*([\w-]+)"))
    words = [start[1] for start in starts if start][::-1]
    return next((dial for word in words for dial, names in _DIALS.items() if word in names.split()), None)
