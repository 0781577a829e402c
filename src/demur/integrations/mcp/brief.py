"""An outcome's JSON, cut down to what an agent acts on. It pays for every token, and can ask for the rest by id."""

from typing import Any

import msgspec

from demur.views.text import clipped

_MOST_BYTES, _LONGEST_TEXT = 3800, 300
_FIELDS = "schema mode case status verdict tier risk round cost refactoring escalation branch pattern"
# The lists that are kept, with the fields of their entries. The last is the first to be shortened.
_LISTS = {
    "objections": "id code effect message action path line ruling",
    "disclosures": "",
    "criteria": "id status",
    "checks": "name exit_code passed failed skipped",
    "phases": "name status task",
    "findings": "id resolution evidence",
    "seats": "id family status",
}


def brief(outcome: dict[str, Any]) -> dict[str, Any]:
    """`omitted` counts the entries of each list that had no room."""
    short = {name: _short(outcome[name]) for name in _FIELDS.split() if name in outcome}
    lists = {name: [_short(each, keys) for each in outcome[name]] for name, keys in _LISTS.items() if name in outcome}
    lists["objections"].sort(key=lambda raised: raised["effect"] == "note")
    room, omitted = _MOST_BYTES - _size(short) - 2 * _size(dict.fromkeys(lists, 1000)), {}
    for name, entries in lists.items():
        short[name] = []
        for entry in entries:
            if _size(entry) >= room:
                omitted[name] = len(entries) - len(short[name])
                break
            short[name].append(entry)
            room -= _size(entry) + 1
    return short | ({"omitted": omitted} if omitted else {})


def _short(value: Any, keys: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _short(value[key]) for key in keys.split() or value if key in value}
    if isinstance(value, list):
        return [_short(each) for each in value[:10]]
    return clipped(value, _LONGEST_TEXT) if isinstance(value, str) else value


def _size(value: object) -> int:
    return len(msgspec.json.encode(value))
