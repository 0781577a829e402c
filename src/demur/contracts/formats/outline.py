"""The parts of a contract in Markdown, whether headings, bold lines or lines that end in a colon divide them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from markdown_it.tree import SyntaxTreeNode as Node

from demur.contracts.formats.markdown import parser, plain
from demur.core.errors import UsageError

_CRITERIA = r"done when|done ?=|(accept\w+|success|exit|completion) crit\w+|definition of done"
_PARTS = {
    "criteria": rf"{_CRITERIA}|acs?|dod|criteria",
    "scope": r"(in[ -])?scope",
    "out_of_scope": r"(explicitly )?out[ -]of[ -]scope|non[ -]?goals|not in scope",
    "deliverables": r"(expected )?deliverables( expected)?",
    "design": r"build context|design",
    "dial": r"critique",
    "aside": r"((technical|implementation|dev|developer|additional) )?notes?|references?|open questions|see also"
    r"|additional (context|info|information)|hints?|screenshots?",
}
# "Design" may be a group of criteria, and "Notes" a piece of the design.
_SUBHEADINGS = {("criteria", "design"), ("design", "aside"), ("design", "scope")}
_LABEL = re.compile(r"(?P<bold>(\*\*|__)[^*]+\2 ?:?)|[^\W\d][^`.]{0,60}:")
_NAME_AND_COLON = re.compile(rf"(?i)[\W_]{{0,8}}({_CRITERIA})( \d+| \([^()]*\))?[*_]*(:|(?<==))[*_]*\s*")
# What starts an item though Markdown knows no such bullet: a word processor's, a bare checkbox, or an id.
_BULLET = re.compile(r"^(\s*)(?:[•◦▪●]\s*|(?=\[[ xX]?\] |[☐☑☒]|[*_]*AC[- ]?\d+[*_]*( ?\(\w+\))?[*_]*[:.)]))")
_ENDS_IN_EVIDENCE = re.compile(r"(?i)`(test|command|rule|file):[^`]*`$")
_COMMENT = re.compile(r"(?s)<!--.*?(-->|$)")
LABEL_DEPTH = 6
"""A label is parsed as a heading of this level."""
_BOLD, _PLAIN = 7, 8  # as levels, below every heading


@dataclass
class Outline:
    title: str = ""
    blocks: dict[str, list[Node]] = field(default_factory=lambda: defaultdict(list))
    """By part. Those of no part are under the empty name."""

    def of(self, *parts: str) -> list[Node]:
        return sorted((block for part in parts for block in self.blocks[part]), key=line_of)

    def text(self, *parts: str) -> str:
        return written(self.of(*parts))


class _Open(NamedTuple):
    """A part that goes on until a heading of this level or above."""

    level: int
    part: str
    name: str = ""


def outline(text: str, name: str) -> Outline:
    lines, label_levels = _with_headings(text)
    found, within = Outline(), [_Open(0, "")]
    for node in Node(parser().parse("\n".join(lines))).children:
        if _resumes_criteria(within, node):
            within.pop()
        if node.type == "heading":
            level = label_levels.get(line_of(node), int(node.tag[1]))
            named = _part_named(inline(node), may_be_title=level == 1 and not found.title)
            if _enter(within, level, named, inline(node)):
                if named in ("criteria", "aside"):
                    found.blocks[named].append(node)
                continue
            if level == 1 and not found.title:
                found.title = inline(node)
        found.blocks[within[-1].part].append(node)
    for block in found.blocks["criteria"]:
        _check_whole(block, lines, name)
    return found


def _enter(within: list[_Open], level: int, named: str | None, heading: str) -> bool:
    """Close the parts that a heading ends. True if it opens one. A label of no known name ends no criteria."""
    while level <= within[-1].level or (named and within[-1].level >= _BOLD):
        is_group = level >= _BOLD and named in (None, "aside")
        if is_group and within[-1].part == "criteria":
            break
        within.pop()
    if not named or (within[-1].part, named) in _SUBHEADINGS:
        return False
    within.append(_Open(level, named, plain(heading)))
    return True


def _resumes_criteria(within: list[_Open], node: Node) -> bool:
    """Whether the block ends a note that stands among the criteria, and is a criterion again.

    An unticked box ends any note. A note under a label also ends at a later list or table, and "Note" after one block.
    """
    if [each.part for each in within[-2:]] != ["criteria", "aside"] or not (before := node.previous_sibling):
        return False
    level, _, name = within[-1]
    if name in ("note", "notes") and any(map(_is_unticked, node.children)):
        return True
    if level < _BOLD or before.type == "heading" or written([before]).endswith(":"):
        return False
    return node.type.endswith(("_list", "table")) or (name == "note" and node.type in ("paragraph", "heading"))


def _is_unticked(item: Node) -> bool:
    texts = (node.content for node in item.walk() if node.type == "inline")
    return item.type == "list_item" and next(texts, "").startswith(("[ ]", "[]", "☐"))


def _check_whole(block: Node, lines: list[str], name: str) -> None:
    """A Markdown parser drops some text in silence: cells beyond a table's header, and lists nested very deeply."""
    source = _COMMENT.sub("", "\n".join(lines[slice(*block.map or (0, 0))]))
    kept = set(re.findall(r"[^\W\d_]{2,}", written([block])))
    if lost := next((word for word in re.findall(r"[^\W\d_]{2,}", source) if word not in kept), None):
        cause = f"{name}, line {line_of(block)}: Markdown drops the text at “{lost[:40]}” from these criteria."
        raise UsageError(cause, "Write them as a plain list. In a table, write a `|` within a cell as `\\|`.")


def _part_named(heading: str, may_be_title: bool = False) -> str | None:
    """A heading of criteria may have further words. A title must start with the name, or it only speaks of them."""
    find = re.match if may_be_title else re.search
    return _exactly_named(heading) or ("criteria" if find(rf"\b({_CRITERIA})", plain(heading)) else None)


def _exactly_named(heading: str) -> str | None:
    name = re.sub(r"\s*\([^()]*\)$", "", plain(heading))
    return next((part for part, names in _PARTS.items() if re.fullmatch(rf"({names})\W*", name)), None)


def after_name(heading: str) -> str:
    """What a heading says beyond naming the criteria, as in "Done when: it builds"."""
    if name := _NAME_AND_COLON.match(heading):
        return heading[name.end() :]
    return "" if _part_named(heading) == "criteria" and "`" not in heading and heading[-1] != "." else heading


def _with_headings(text: str) -> tuple[list[str], dict[int, int]]:
    """The lines, with labels made headings and other bullets made Markdown's, and each label's level by its line."""
    lines, levels = text.split("\n"), {}
    prose = {row for token in parser().parse(text) if token.type == "inline" for row in range(*token.map or (0, 0))}
    for row in sorted(prose):
        line = lines[row]
        above, below = (lines[near].strip() if 0 <= near < len(lines) else "" for near in (row - 1, row + 1))
        if _is_label(line, above, below):
            lines[row] = f"{'#' * LABEL_DEPTH} {line}"
            levels[row + 1] = _BOLD if line[0] in "*_" else _PLAIN
        elif line[:1].isupper() and _ENDS_IN_EVIDENCE.search(above):  # or it would pass on that evidence
            lines[row] = f"- {line}"
        elif "|" not in line or "`" in line.partition("|")[0]:  # not in a table
            lines[row] = _BULLET.sub(r"\1- ", line)
    return lines, levels


def _is_label(line: str, above: str, below: str) -> bool:
    """Whether a line of prose serves as a heading."""
    is_underlined = re.fullmatch(r"=+|-+", below)
    if is_underlined or not re.match(r"[^\W\d]|\*\*|__|[^\x00-\x7f•◦▪●]", line):
        return False
    label, named = _LABEL.fullmatch(line.rstrip()), _exactly_named(line)
    if named == "criteria" or _NAME_AND_COLON.match(line) or (label and label["bold"]):
        return True
    if above:  # the last line of a wrapped sentence can look like one
        return bool(label) and line[0].isupper()
    return bool(label or named)


def line_of(node: Node) -> int:
    return node.map[0] + 1 if node.map else 0


def items(blocks: Iterable[Node]) -> list[Node]:
    return [item for block in blocks for item in ([block] if block.type == "list_item" else items(block.children))]


def inline(node: Node, between_lines: str = " ") -> str:
    """A paragraph or heading on one line, without its checkbox or comments."""
    text = between_lines.join(line.strip().removesuffix("\\") for line in node.children[0].content.split("\n"))
    return re.sub(r"^\[[ xX✓✔~-]?\](?!\()|^[☐☑☒✅]|<!--(?:(?!<!--)[^`])*?-->", "", text).strip()


def written(blocks: Iterable[Node]) -> str:
    """The same Markdown in one spelling, whatever its wrapping, list marks, ticks and blank lines."""
    return "\n".join(filter(None, map(_written, blocks)))


def _written(node: Node) -> str:
    match node.type:
        case "paragraph" | "th" | "td":
            return " ".join(inline(node).split())
        case "heading":
            return f"### {inline(node).strip('*_: ')}"
        case "fence" | "code_block":
            code = "\n".join(line.rstrip() for line in node.content.rstrip().split("\n"))
            return f"```{node.info.strip()}\n{code}\n```"
        case "html_block":
            return " ".join(_COMMENT.sub("", node.content).split())
        case "list_item":
            return "- " + written(node.children).replace("\n", "\n  ")
        case "tr":
            return " | ".join(map(_written, node.children))
    return written(node.children)
