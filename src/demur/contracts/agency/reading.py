"""Read an engagement's Markdown, however it was typed and saved: its sections and its passages."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from markdown_it.token import Token

from demur.contracts.formats.markdown import Section, entry, parser, sections, unix_lines
from demur.repo.files import decode, read_file

_MOST_BYTES = 2_000_000
SECTIONS = {
    "1": "Diff summary",
    "2": "Deliverable manifest",
    "3": "Criteria trace",
    "4": "Executor reports",
    "4a": "Cross-validation",
    "5": "Validation log",
    "6": "Exercised",
    "7": "Self-acceptance",
    "8": "Deploy log",
    "9": "Docs diff",
    "10": "Iteration counter",
    "11": "Known deferrals",
}
_OTHER_TITLES = {"1": "diff", "2": "deliverables?", "7": "self attestation", "10": "iteration", "11": "deferrals"}


@dataclass(frozen=True)
class Passage:
    """A heading, a paragraph, a list item's paragraph, a table's cell or a fenced block."""

    kind: str
    """The tag of the token that holds it: h2, p, th, td or code."""
    text: str
    """Without emphasis, escapes or a checkbox. Code spans keep their backticks, and a link's target is one."""
    within: tuple[str, ...]
    """The tags around it, such as li and blockquote."""
    leads: bool
    """It is the first in its list item or its row."""

    @property
    def opens_item(self) -> bool:
        """Of a list that is not nested."""
        return self.leads and self.within.count("li") == 1


def read(folder: Path, name: str) -> str:
    """Empty when the file is not there."""
    path = entry(folder, name)
    if not path.is_file():
        return ""
    content = read_file(path, _MOST_BYTES, "Move its logs into files of their own, and cite them.")
    return unix_lines(decode(content)).replace("\xa0", " ")


def files_in(folder: Path, name: str, suffix: str) -> list[str]:
    found = (path for path in entry(folder, name).rglob("*") if path.is_file() and path.suffix.lower() == suffix)
    return sorted(path.relative_to(folder).as_posix() for path in found if not path.name.startswith("."))


def handoff_sections(text: str) -> dict[str, Section]:
    """By number. A section is known by its title, since people renumber."""
    found, headed = {}, sections(text)
    for number, title in SECTIONS.items():
        section = _titled(headed, _words(title) + r"\b")
        if not section and number in _OTHER_TITLES:
            section = _titled(headed, _OTHER_TITLES[number] + "$")
        if section:
            found[number] = section
    return found


def _titled(headed: list[Section], title: str) -> Section | None:
    return next((one for one in headed if re.match(rf"(section )?(\d+a? )?{title}", _words(one.heading))), None)


def passages(text: str) -> list[Passage]:
    found, open_tags, leads = [], list[str](), False
    for token in parser().parse(text):
        if token.nesting > 0:
            open_tags.append(token.tag)
            leads = leads or token.tag in ("li", "tr")
        elif token.nesting < 0:
            open_tags.pop()
        elif token.type in ("fence", "code_block"):
            found.append(Passage("code", token.content, tuple(open_tags), False))
        elif token.type == "inline":
            found.append(Passage(open_tags[-1], _plain_text(token), tuple(open_tags[:-1]), leads))
            leads = False
    return found


def _plain_text(inline: Token) -> str:
    parts, target = [], ""
    for child in inline.children or ():
        target = str(child.attrs.get("href") or child.attrs.get("src") or target)
        if child.type in ("link_close", "image"):
            parts.append(f" `{parser().normalizeLinkText(target)}`")
        elif child.type in ("softbreak", "hardbreak"):
            parts.append("\n")
        elif child.type == "code_inline":
            parts.append(f"`{child.content}`")
        elif child.type != "html_inline":
            parts.append(child.content)
    return re.sub(r"^\[[ xX]\] ", "", "".join(parts).strip())


def prose_of(text: str) -> list[Passage]:
    return [passage for passage in passages(text) if passage.kind != "code"]


def labelled(text: str, label: str) -> list[str]:
    """What follows `label:` at the start of a line, or a heading or cell that is only the label."""
    lines = [(one.kind, line.replace("`", "").strip()) for one in prose_of(text) for line in one.text.split("\n")]
    values = []
    for (kind, line), (_, next_line) in pairwise([*lines, ("", "")]):
        found = re.fullmatch(rf"(?:{label})\s*(?P<colon>:\s*(?P<value>.*))?", line, re.IGNORECASE)
        if found and (found["colon"] or kind != "p"):
            values.append(found["value"] or next_line)
    return values


def _words(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", heading.lower()))
