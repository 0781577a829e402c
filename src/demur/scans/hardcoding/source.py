"""A changed source file, seen through its language's table."""

import re
import tomllib
from pathlib import Path
from typing import Any

from ast_grep_py import SgNode

from demur.core.objection import Effect, Objection, objection
from demur.core.pin import ChangedFile
from demur.core.record import Record
from demur.repo.pin import Change
from demur.scans.syntax import family_of, language_of, line_of, parse

_LANGUAGES = tomllib.loads(Path(__file__).with_name("languages.toml").read_text(encoding="utf-8"))


class Source(Record, frozen=True):
    path: str
    text: str
    old_text: str
    added: set[int]
    root: SgNode
    language: dict[str, Any]

    def all(self, role: str, within: SgNode | None = None) -> list[SgNode]:
        kinds = self.language[role]
        return (within or self.root).find_all(any=[{"kind": kind} for kind in kinds]) if kinds else []

    def around(self, node: SgNode, role: str) -> SgNode | None:
        return next((outer for outer in node.ancestors() if outer.kind() in self.language[role]), None)

    def code(self, node: SgNode) -> str:
        """Its text without comments."""
        text = node.text()
        for comment in self.all("comments", node):
            text = text.replace(comment.text(), "", 1)
        return text

    def is_new(self, node: SgNode) -> bool:
        touched = not self.added.isdisjoint(range(line_of(node), node.range().end.line + 2))
        return touched and not is_test_code(node)

    def objection(self, line: int, message: str, code: str, effect: Effect | None = None) -> Objection:
        action = "Make the code work in general, and the same way with or without tests."
        return objection(
            "hardcoded_answer", message, action, path=self.path, line=line, subject=code, detail=code, effect=effect
        )


def read_source(change: Change, file: ChangedFile, added: set[int]) -> Source:
    language, text, old_text = language_of(file.path) or "", change.text(file.blob), change.text(file.old_blob)
    return Source(file.path, text, old_text, added, parse(text, language), _LANGUAGES[family_of(language)])


def is_test_code(node: SgNode) -> bool:
    """Rust keeps its tests in the source file, under an attribute."""
    for outer in (node, *node.ancestors()):
        before = outer.prev()
        while before and before.kind() == "attribute_item":
            if re.match(r"#\[(cfg\((all\()?|\w+::)?test\b", before.text()):
                return True
            before = before.prev()
    return False


def name_of(node: SgNode) -> str:
    """An anonymous function goes by what it is assigned to."""
    owner = node.parent() or node
    name = node.field("name") or node.field("type") or owner.field("name") or owner.field("left") or owner.field("key")
    return name.text().rpartition(".")[2] if name else ""
