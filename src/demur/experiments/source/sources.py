"""Read the code that a change adds or removes, without its comments."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from ast_grep_py import SgNode

from demur.core.grouping import grouped
from demur.core.pin import Tree
from demur.repo.diff import diff_lines
from demur.repo.pin import Change
from demur.scans.syntax import DOUBLE_QUOTED, MINIFIED, SINGLE_QUOTED, lines_of
from demur.stacks import is_oracle
from demur.stacks.common.product import is_product
from demur.stacks.common.syntax import CodeSyntax, syntax_of

_STRING = rf"\x22{{3}}[\s\S]*?\x22{{3}}|`[^`]*`|{DOUBLE_QUOTED}|(?<![&<]){SINGLE_QUOTED}"
_BINDING = r"\b(\w+)\b(?=(?::[^=\n]+| \w+)? ?:?= ?([^=].*))"


@dataclass(frozen=True)
class Source:
    """One version of a file."""

    path: str
    text: str
    lines: frozenset[int] | None = None
    """The numbers of the lines that are of interest. None stands for all."""

    @cached_property
    def language(self) -> CodeSyntax | None:
        return syntax_of(self.path).code

    @cached_property
    def code(self) -> str:
        """The text with spaces in place of its comments, docstrings and inline tests."""
        tests = syntax_of(self.path).tests
        comment = tests.comment if tests else r"^[ \t]*(?:#|//).*"
        inline = self.language.test_module if self.language else "(?!)"
        docstring = r"""^[ \t]*r?(?P<quotes>"{3}|'{3})[\s\S]*?(?P=quotes)"""
        pattern = f"(?m)(?P<blank>{docstring}|{comment}|{inline})|{_STRING}"
        return re.sub(pattern, lambda found: re.sub(".", " ", found[0]) if found["blank"] else found[0], self.text)

    def find(self, pattern: str) -> Iterator[re.Match[str]]:
        """The matches in the code that start on a line of interest."""
        return (found for found in re.finditer(pattern, self.code) if self._is_wanted(found.start()))

    def is_of_interest(self, at: int) -> bool:
        """Whether there is code at this place, on a line of interest."""
        return self._is_wanted(at) and bool(self.code[at].strip())

    def around(self, at: int) -> tuple[str, str]:
        """The code of a line, before and after a place in it."""
        end = self.code.find("\n", at)
        return self.code[self.code.rfind("\n", 0, at) + 1 : at], self.code[at : end if end >= 0 else None].rstrip()

    def line_at(self, at: int) -> int:
        return bisect_left(self._line_ends, at) + 1

    def is_all_new(self, node: SgNode) -> bool:
        """But for its last line, which a diff may take for the closing line of older code."""
        return (self.lines or frozenset()).issuperset(lines_of(node)[:-1])

    @cached_property
    def excerpt(self) -> str:
        """The code of the lines of interest, without indentation."""
        return "\n".join(line[0] for line in self.find(r"\S.*"))

    @cached_property
    def words(self) -> dict[str, list[int]]:
        """The lines of interest on which each word stands."""
        return grouped((word[0], self.line_at(word.start())) for word in self.find(r"\w+"))

    @cached_property
    def bindings(self) -> dict[str, list[str]]:
        """What the lines of interest assign to each name."""
        return grouped((found[1], found[2]) for found in self.find(_BINDING))

    def _is_wanted(self, at: int) -> bool:
        return self.lines is None or self.line_at(at) in self.lines

    @cached_property
    def _line_ends(self) -> list[int]:
        return [found.start() for found in re.finditer("\n", self.text)]


@lru_cache(2)
def changed(change: Change, sign: str) -> list[Source]:
    """The files outside the oracle, with the lines that the change adds (`+`) or removes (`-`)."""
    found = []
    for file in change.files:
        path, blob = (file.path, file.blob) if sign == "+" else (file.old_path, file.old_blob)
        if path and not is_oracle(path) and file.kind != "lock" and file.not_reviewed != "generated":
            hunks = diff_lines(change.diffs.get(file.path, ""))
            lines = frozenset(line.new if sign == "+" else line.old for line in hunks if line.sign == sign)
            if lines and not re.search(MINIFIED, text := change.text(blob)):
                found.append(Source(path, text, lines))
    return found


def added_to_product(change: Change) -> list[Source]:
    """The product's files with added lines, in the languages that demur can alter."""
    return [source for source in changed(change, "+") if source.language and is_product(source.path)]


def removed_code(change: Change) -> str:
    return "\n".join(source.excerpt for source in changed(change, "-") if source.excerpt)


@lru_cache(1)
def on_the_base(change: Change, source: Source) -> Source:
    """Empty for a new file."""
    return Source(source.path, next(change.text(file.old_blob) for file in change.files if file.path == source.path))


def sources_at(change: Change, tree: Tree, paths: Iterable[str]) -> Iterator[Source]:
    sources = (Source(path, change.repository.text(tree, path) or "") for path in paths)
    return (source for source in sources if "\0" not in source.text and not re.search(MINIFIED, source.text))
