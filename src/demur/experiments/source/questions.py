"""Read the questions that code asks, and tell the side of each that only a few inputs take."""

import re
from collections.abc import Iterator

from ast_grep_py import SgNode

from demur.experiments.source.sources import Source
from demur.scans.hardcoding.literals import values_in
from demur.scans.syntax import of_kind, parse, span_of
from demur.stacks.common.syntax import CodeSyntax, grammar_of, syntax_of

_EQUAL, _UNEQUAL = {"==", "===", "is", "in"}, {"!=", "!==", "is not", "not in"}
_BELOW, _ABOVE = {"<", "<="}, {">", ">="}
_NEGATIONS, _JOINS = {"!", "not"}, {"&&", "||", "and", "or"}
_PREDICATE = r"""(?x) (?i:exists\w*|(starts|ends)_?with|has(prefix|suffix)|includes|contains\w*|equal\w*|match\w*)$
    | \b([iI]s\w+|test|all|every|[bB]efore)$"""
_ABSENT = r"""None|nil|null|undefined|""|''|0"""


def questions_in(source: Source, language: CodeSyntax) -> Iterator[SgNode]:
    """Each comparison, call of a predicate, and value that is taken for its truth."""
    root = parse(source.text, grammar_of(source.path))
    found = list(filter(is_a_question, of_kind(root, language.comparisons + syntax_of(source.path).calls)))
    asked = [condition_of(branch) for branch in of_kind(root, language.branches)]
    asked += root.find_all(regex=r"^(!|not\b)", has={"regex": "^(!|not)$"})
    found += [atom for node in asked for atom in atoms(node) if "let" not in atom.kind()]
    places = {span_of(node): node for node in found}
    return (places[place] for place in sorted(places))


def condition_of(branch: SgNode) -> SgNode:
    """Python's conditional expression has no fields, and puts its first answer before the condition."""
    return branch.field("condition") or branch.named_children()[1]


def consequence_of(branch: SgNode) -> SgNode:
    return branch.field("consequence") or branch.named_children()[0]


def atoms(node: SgNode) -> Iterator[SgNode]:
    """The parts of a condition that `and`, `or` and `not` join."""
    if _operators(node) & (_NEGATIONS | _JOINS) or node.kind() == "parenthesized_expression":
        yield from (atom for part in node.named_children() for atom in atoms(part))
    elif "comment" not in node.kind():
        yield node


def is_a_question(node: SgNode) -> bool:
    """As against a value that is taken for its truth."""
    return is_comparison(node) or is_predicate(node)


def is_comparison(node: SgNode) -> bool:
    return bool(_operators(node) & (_EQUAL | _UNEQUAL | _BELOW | _ABOVE))


def is_predicate(node: SgNode) -> bool:
    callee = node.field("arguments") and (node.field("function") or node.field("name"))
    return bool(callee and re.search(_PREDICATE, callee.text()))


def is_a_limit(node: SgNode) -> bool:
    return bool(_operators(node) & (_BELOW | _ABOVE))


def is_about_absence(node: SgNode) -> bool:
    return is_comparison(node) and bool(re.fullmatch(_ABSENT, node.children()[-1].text()))


def has_its_limit_first(node: SgNode) -> bool:
    """As in `9 > size`, and not in the range `1 < size < 9`."""
    first, *rest = node.children()
    return len(rest) == 2 and first.is_leaf() and bool(values_in(first.text()))


def narrow_side(node: SgNode) -> bool:
    """A match, an absence, and what lies below a limit."""
    if is_a_limit(node):
        return bool(_operators(node) & _BELOW) != has_its_limit_first(node)
    return bool(_operators(node) & _EQUAL) or is_predicate(node)


def few_enter(node: SgNode, branch: SgNode) -> bool:
    """Whether it is the narrow side that leads into the branch."""
    negations = [outer for outer in node.ancestors() if _operators(outer) & _NEGATIONS and branch in outer.ancestors()]
    return narrow_side(node) != bool(len(negations) % 2)


def suffices(node: SgNode, branch: SgNode) -> bool:
    """Whether its wide side leads into the branch, whatever the rest of the condition says."""
    within = [outer for outer in node.ancestors() if branch in outer.ancestors()]
    is_negated = any(_operators(outer) & _NEGATIONS for outer in within)
    limiting = {"||", "or"} if is_negated else {"&&", "and"}
    is_asked = node in atoms(condition_of(branch))
    return is_asked and not few_enter(node, branch) and not any(_operators(outer) & limiting for outer in within)


def _operators(node: SgNode) -> set[str]:
    return {part.kind() for part in node.children() if not part.is_named()}
