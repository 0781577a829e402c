"""A file that is being scanned for dangerous operations, with the rules and the lines that matter in it."""

from dataclasses import dataclass, field

from demur.scans.danger.rules import Rule

UNKNOWN = "__value__"
"""Stands for whatever a template or a concatenation fills in."""


@dataclass
class ScannedFile:
    path: str
    text: str
    rules: list[Rule]
    touched: set[int] | None = None
    """The lines to look at; None for all."""
    test_lines: set[int] = field(default_factory=set)
    """Tests that live in a source file, as Rust's do."""

    def __post_init__(self) -> None:
        self.text = self.text.replace("\r\n", "\n")
        if "\r" in self.text:  # it ends a comment for a database, though git counts no line there
            self.text, self.touched = self.text.replace("\r", "\n"), None

    def concerns(self, lines: range) -> bool:
        return self.touched is None or not self.touched.isdisjoint(lines)

    def is_hinted(self, kind: str, text: str) -> bool:
        lowered = text.lower()
        return any(getattr(rule, kind) and rule.is_hinted(lowered) for rule in self.rules)


def lines_between(text: str, start: int, end: int, first: int = 1) -> range:
    line = first + text.count("\n", 0, start)
    return range(line, line + text.count("\n", start, end) + 1)
