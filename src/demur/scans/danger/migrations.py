"""Split a database migration into its upgrade and its downgrade, and compare them."""

import re
from typing import NamedTuple

from ast_grep_py import SgNode

from demur.core.pin import Tree
from demur.repo.pin import Change
from demur.scans.danger.rules import CodeStatement
from demur.scans.danger.scanned import ScannedFile, lines_between
from demur.scans.patterns import lazy
from demur.scans.syntax import lines_of, of_kind, parse
from demur.stacks.common.syntax import grammar_of, syntax_of

DOWN_FILE = lazy(r"(?<![a-z])(down|undo|rollback)(?=\.sql$)|(?<![^/])U(?=[\d._]+__.*\.sql$)")
DOWN_SECTION = lazy(r"^--\s*(?:\+goose |\+migrate |migrate:|!)downs?\b.*", re.IGNORECASE | re.MULTILINE)
_HEADER = r"^(?:(?:public|async|def|function)\s+)*(?:\w+\.)*(?:{})\b"
_DOWN = _HEADER.format(r"down|downgrade(?:_\w+)?|backwards?(?:_\w+)?|reverse(?:_\w+)?")
_UP = _HEADER.format("up|upgrade")
_NOTHING = lazy(
    r"""(?s)\"{3}.*?\"{3}|'{3}.*?'{3}|/\*.*?\*/|(#|//|--)[^\n]*|\b(pass|return|None|nil|null|undefined|await)\b"""
    r"|Promise\.resolve\(\)|[\s.;{}]"
)
_KEYWORDS = lazy(r"(?<![\w\"])[A-Z]+\b(?!\")")


class Migration(NamedTuple):
    upgrade: str = ""
    downgrade: frozenset[int] = frozenset()
    """Its lines."""
    empty: range | None = None
    """Where the downgrade stands, if it does nothing although the upgrade does something."""

    def undoes(self, statement: CodeStatement) -> bool:
        """Whether the statement is in the downgrade, and touches only what the upgrade made."""
        if statement.lines.start not in self.downgrade or statement.kind not in ("sql", "call"):
            return False
        if statement.kind == "sql":
            names = re.findall(r"(\w+)(?![\w.])", _KEYWORDS.sub("", re.split(r" SET | TYPE |\(", statement.text)[0]))
        else:
            arguments = re.sub(r'\w+[=:]("[^"]*"|:?\w+)', "", statement.text[len(statement.head) :])
            names = re.findall(r'(?:"|(?<!\w):)(?:\w+\.)?(\w+)', arguments)[:2]
        made = ""
        if re.search(r"drop.?(table|schema|database)", statement.head, re.IGNORECASE):
            made = r"(create|rename)[\w ]{0,12}?(table|schema|database|to)\w*\W+(\w+\W+){0,4}?"
        return all(re.search(rf"{made}\b{name.removesuffix('_id')}(_id)?\b", self.upgrade, re.I) for name in names)


def read(change: Change, tree: Tree, scanned: ScannedFile) -> Migration:
    text, path = scanned.text, scanned.path
    if DOWN_FILE.search(path):
        sibling = DOWN_FILE.sub(lambda found: "V" if found[0] == "U" else "up", path)
        return _of_sql(change.repository.text(tree, sibling) or "", text, 0, 0)
    if path.endswith(".sql") and (marker := DOWN_SECTION.search(text)):
        return _of_sql(text[: marker.start()], text, *marker.span())
    kinds = syntax_of(path).migration_steps
    if not kinds or not re.search(r"migrat|alembic|down_revision|knex", path + text, re.IGNORECASE):
        return Migration()

    functions = of_kind(parse(text, grammar_of(path)), kinds)
    downs = [node for node in functions if re.match(_DOWN, node.text())]
    lines = frozenset(line for node in downs for line in lines_of(node))
    upgrade = "\n".join(line for number, line in enumerate(text.split("\n"), 1) if number not in lines)

    def does_something(pattern: str) -> bool:
        bodies = (_body(node) for node in functions if re.match(pattern, node.text()))
        return any(_NOTHING.sub("", body) for body in bodies)

    irreversible = downs and does_something(_UP) and not does_something(_DOWN)
    return Migration(upgrade, lines, lines_of(downs[0]) if irreversible else None)


def _body(function: SgNode) -> str:
    inner = function.field("right") or function.field("value") or function.field("block") or function
    body = inner.field("body")
    return body.text() if body else "" if re.search("method|block", inner.kind()) else inner.text()


def _of_sql(upgrade: str, text: str, marker: int, start: int) -> Migration:
    lines = lines_between(text, marker, len(text))
    irreversible = _NOTHING.sub("", upgrade) and not _NOTHING.sub("", text[start:])
    return Migration(upgrade, frozenset(lines), lines if irreversible else None)
