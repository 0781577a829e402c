"""Find a Markdown file in any letter case, and divide it into sections with any line endings."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt


@dataclass(frozen=True)
class Section:
    heading: str
    line: int
    """Of the heading, from 1."""
    text: str
    """Verbatim, with its heading and its subsections."""
    body: str

    @property
    def name(self) -> str:
        return plain(self.heading)


@cache
def parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # a review with no guidance starts faster without it

    return MarkdownIt("commonmark").enable("table")


def plain(heading: str) -> str:
    """Without case, emphasis, numbering or a trailing colon."""
    return " ".join(re.sub(r"^\W*\d+[a-z]?[.)]? |[*_`]|^\W+", "", heading.lower()).split()).rstrip(": ")


def lines_of(text: str) -> list[str]:
    return re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)


def sections(text: str) -> list[Section]:
    tokens, lines = parser().parse(text), lines_of(text)
    headings = [
        (int(token.tag[1]), tokens[index + 1].content, token.map[0], token.map[1])
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    found = []
    for index, (level, heading, start, after) in enumerate(headings):
        end = next((later for depth, _, later, _ in headings[index + 1 :] if depth <= level), len(lines))
        found.append(Section(heading, start + 1, "".join(lines[start:end]), "".join(lines[after:end])))
    return found


def entry(folder: Path, name: str) -> Path:
    """A path in the folder, in any letter case. Of several, the one that is spelt as asked."""
    path = folder
    for part in name.split("/"):
        alike = sorted(each.name for each in path.glob("*") if each.name.lower() == part.lower())
        path /= alike[0] if alike and part not in alike else part
    return path


def unix_lines(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)
