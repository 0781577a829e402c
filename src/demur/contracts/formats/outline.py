"""The parts of a contract in Markdown, whether headings, bold lines or lines that end in a colon divide them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from markdown_it.tree import SyntaxTreeNode as Node

from demur.contracts.formats.markdown import parser, plain

_PARTS = {
    "criteria": r"done when|done ?=|acceptance criteri(a|on)|definition of done",
    "scope": r"(in[ -])?scope",
    "out_of_scope": r"(explicitly )?out[ -]of[ -]scope|non[ -]?goals|not in scope",
    "deliverables": r"(expected )?deliverables( expected)?",
    "design": r"build context|design",
    "dial": r"critique",
    "aside": r"notes?|references?|open questions|see also",
}
# "Design" may be a group of criteria, and "Notes" a piece of the design.
_SUBHEADINGS = {("criteria", "design"), ("design", "aside"), ("design", "scope")}
_LABEL = re.compile(r"(?P<bold>(\*\*|__)[^*]+\2 ?:?)|[^\W\d][^`.]{0,60}:")
_BOLD, _PLAIN = 7, 8  # as levels, below every heading


@dataclass
class Outline:
    title: str = ""
    blocks: dict[str, list[Node]] = field(default_factory=lambda: defaultdict(list))
    """By part. Those of no part are under the empty name."""

    def text(self, part: str) -> str:
        return written(self.blocks[part])


class _Open(NamedTuple):
    """A part that goes on until a heading of this level or above."""

    level: int
    part: str


def outline(text: str) -> Outline:
    text, label_levels = _with_headings(text)
    found, within = Outline(), [_Open(0, "")]
    for node in Node(parser().parse(text)).children:
        if node.type != "heading":
            found.blocks[within[-1].part].append(node)
            continue
        level, named = label_levels.get(line_of(node), int(node.tag[1])), _part_named(inline(node))
        # A label before the first criterion names a group, and so do the later ones like it.
        if level >= _BOLD and not named and within[-1].part == "criteria" and not items(found.blocks["criteria"]):
            within[-1] = _Open(min(within[-1].level, level - 1), "criteria")
        while level <= within[-1].level or (named and within[-1].level >= _BOLD):
            within.pop()
        part = within[-1].part
        if named and (part, named) not in _SUBHEADINGS:
            within.append(_Open(level, named))
        elif part:
            found.blocks[part].append(node)
        elif level == 1:
            found.title = found.title or inline(node)
    return found


def _part_named(heading: str) -> str | None:
    name = re.sub(r"\s*\([^()]*\)$", "", plain(heading))
    return next((part for part, names in _PARTS.items() if re.fullmatch(rf"({names})\W*", name)), None)


def _with_headings(text: str) -> tuple[str, dict[int, int]]:
    """Labels become headings, and a word processor's bullets Markdown's. Each label's level is given by its line."""
    lines, levels = text.split("\n"), {}
    prose = {row for token in parser().parse(text) if token.type == "inline" for row in range(*token.map or (0, 0))}
    for row in sorted(prose):
        line = lines[row] = re.sub(r"^(\s*)[•◦▪●]\s*", r"\1- ", lines[row])
        above, below = (lines[near].strip() if 0 <= near < len(lines) else "" for near in (row - 1, row + 1))
        if _is_label(line, above, below):
            lines[row] = f"# {line}"
            levels[row + 1] = _BOLD if line[0] in "*_" else _PLAIN
    return "\n".join(lines), levels


def _is_label(line: str, above: str, below: str) -> bool:
    """Whether a line of prose serves as a heading."""
    is_underlined = re.fullmatch(r"=+|-+", below)
    if is_underlined or not re.match(r"[^\W\d]|\*\*|__", line):
        return False
    label, named = _LABEL.fullmatch(line.rstrip()), _part_named(line)
    if named == "criteria" or (label and label["bold"]):
        return True
    if above:  # the last line of a wrapped sentence can look like one
        return bool(label) and line[0].isupper()
    return bool(label or named)


def line_of(node: Node) -> int:
    return node.map[0] + 1 if node.map else 0


def items(blocks: Iterable[Node]) -> list[Node]:
    return [item for block in blocks for item in ([block] if block.type == "list_item" else items(block.children))]


def inline(node: Node) -> str:
    """A paragraph or heading on one line, without its checkbox or comments."""
    text = " ".join(line.strip().removesuffix("\\") for line in node.children[0].content.split("\n"))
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
            return " ".join(re.sub(r"(?s)<!--.*?(-->|$)", "", node.content).split())
        case "list_item":
            return "- " + written(node.children).replace("\n", "\n  ")
        case "tr":
            return " | ".join(map(_written, node.children))
    return written(node.children)
