"""Divide Markdown into entries, each of which is the text of one criterion.

Under a criteria heading, every piece of text joins an entry. The only exceptions introduce other entries: the name of
a group, and a line such as "All of these hold:".
"""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple

from markdown_it.tree import SyntaxTreeNode as Node

from demur.contracts.formats.criteria import ID, Entry, evidence_in
from demur.contracts.formats.outline import LABEL_DEPTH, after_name, inline, items, line_of, written
from demur.core.contract import Level

# A piece's kind is one letter, so that one pattern can say which pieces belong together.
_HEADING, _ITEM, _PROSE, _EXAMPLE = "h", "i", "p", "x"
_STEPS = {"scenario": "s", "given": "g", "when": "w", "then": "t", "and": "a", "but": "a"}
# An entry is a scenario with an optional title, a heading with its text, or any one piece. Its examples follow it.
_ONE_ENTRY = re.compile(r"(?:h?s?(?:ga*+)?(?:wa*+)?ta*+|h[psgw]|.)x*")

_LEVELS: dict[Level, str] = {
    "MUST": r"must([ -]haves?)?",
    "SHOULD": r"should([ -]haves?)?",
    "MAY": r"(may|could)([ -]haves?)?|nice[ -]to[ -]haves?|optional|stretch( goals?)?",
}
_GROUP_NAME = re.compile(r"[^`]*:[*_]*|\*\*[^*]+\*\*")
_LEAD_IN = re.compile(
    r"(?i).*:[*_]*|[*_][^*_]+[*_]|.*\b(the following|all of these|(the|these|all|acceptance) criteria)\b.*"
)
# An issue template's question to the author, and what people write under a ticket.
_HINT = re.compile(
    r"""(?ix)[*_(\[]*(
        (what|how|which)\b[^.?]*\?
        | (please\ )?(list|describe|define|specify|state|outline|provide)\ [^.]{0,60}\b(criteria|conditions|what)\b
          [^.]{0,100}\b(be|is|considered)\ (met|true|done|completed?|resolved)\b[^.]{0,60}
        | ((thanks|thank\ you|cheers|/?cc:?|(closes|fixes|related(\ to)?|see):?\ \#\d+|@[\w/-]++)[\s,.!]*+)++
    )[.*_)\]]*"""
)
_NOT_FILLED_IN = re.compile(r"(?i)[\W_]*+(no response|n/?a|none|tb[cd]|todo)?[\W_]*")
_NOTE = re.compile(r"(?i)[*_]*(notes?|nb|out of scope|non-goals?)[*_]*:|\[!\w+\]|\*\*note\*\* ")
# A line goes on with the one above if it starts in lower case or with code, or if that one is long and unfinished.
_NEW_LINE = re.compile(r"(?<![^\n]{69}[^\n.`])\n(?![a-z`(])")
_START_IN_CODE = re.compile(r"(?m)^[ \t]*(?:(?=Scenario\b|AC-?\d)|[-*] (?=\[[ xX]\]|AC-?\d|.*`))")


class _Piece(NamedTuple):
    kind: str
    entry: Entry
    depth: int = 0
    """A heading's level."""


def entries_in(blocks: Iterable[Node]) -> Iterator[Entry]:
    found = [piece for block in blocks for piece in _pieces(block)]
    pieces = [piece for piece, following in zip_longest(found, found[1:]) if not _is_remark(piece, following)]
    level: Level | None = None
    for run in _ONE_ENTRY.finditer("".join(map(_letter, pieces))):
        first, *rest = pieces[run.start() : run.end()]
        if first.depth:
            level = _level_named(first.entry.text)
        following = pieces[run.end()] if run.end() < len(pieces) else None
        if rest or not _names_a_group(first, following):
            parts = [piece.entry for piece in (first, *rest) if piece.entry.text]
            text = " ".join(part.text for part in parts)
            yield parts[0]._replace(text=text, level=parts[0].level or level)


def _letter(piece: _Piece) -> str:
    """A step of a scenario is told by its first word."""
    word = re.match(r"[*_]*([a-z]*)", piece.entry.text.lower())
    return _STEPS.get(word[1], piece.kind) if word and piece.kind in (_ITEM, _PROSE) else piece.kind


def _is_remark(piece: _Piece, following: _Piece | None) -> bool:
    """Whether it is a note, a hint, a lead-in to a list, or a part of a template that nobody filled in."""
    text = piece.entry.text
    if piece.kind == _PROSE and not evidence_in(text)[1]:
        is_before_a_list = following and following.kind == _ITEM
        if _NOTE.match(text) or _HINT.fullmatch(text) or (is_before_a_list and _LEAD_IN.fullmatch(text)):
            return True
    return not piece.depth and bool(_NOT_FILLED_IN.fullmatch(text))


def _names_a_group(piece: _Piece, following: _Piece | None) -> bool:
    """A heading of several words with nothing under it is a criterion, and so is one with an id."""
    text = piece.entry.text
    if piece.kind != _HEADING:
        return False
    if id := ID.match(text):
        return id.end() == len(text) and bool(following)
    has_members = following and not 0 < following.depth <= piece.depth
    return bool(has_members) or " " not in text or text.endswith(":")


def _level_named(label: str) -> Level | None:
    return next((level for level, names in _LEVELS.items() if re.fullmatch(names, label.strip("*_: ").lower())), None)


def _pieces(block: Node) -> Iterator[_Piece]:
    line = line_of(block)
    match block.type:
        case "heading":
            yield _heading(block)
        case "bullet_list" | "ordered_list":
            yield from (_Piece(_ITEM, entry) for entry in _listed(block.children))
        case "table":
            yield from (_Piece(_ITEM, Entry(line, text)) for text in _rows(block))
        case "paragraph":
            yield from _sentences(line, inline(block, "\n"))
        case "html_block":
            lines = re.sub(r"(?i)</(li|tr|p|summary)>|<br ?/?>", "\n", re.sub("</?code>", "`", written([block])))
            yield from _sentences(line, re.sub(r"</?\w[^<>]*>", " ", lines))
        case "fence" | "code_block":
            start, *parts = (" ".join(part.split()) for part in _START_IN_CODE.split(block.content))
            yield _Piece(_HEADING if parts else _EXAMPLE if block.type == "fence" else _PROSE, Entry(line, start))
            yield from (_Piece(_PROSE, Entry(line, part)) for part in parts)
        case _:
            yield from (piece for child in block.children for piece in _pieces(child))


def _heading(block: Node) -> _Piece:
    """A heading that is a whole sentence, or has evidence, is a criterion by itself."""
    whole, depth = inline(block), int(block.tag[1])
    text = re.sub(r"^(\*\*|__)(.*)\1$", r"\2", after_name(whole))
    if text.endswith(".") or evidence_in(text)[1]:
        return _Piece(_ITEM, Entry(line_of(block), text), depth)
    is_run_in = text and whole.endswith(f" {text}") and depth == LABEL_DEPTH  # as in "Done when: it builds"
    return _Piece(_PROSE if is_run_in else _HEADING, Entry(line_of(block), text), depth)


def _sentences(line: int, text: str) -> Iterator[_Piece]:
    for part in [text] if text.startswith(("[!", "**Note**\n")) else _NEW_LINE.split(text):
        words = " ".join(part.split())
        is_picture = re.fullmatch(r"!\[[^\]]*\]\([^)]*\)", words)
        yield _Piece(_ITEM if ID.match(words) else _EXAMPLE if is_picture else _PROSE, Entry(line, words))


def _rows(table: Node) -> Iterator[str]:
    """Each row as one sentence, with its id and its level first. A table with no header has a criterion up there."""
    header, *rows = ([inline(cell) for cell in row.children] for part in table.children for row in part.children)
    if not rows or any(
        evidence_in(cell)[1] or ID.match(cell) or cell.endswith(".") for cell in header if cell != "No."
    ):
        header, rows = [], [header, *rows]
    for row in rows:
        ids = [cell for cell in row[:1] if ID.fullmatch(f"{cell}:")]
        levels = [cell for cell in row if _level_named(cell)]
        cells = [(name, cell) for name, cell in zip_longest(header, row) if cell not in ("", *ids, *levels)]
        said = [(name, cell) for name, cell in cells if evidence_in(cell)[0] and name != "#"]
        words = "; ".join(f"{name}: {cell}" if name and len(said) > 1 else cell for name, cell in said)
        evidence = [cell for _, cell in cells if not evidence_in(cell)[0]]
        yield " ".join([*(f"{id}:" for id in ids), *(f"({_level_named(cell)})" for cell in levels), words, *evidence])


def _listed(listing: Iterable[Node], group: str = "", level: Level | None = None) -> Iterator[Entry]:
    """Nested items are details of their parent, unless they have ids or the parent only names their group."""
    for item in listing:
        own, nested = _own(item), items(item.children)
        if _is_group(own, nested):
            named = _level_named(own)
            yield from _listed(nested, group if named else f"{group}{own.strip('*_: ')}: ", named or level)
            continue
        with_ids = [child for child in nested if ID.match(_own(child))]
        details = [_whole(child) for child in nested if not ID.match(_own(child))]
        if text := " ".join([own, *details]).strip():
            yield Entry(line_of(item), text if ID.match(own) else group + text, level, is_listed=True)
        yield from _listed(with_ids, group, level)


def _is_group(text: str, nested: list[Node]) -> bool:
    if not nested or not _GROUP_NAME.fullmatch(text) or ID.match(text):
        return False
    return not any(_is_detail(_own(child)) for child in nested)


def _own(item: Node) -> str:
    blocks = (block for block in item.children if not block.type.endswith("_list"))
    return " ".join(inline(block) if block.type == "paragraph" else written([block]) for block in blocks).strip()


def _whole(item: Node) -> str:
    return " ".join([_own(item), *map(_whole, items(item.children))])


def _is_detail(text: str) -> bool:
    return not evidence_in(text)[0] or bool(re.match(r"(?i)[*_]*(given|then|evidence)\b", text))
