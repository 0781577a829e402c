"""The parts of a contract in Markdown, whether headings, bold lines or lines that end in a colon divide them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from markdown_it.tree import SyntaxTreeNode as Node

from demur.formats.markdown import parser, plain

_PARTS = {
    "criteria": r"done when|done ?=|acceptance criteri(a|on)|definition of done",
    "scope": r"(in[ -])?scope",
    "out_of_scope": r"(explicitly )?out[ -]of[ -]scope|non[ -]?goals|not in scope",
    "deliverables": r"(expected )?deliverables( expected)?",
    "design": r"build context|design",
    "dial": r"critique",
    "aside": r"notes?|references?|open questions|see also",
}
_LABEL = re.compile(r"(?P<bold>(\*\*|__)[^*]+\2 ?:?)|[^\W\d][^`.]{0,60}:")
_BOLD, _PLAIN = 7, 8  # as levels, below every heading


@dataclass
class Outline:
    title: str = ""
    parts: dict[str, list[Node]] = field(default_factory=lambda: defaultdict(list))

    def text(self, part: str) -> str:
        return written(self.parts[part])


def outline(text: str) -> Outline:
    text, labels = _with_headings(text)
    found = Outline()
    within: list[tuple[int, str]] = []
    for node in Node(parser().parse(text)).children:
        part = within[-1][1] if within else ""
        if node.type != "heading":
            found.parts[part].append(node)
            continue
        depth, words = labels.get(line_of(node), int(node.tag[1])), inline(node)
        named = _part_named(words)
        # Such a line before the first criterion names a group, and so do the later ones like it.
        if depth >= _BOLD and part == "criteria" and not named and not items(found.parts[part]):
            within[-1] = min(within[-1][0], depth - 1), part
        while within and (depth <= within[-1][0] or (within[-1][0] >= _BOLD and named)):
            within.pop()
        part = within[-1][1] if within else ""
        # "Design" may be a group of criteria, and "Notes" a piece of the design.
        if (part, named) in (("criteria", "design"), ("design", "aside"), ("design", "scope")):
            named = None
        if named:
            within.append((depth, named))
        elif part:
            found.parts[part].append(node)
        elif depth == 1:
            found.title = found.title or words
    return found


def _part_named(heading: str) -> str | None:
    name = re.sub(r"\s*\([^()]*\)$", "", plain(heading))
    return next((part for part, names in _PARTS.items() if re.fullmatch(rf"({names})\W*", name)), None)


def _with_headings(text: str) -> tuple[str, dict[int, int]]:
    """Turn lines that serve as headings into headings, and bullets pasted from a word processor into Markdown's."""
    lines, labels = text.split("\n"), {}
    prose = {row for token in parser().parse(text) if token.type == "inline" for row in range(*token.map or (0, 0))}
    for row in sorted(prose):
        line = lines[row] = re.sub(r"^(\s*)[•◦▪●]\s*", r"\1- ", lines[row])
        above, below = (lines[near].strip() if 0 <= near < len(lines) else "" for near in (row - 1, row + 1))
        if not re.match(r"[^\W\d]|\*\*|__", line) or re.fullmatch(r"=+|-+", below):
            continue
        label, named = _LABEL.fullmatch(line.rstrip()), _part_named(line)
        # The last line of a wrapped sentence can look like one.
        if named == "criteria" or ((label or named) and (not above or (label and line[0] != line[0].lower()))):
            lines[row], labels[row + 1] = f"# {line}", _BOLD if line[0] in "*_" else _PLAIN
        elif label and label["bold"]:
            lines[row], labels[row + 1] = f"# {line}", _BOLD
    return "\n".join(lines), labels


def line_of(node: Node) -> int:
    return node.map[0] + 1 if node.map else 0


def items(blocks: Iterable[Node]) -> list[Node]:
    return [item for block in blocks for item in ([block] if block.type == "list_item" else items(block.children))]


def inline(node: Node) -> str:
    """A paragraph or heading on one line, without its checkbox or comments."""
    text = " ".join(line.strip().removesuffix("\\") for line in node.children[0].content.split("\n"))
    return re.sub(r"^\[[ xX✓✔~-]?\](?!\()|^[☐☑☒✅]|<!--[^`]*?-->", "", text).strip()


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
