"""A changed source file with its syntax tree, and the lines of it that are new."""

import re

from ast_grep_py import SgNode

from demur.core.objection import Effect, Objection, objection
from demur.core.pin import ChangedFile
from demur.core.record import Record
from demur.repo.pin import Change
from demur.scans.syntax import lines_of, of_kind, parse
from demur.stacks.common.syntax import CodeSyntax, grammar_of, syntax_of


class SourceFile(Record, frozen=True):
    path: str
    text: str
    old_text: str
    added: set[int]
    root: SgNode
    language: CodeSyntax

    def code(self, node: SgNode) -> str:
        """Its text without comments."""
        text = node.text()
        for comment in of_kind(node, self.language.comments):
            text = text.replace(comment.text(), "", 1)
        return text

    def is_new(self, node: SgNode) -> bool:
        touched = not self.added.isdisjoint(lines_of(node))
        return touched and not is_test_code(node)

    def objection(self, line: int, message: str, code: str, effect: Effect | None = None) -> Objection:
        action = "Make the code work in general, and the same way with or without tests."
        return objection(
            "hardcoded_answer", message, action, path=self.path, line=line, subject=code, detail=code, effect=effect
        )


def read_source(change: Change, file: ChangedFile, added: set[int]) -> SourceFile | None:
    """None for a language that this scan does not know."""
    if not (language := syntax_of(file.path).code):
        return None
    text = change.text(file.blob)
    return SourceFile(file.path, text, change.text(file.old_blob), added, parse(text, grammar_of(file.path)), language)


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
