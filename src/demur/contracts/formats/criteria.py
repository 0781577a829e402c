"""A criterion as people write it: an id, a level, a sentence and its evidence, of which any may be left out."""

import re
from collections.abc import Iterable, Iterator
from typing import cast

from markdown_it.tree import SyntaxTreeNode as Node

from demur.contracts.formats.outline import inline, items, line_of, written
from demur.core.contract import Criterion, EvidenceKind, Level, Named
from demur.core.errors import UsageError

_SPAN = re.compile(r"(?<!`)(`++)(.+?)(?<!`)\1(?!`)")
_EVIDENCE = re.compile(r"\s*(test|command|rule|file)\s?:(?!//)(.*)", re.IGNORECASE)
_MARK = r"[*_]*+"
_PAUSE = rf"{_MARK}(?:\s*:|[.)](?=[\s*_])|\s*[\u2013\u2014]|\s-(?=\s)){_MARK}\s*"
_LEVEL = r"(MUST|SHOULD|MAY)"
# It takes a known prefix, a pause or a level to make an id: "UTF-8 is accepted" has none.
_ID = re.compile(
    rf"""{_MARK}[\[(`]?(?=(?:AC|CRIT|REQ|N?FR)[- ]?\d | [A-Z]+-[\d.]+\] | [\w.-]{{1,40}}[\]`]?{_PAUSE}
        | [\w.-]{{1,40}}[\]`]?{_MARK}\s*{_MARK}[(\[]{_LEVEL}[)\]])
    (?P<id>AC\ \d+|[A-Z]{{1,8}}(?:[-_][A-Z]+)?[-_]?\d+(?:\.\d+)*[a-z]?)\b[\])`]?(?:{_PAUSE}|{_MARK}\s*)""",
    re.IGNORECASE | re.VERBOSE,
)
_LEADING_LEVEL = re.compile(rf"{_MARK}(?:[(\[]{_LEVEL}[)\]](?:{_PAUSE}|{_MARK}\s*)|{_LEVEL}{_PAUSE})", re.IGNORECASE)
_LEVEL_AS_VERB = re.compile(rf"{_MARK}{_LEVEL}(?![A-Za-z])")
_TRAILING_LEVEL = re.compile(rf"\s{_MARK}[(\[]{_LEVEL}[)\]]{_MARK}\.?$", re.IGNORECASE)
_GROUP_NAME = re.compile(r"[^`]*:[*_]*|\*\*[^*]+\*\*")


def evidence_in(text: str) -> tuple[str, tuple[Named, ...]]:
    """The text without the code spans that name evidence, and that evidence."""
    found = []

    def take(span: re.Match[str]) -> str:
        if named := _EVIDENCE.match(span[2]):
            found.append(Named(cast(EvidenceKind, named[1].lower()), named[2].strip()))
        return "" if named else span[0]

    rest = " ".join(_SPAN.sub(take, text).split())
    if found:  # and the brackets and commas that stood around them
        rest = re.sub(r" ?\([ ,;]*\)|( [,;.]){1,50}$", "", rest).strip()
    return rest, tuple(found)


def _criterion(entry: str, default_id: str) -> Criterion:
    """The level may stand before the id, after it, or at the end."""
    text, evidence = evidence_in(entry)
    id, level = default_id, None
    if found := _LEADING_LEVEL.match(text):
        level, text = found[1] or found[2], text[found.end() :]
    if found := _ID.match(text):
        id, text = id_of(found["id"]), text[found.end() :]
    if found := _LEADING_LEVEL.match(text):
        level, text = found[1] or found[2], text[found.end() :]
    elif found := _LEVEL_AS_VERB.match(text):
        level = level or found[1]
    elif found := _TRAILING_LEVEL.search(text):
        level, text = level or found[1], text[: found.start()]
    text = text or ", ".join(f"{named.kind}: {named.text}" for named in evidence)
    return Criterion(id, text, cast(Level, (level or "MUST").upper()), evidence)


def id_of(typed: str) -> str:
    id = typed.strip().upper().replace(" ", "-")
    return id.lower() if id.startswith("CRIT") else id


def listed(blocks: Iterable[Node], prefix: str, name: str) -> tuple[Criterion, ...]:
    entries = enumerate(_entries(items(blocks), ""), 1)
    return checked((f"{name}, line {line}", _criterion(text, f"{prefix}-{n}")) for n, (line, text) in entries)


def checked(criteria: Iterable[tuple[str, Criterion]]) -> tuple[Criterion, ...]:
    """Each comes with the place where it stands, for the message."""
    seen: dict[str, Criterion] = {}
    for place, criterion in criteria:
        if criterion.id in seen:
            remedy = "Give each criterion an id of its own. One that has none is numbered by its position."
            raise UsageError(f"{place}: the id {criterion.id} is used twice.", remedy)
        if not criterion.text:
            raise UsageError(f"{place}: {criterion.id} says nothing.", "Say what must hold, or remove it.")
        if empty := next((named.kind for named in criterion.evidence if not named.text), None):
            raise UsageError(f"{place}: `{empty}:` in {criterion.id} names nothing.", f"Name the {empty} after it.")
        seen[criterion.id] = criterion
    return tuple(seen.values())


def _entries(listing: Iterable[Node], group: str) -> Iterator[tuple[int, str]]:
    """Nested items are details of their parent, unless they have ids or the parent only names their group."""
    for item in listing:
        own, nested = _own(item), items(item.children)
        if _is_group(own, nested):
            label = own.strip("*_: ")
            level = re.fullmatch(rf"(?i){_LEVEL}( have)?", label)
            yield from _entries(nested, f"{group}{level[1] if level else label}: ")
            continue
        with_ids = [child for child in nested if _ID.match(_own(child))]
        details = [_whole(child) for child in nested if child not in with_ids]
        if text := " ".join([own, *details]).strip():
            yield line_of(item), text if _ID.match(own) else group + text
        yield from _entries(with_ids, group)


def _is_group(text: str, nested: list[Node]) -> bool:
    if not nested or not _GROUP_NAME.fullmatch(text) or _ID.match(text):
        return False
    return not any(_is_detail(_own(child)) for child in nested)


def _own(item: Node) -> str:
    blocks = (block for block in item.children if not items([block]))
    return " ".join(inline(block) if block.type == "paragraph" else written([block]) for block in blocks).strip()


def _whole(item: Node) -> str:
    return " ".join([_own(item), *map(_whole, items(item.children))])


def _is_detail(text: str) -> bool:
    return not evidence_in(text)[0] or bool(re.match(rf"(?i){_MARK}(given|then|evidence)\b", text))
