"""Fit a report's JSON schema to what CLIs and model APIs accept. The answer is still checked against the original."""

from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]

_STRICT_KEYWORDS = {"type", "description", "enum", "properties", "items", "anyOf"}
_TYPES = {str: "string", int: "integer"}


def portable(schema: Schema) -> Schema:
    """Without references, which small servers ignore, or a `$schema`, which Claude Code rejects."""
    definitions = schema.get("$defs", {})

    def inline(node: Schema) -> Schema:
        target = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
        node = {key: value for key, value in (target | node).items() if key != "title" and not key.startswith("$")}
        if "enum" in node and len(kinds := {type(value) for value in node["enum"]}) == 1:
            node.setdefault("type", _TYPES[kinds.pop()])
        return _with_children(node, inline)

    return inline(schema)


def strict(schema: Schema) -> Schema:
    """For OpenAI's strict mode, which wants every field required, no others allowed, and few keywords."""

    def tighten(node: Schema) -> Schema:
        kept = {key: value for key, value in node.items() if key in _STRICT_KEYWORDS}
        if limits := [f"{key}: {value}" for key, value in node.items() if key.startswith(("min", "max", "pattern"))]:
            kept["description"] = f"{node.get('description', '')} ({', '.join(limits)})".strip()
        if node.get("type") == "object":
            fields = node.get("properties", {})
            kept |= {"properties": fields, "required": list(fields), "additionalProperties": False}
        return _with_children(kept, tighten)

    return tighten(portable(schema))


def _with_children(node: Schema, change: Callable[[Schema], Schema]) -> Schema:
    changed = dict(node)
    if "properties" in node:
        changed["properties"] = {name: change(child) for name, child in node["properties"].items()}
    if "anyOf" in node:
        changed["anyOf"] = [change(child) for child in node["anyOf"]]
    if isinstance(node.get("items"), dict):
        changed["items"] = change(node["items"])
    return changed
