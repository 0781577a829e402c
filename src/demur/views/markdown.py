"""The comment on a pull request: the packet, with the detail folded below it."""

import re
import textwrap

from click import unstyle

from demur.core.objection import Objection
from demur.core.outcome import Outcome
from demur.views.detail import objection_text, report_text
from demur.views.packet import packet_of
from demur.views.text import clipped, count, inert

MOST_CHARACTERS = 60_000  # GitHub refuses a comment of over 65,536
_MOST_IN_A_FOLD = 8_000
_CODE_SPAN = re.compile(r"((?<!`)`[^`]+`(?!`))")
# GitHub and GitLab look for references after rendering, where a backslash is gone. A word joiner is still there.
_REFERENCE = re.compile(r"@|[#!%&~$^](?=[\w\"])|\bGH-|:(?=//)|\bwww(?=\.)", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*_\[\]~|$#{}]")
_BLOCK_START = re.compile(r"^(\d*)([-+=/:.)])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown_of(outcome: Outcome) -> str:
    packet = packet_of(outcome)
    rows = [f"- {_code(id)} {_code(place)} {inert_markdown(message)}" for id, place, message in packet.objections]
    small = " · ".join(filter(None, [packet.facts, f"tree {outcome.pin.tree[:10]}", packet.disclosures]))
    blocks = [f"**{packet.word}** {inert_markdown(packet.cause)}", "\n".join(rows), inert_markdown(packet.next)]
    comment = "\n\n".join([*filter(None, blocks), f"<sub>{inert_markdown(small)}</sub>"])
    report = _fold("The whole report", report_text(outcome))
    folds = [_objection_fold(outcome, raised) for raised in outcome.standing]
    while folds and len(comment) + len(folds[0]) + len(report) < MOST_CHARACTERS - 200:
        comment += folds.pop(0)
    rest = f"\n\nNo room for {count(len(folds), 'more objection')}: `demur show --all`" if folds else ""
    return comment + report + rest


def inert_markdown(text: str) -> str:
    """It mentions nobody, links nothing, embeds nothing and runs no quick action. Code spans stay code."""
    return "\n".join(_inert_line(line.strip()) for line in inert(text).split("\n"))


def fenced(text: str, language: str = "") -> str:
    """Untrusted text as a code block. The indent is not rendered, and keeps `/close` from being a quick action."""
    return textwrap.indent(code_block(inert(text), language), " ", lambda line: True)


def code_block(text: str, language: str = "") -> str:
    """The fence is longer than any run of backticks in the text, so nothing in it closes the block."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def inert_title(title: str) -> str:
    """Titles are not Markdown, but forges link references in them. A word joiner after each sigil prevents that."""
    return re.sub(r"([@#!~%&$])(?=\S)", "\\1\u2060", " ".join(title.split()))[:255]


def _inert_line(line: str) -> str:
    parts = _CODE_SPAN.split(line)
    parts[::2] = [_MARKUP.sub(r"\\\g<0>", _REFERENCE.sub("\\g<0>\u2060", part)) for part in parts[::2]]
    parts[::2] = [part.translate(_ENTITIES) for part in parts[::2]]
    return _BLOCK_START.sub(r"\1\\\2", "".join(parts))


def _code(text: str) -> str:
    return "`" + " ".join(inert(text).replace("`", "'").split())[:300] + "`" if text.strip() else ""


def _objection_fold(outcome: Outcome, raised: Objection) -> str:
    name = re.sub(r"[^\w.-]", " ", raised.id)[:100]
    return _fold(f"<code>{name}</code> {raised.code.replace('_', ' ')}", objection_text(outcome, raised, 110))


def _fold(title: str, text: str) -> str:
    body = fenced(clipped(unstyle(text), _MOST_IN_A_FOLD), "text")
    return f"\n\n<details><summary>{title}</summary>\n\n{body}\n\n</details>"
