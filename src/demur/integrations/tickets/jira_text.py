"""Jira's rich text as Markdown: Data Center's wiki markup, and Cloud's Atlassian Document Format."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from demur.core.errors import UsageError
from demur.views.markdown import code_block

Node = dict[str, Any]

_MARKS = {"code": "`", "strong": "**", "em": "*", "strike": "~~"}
_INLINE_PARENTS = ("paragraph", "heading", "codeBlock", "taskItem", "decisionItem", "caption")
_WIKI_CODE = re.compile(r"(?s)\{(code|noformat)(?::[^}\n]{0,200})?\}\n?(.*?)\n?(?:\{\1\}|\Z)")


def _bullet(marks: re.Match[str]) -> str:
    return "   " * (len(marks[0].strip()) - 1) + ("1. " if marks[1] == "#" else "- ")


def _table_head(row: re.Match[str]) -> str:
    names = row[1].split("||")
    return f"\n|{'|'.join(names)}|\n{'|---' * len(names)}|"


def _code_or_bold(span: re.Match[str]) -> str:
    return f"`{span[1]}`" if span[1] else f"**{span[2]}**"


_WIKI: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"^[ \t]*[*#-]{0,5}?([*#-])[ \t]+": _bullet,
    r"^[ \t]*h([1-6])\.[ \t]*": lambda heading: f"\n{'#' * int(heading[1])} ",
    r"\{panel:[^}\n]{0,200}?title=([^|}\n]{1,200}+)[^}\n]{0,200}+\}": r"\n### \1\n",
    r"^\|\|(.*?)\|*[ \t]*$": _table_head,
    r"\{(panel|color|quote)(:[^}\n]{0,200})?\}": "",
    r"\{\{(.{1,500}?)\}\}|(?<![\w*])\*([^\s*][^*\n]*)\*(?![\w*])": _code_or_bold,
    r"\[([^|\[\]\n]+)\|(https?://[^\]\s]+)\]": r"[\1](\2)",
}


def to_markdown(value: object) -> str:
    if isinstance(value, str):
        return _from_wiki(value.replace("\r\n", "\n")).strip()
    if isinstance(value, list):  # a checklist, or a choice of several options
        names = (each.get("name") or each.get("value") if isinstance(each, dict) else each for each in value)
        return "\n".join(f"- {' '.join(str(name).split())}" for name in names if name)
    try:
        return _from_document(value).strip() if isinstance(value, dict) else ""
    except (ArithmeticError, AttributeError, LookupError, OSError, RecursionError, TypeError, ValueError) as error:
        cause = f"The ticket's text is not in Atlassian Document Format: {error}."
        raise UsageError(cause, "Save its criteria in a file, and give that as the contract.") from None


def _from_wiki(text: str) -> str:
    parts, start = [], 0
    for block in _WIKI_CODE.finditer(text):
        parts += [_from_wiki_prose(text[start : block.start()]), code_block(block[2])]
        start = block.end()
    return "\n".join([*parts, _from_wiki_prose(text[start:])])


def _from_wiki_prose(text: str) -> str:
    for pattern, replacement in _WIKI.items():
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text


def _from_document(node: Node) -> str:
    kind, attrs, children = node.get("type"), node.get("attrs") or {}, node.get("content") or []
    parts = [_from_document(child) for child in children]
    inner = ("" if kind in _INLINE_PARENTS else "\n\n").join(parts)
    match kind:
        case "text":
            return _marked(node.get("text", ""), node.get("marks") or [])
        case "hardBreak":
            return "\n"
        case "heading":
            return f"{'#' * min(attrs.get('level', 2), 6)} {inner}"
        case "bulletList" | "orderedList" | "taskList" | "decisionList":
            return _list(children, parts, kind == "orderedList")
        case "codeBlock":
            return code_block(inner, attrs.get("language") or "")
        case "blockquote":
            return "> " + inner.replace("\n", "\n> ")
        case "expand" | "nestedExpand" if attrs.get("title"):
            return f"**{attrs['title']}**\n\n{inner}"
        case "tableRow":
            return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in parts) + " |"
        case "table" if parts:
            first = children[0].get("content") or []
            if any(cell.get("type") != "tableHeader" for cell in first):  # Markdown would take that row for a header
                parts.insert(0, "|  " * len(first) + "|")
            return "\n".join([parts[0], "| --- " * len(first) + "|", *parts[1:]])
        case "date":
            return f"{datetime.fromtimestamp(int(attrs['timestamp']) / 1000, UTC):%Y-%m-%d}"
        case "media" | "mediaInline":
            return f"({attrs.get('alt') or 'an attachment'}, not fetched)"
    return inner or str(attrs.get("text") or attrs.get("url") or attrs.get("shortName") or "")


def _list(items: list[Node], texts: list[str], numbered: bool) -> str:
    lines = []
    for number, (item, text) in enumerate(zip(items, texts, strict=True), 1):
        # A list of tasks holds its sublists beside its items, where other lists hold them inside.
        bullet = "  " if item.get("type") == "taskList" else f"{number}. " if numbered else "- "
        lines.append(bullet + text.replace("\n", "\n" + " " * len(bullet)))
    return "\n".join(lines)


def _marked(text: str, marks: list[Node]) -> str:
    """Markdown's emphasis does not hold with a space just inside it, so spaces stay outside."""
    words, found = text.strip(), {mark.get("type"): mark.get("attrs") or {} for mark in marks}
    marked = words
    for kind, sign in _MARKS.items():
        marked = f"{sign}{marked}{sign}" if kind in found else marked
    if "link" in found:
        marked = f"[{marked}]({found['link'].get('href', '')})"
    return text.replace(words, marked, 1) if words else text
