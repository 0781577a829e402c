"""The YAML block at the top of a Markdown file."""

import re
from typing import Any

import yaml

from demur.contracts.formats.markdown import unix_lines
from demur.core.errors import UsageError
from demur.core.nesting import refuse_deep_yaml

_OPENING = re.compile(r"\s*^---[ \t]*\n", re.MULTILINE)
# Under a title, `---` is as often a ruler, so there it takes one of a contract's keys to open the block.
_UNDER_A_TITLE = re.compile(
    r"\s*+(?:.++\n\s*){1,3}?^---[ \t]*\n(?=\s*(?:engagement|domain|size|ux_heavy|tools_required|id|gate_floor):)",
    re.MULTILINE | re.IGNORECASE,
)
_CLOSING = re.compile(r"^(---|\.\.\.)[ \t]*$", re.MULTILINE)
_REMEDY = "Write one `key: value` a line between two `---` lines, and quote a value that holds a colon."


def front_matter(text: str, name: str) -> tuple[dict[str, Any], str]:
    """Its keys, in lower case, and the text with the block blanked, so that lines keep their numbers."""
    text = unix_lines(text.removeprefix("\ufeff"))
    opening = _OPENING.match(text) or _UNDER_A_TITLE.match(text)
    if not opening:
        return {}, text
    above = text.count("\n", 0, opening.end())
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        raise UsageError(f"{name}, line {above}: the front matter is never closed.", _REMEDY)
    block = text[opening.end() : closing.start()]
    title = text[: text.rindex("---", 0, opening.end())]
    blanked = "\n" * (block.count("\n") + 1)
    return _load("\n" * above + block, name, above), title + blanked + text[closing.end() :]


def _load(block: str, name: str, opening: int) -> dict[str, Any]:
    try:
        refuse_deep_yaml(block)
        for event in yaml.parse(block, yaml.SafeLoader):
            if getattr(event, "anchor", None) and event.start_mark:
                cause = f"{name}, line {event.start_mark.line + 1}: YAML anchors and aliases are not read."
                raise UsageError(cause, "Write the value out in full, and quote one that starts with & or *.")
        root, values = yaml.compose(block, yaml.SafeLoader), yaml.safe_load(block)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # as for a value unlike its !!tag
        mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        why = getattr(error, "problem", None) or str(error).partition("\n")[0]
        line = mark.line + 1 if mark else opening
        raise UsageError(f"{name}, line {line}: the front matter is malformed: {why}.", _REMEDY) from None
    if root is None or values is None:
        return {}
    if not isinstance(values, dict):
        raise UsageError(f"{name}, line {root.start_mark.line + 1}: the front matter has no keys.", _REMEDY)
    seen = set()
    for key, _ in root.value:
        if key_of(key.value) in seen:
            raise UsageError(f"{name}, line {key.start_mark.line + 1}: `{key.value}` is given twice.", "Keep one.")
        seen.add(key_of(key.value))
    return {key_of(key): value for key, value in values.items()}


def key_of(key: object) -> str:
    return re.sub(r"[ -]", "_", str(key).lower())


def names_in(value: Any) -> tuple[str, ...]:
    """A YAML list or a line with commas, as a sorted set."""
    if isinstance(value, dict):
        value = [value["name"]] if "name" in value else list(value)
    if isinstance(value, list):
        return tuple(sorted({name for entry in value for name in names_in(entry)}))
    without_remarks = re.sub(r"\([^()]*\)", "", str(value or ""))
    names = {name.strip() for name in without_remarks.split(",")}
    return tuple(sorted(name for name in names if name.lower() not in ("", "none", "n/a")))
