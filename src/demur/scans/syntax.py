"""Syntax trees. The gates and the probe parse through here."""

import re
from functools import lru_cache
from itertools import pairwise

from ast_grep_py import SgNode, SgRoot

from demur.core.rules.paths import extension_of

_DEEPEST = 1000
_EXTENSIONS = {
    "python": "py pyi",
    "javascript": "js jsx mjs cjs",
    "typescript": "ts mts cts",
    "tsx": "tsx",
    "go": "go",
    "rust": "rs",
    "java": "java",
    "ruby": "rb rake",
    "bash": "sh bash zsh",
}
_LANGUAGES = {extension: language for language, names in _EXTENSIONS.items() for extension in names.split()}


def language_of(path: str) -> str | None:
    return _LANGUAGES.get(extension_of(path))


def family_of(language: str) -> str:
    """The name under which data for a language is kept: TypeScript shares JavaScript's."""
    return "javascript" if language in ("typescript", "tsx") else language


@lru_cache(maxsize=64)
def parse(text: str, language: str) -> SgNode:
    return SgRoot(_shallow(text, language), language).root()


def _shallow(text: str, language: str) -> str:
    """Nesting that would abort the parser, or keep it for minutes, is spoilt. The rest stays where it is."""
    opened, spoilt = list[int](), list[int]()
    for bracket in re.finditer(r"([\[({])|[\])}]", text):
        if not bracket[1]:
            del opened[-1:]
        elif len(opened) < _DEEPEST:
            opened.append(bracket.start())
        else:
            spoilt += opened[_DEEPEST // 10 :]
            opened[_DEEPEST // 10 :] = [bracket.start()]
    text = " ".join(text[start + 1 : end] for start, end in pairwise([-1, *sorted(spoilt), len(text)]))
    return re.sub(r"(?m)^(?: |[-?:][ \t]){120}.*", "{", text) if language == "yaml" else text


def is_broken(root: SgNode) -> bool:
    """The parser carries on past an error, so what is found in such a tree holds, and what is not proves nothing."""
    return bool(root.find(kind="ERROR")) or any(map(_is_made_up, root.find_all(regex="^$")))


def _is_made_up(empty: SgNode) -> bool:
    """A token that the parser had to make up has no text. Nor has the inside of an empty string or comment."""
    if empty.kind().endswith(("content", "comment", "body")):
        return False
    parent = empty.parent()  # slow in a deep tree, so it is not asked of every node
    return bool(parent and parent.text().strip("\n"))


def line_of(node: SgNode) -> int:
    return node.range().start.line + 1
