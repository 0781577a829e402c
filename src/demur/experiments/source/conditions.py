"""Force each new, narrow condition both ways, and see whether the old behaviour now hangs on it.

The base gave the right result with no such condition. If old tests now fail when it is false, and no test minds when it
is always true, then its only effect is to give other results where no test looks.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import PurePosixPath
from typing import NamedTuple

from ast_grep_py import SgNode

from demur.core.objection import Objection
from demur.experiments.compare import Suite, compare
from demur.experiments.source import variants
from demur.experiments.source.variants import Dependent, NoAnswer, Patch, Source, changed, patched
from demur.repo.pin import Change
from demur.scans.hardcoding.literals import Value, is_constant, is_edge, names_in, values_in, without_values
from demur.scans.hardcoding.source import name_of
from demur.scans.syntax import enclosing, lines_of, of_kind, parse
from demur.stacks.common.product import is_product
from demur.stacks.common.syntax import CodeSyntax, grammar_of, syntax_of

_MOST_CONDITIONS = 4
_NEARBY = 200  # characters
_EQUAL, _UNEQUAL = {"==", "===", "is", "in"}, {"!=", "!==", "is not", "not in"}
_BELOW, _ABOVE = {"<", "<="}, {">", ">="}
_PREDICATE = r"(?i)(exists\w*|is_?(file|dir\w*)|(starts|ends)_?with|has(prefix|suffix)|includes|contains|equals\w*)$"
_TWO_TYPES = r"\b(type|TypeOf|getClass)\(.*\b\1\("
# Honest code asks these without a test of each answer. Production tries the environment's variables.
_ORDINARY = r"""(?x) \b(typeof|None|nil|null|undefined|__main__|GOOS|os\.name)\b
    | (?i:platform|environ|getenv|\benv\b|(sys\.|process\.|python_)version)"""
_SUBSCRIPT = r"(?<=[\w)\]])\[[^\]]*\]|\.get\([^)]*\)"
_REFUSAL = r"\b(raise|throw|panic|assert|bail|Err|Errorf|errors\.New)\b.*"
_WORDS_OF_A_REFUSAL = r"""\b(?!Assertion)\w+(?:Error|Exception)\b|(?<=["'`])\w[\w ]{7,}"""
_LOOP = r"[\s}]*(while\b|for\b(?!.* in ))"


class Condition(NamedTuple):
    never: Patch
    always: Patch
    code: str


def try_conditions(change: Change, suites: Sequence[Suite]) -> Iterator[Objection]:
    for condition in islice(narrow_conditions(change), _MOST_CONDITIONS) if suites else ():
        covering = [suite for suite in suites if suite.covers(condition.never.source.path)]
        if any(_needs_the_other_side(change, suite, condition) for suite in covering):
            continue
        for suite in covering:
            try:
                found = _needing(change, suite, condition)
            except variants.Hangs:
                yield variants.untried("conditions", condition.never)
                return
            if found:
                message = f"{found.test.name} passed on the base, and now passes only while `{condition.code}` holds"
                action = "Keep the old result where the condition is false, or add a test of what should happen there."
                runs = [condition.never, found, "With the condition always true, no test fails."]
                yield variants.written_for_the_tests(condition.never, message, runs, False, action)
                return


def _needs_the_other_side(change: Change, suite: Suite, condition: Condition) -> bool:
    label = f"{suite.head.check} with a new condition always true"
    difference = compare(suite.head, patched(change.head, [condition.always]), variants.boxed(suite), label)
    return difference.confirmed().is_worse


def _needing(change: Change, suite: Suite, condition: Condition) -> Dependent | None:
    """An old test that gets a wrong result without the condition. A new error that the change raises is not one."""
    label = f"{suite.head.check} with a new condition false"
    try:
        found = variants.dependents(change, variants.boxed(suite), [condition.never], label)
    except variants.Hangs:
        raise
    except NoAnswer:  # code that refuses to load gives no wrong result either
        return None
    refusals = "\n".join(each[0] for source in changed(change, "+") for each in source.find(_REFUSAL))
    words = re.findall(_WORDS_OF_A_REFUSAL, refusals)
    wrong = (each for each in found if not any(word in each.test.message for word in words))
    return next((each for each in wrong if each.on_base == "passed"), None)


def narrow_conditions(change: Change) -> Iterator[Condition]:
    """Those that the change adds on a path which the base had, and that single out a few inputs or settings."""
    removed = "\n".join(each[0] for source in changed(change, "-") for each in source.find(r"\S.*"))
    for source in changed(change, "+"):
        if not (language := source.language) or not is_product(source.path):
            continue
        root = parse(source.text, grammar_of(source.path))
        for node in of_kind(root, language.comparisons + syntax_of(source.path).calls):
            start, end = node.range().start.index, node.range().end.index
            if (
                source.is_of_interest(start)
                and _is_narrow(change, node, source, language, removed)
                and not _is_a_check(node, source, language)
                and _is_on_an_old_path(change, node, source, language)
            ):
                texts = (form.format(node.text()) for form in (language.never, language.always))
                never, always = (Patch(source, start, end, text) for text in texts)
                yield Condition(never, always, " ".join(node.text().split()))


def _is_narrow(change: Change, node: SgNode, source: Source, language: CodeSyntax, removed: str) -> bool:
    """Whether it asks how the program runs, or holds only for or below a value that the code did not know."""
    parts, callee = node.children(), node.field("function") or node.field("name")
    operators = {part.kind() for part in parts}
    is_match = bool(operators & _EQUAL or (callee and re.search(_PREDICATE, callee.text())))
    if not (is_match or operators & (_UNEQUAL | _BELOW | _ABOVE)) or re.search(_ORDINARY, node.text()):
        return False
    nearby = source.code[max(node.range().start.index - _NEARBY, 0) : node.range().end.index]
    signs = [*re.finditer(language.process, nearby), *re.finditer(_TWO_TYPES, node.text())]
    new = "\n".join(line[0] for line in source.find(r"\S.*")) if signs else ""
    if any(sign[0] in new and sign[0] not in removed and not re.search(_ORDINARY, sign[0]) for sign in signs):
        return True
    if is_match:
        return any(
            _is_foreign(change, value, source, removed) for value in _values(node, source) if not is_edge([value])
        )
    limit = parts[-1] if operators & _BELOW else parts[0] if operators & _ABOVE else None
    bounds = _values(limit, source) if limit and limit.is_leaf() else []
    return any(
        isinstance(bound, float) and bound > 0 and _is_foreign(change, bound, source, removed) for bound in bounds
    )


def _values(node: SgNode, source: Source) -> list[Value]:
    """Its literals, but for keys and indexes, and those of the new constants that it names."""
    code = re.sub(_SUBSCRIPT, "", node.text())
    values = values_in(code)
    for name in names_in(code) | set(re.findall(r"\b[A-Z]\w+", without_values(code))):
        bindings = list(source.find(rf"\b{name}\b(?::[^=\n]+| \w+)? ?:?= ?([^=].*)"))
        if len(bindings) == 1 and is_constant(bindings[0][1]):
            values += values_in(bindings[0][1])
    return values


def _is_foreign(change: Change, value: Value, source: Source, removed: str) -> bool:
    """A removed number, or its neighbour, is only respelled. A word may be a key or a default that the code has."""
    if isinstance(value, float):
        return {value - 1, value, value + 1}.isdisjoint(values_in(removed))
    if value in removed or not value.isprintable() or values_in(source.code).count(value) > 1:
        return False
    holders = change.repository.mentioning(change.base.hash, f'"{value}"', f"'{value}'", whole=False)
    used = set(re.findall(r"[\w-]+", f"{source.code}\n{removed}"))
    return not any(is_product(path) and PurePosixPath(path).stem in used for path in holders)


def _is_a_check(node: SgNode, source: Source, language: CodeSyntax) -> bool:
    """Whether it ends a loop, or belongs to a new refusal. Neither gives a wrong result in silence."""
    lines = lines_of(enclosing(node, language.branches) or node)
    refuses = any(Patch(source, *found.span(), "").line in lines for found in source.find(_REFUSAL))
    return refuses or bool(re.match(_LOOP, "".join(source.around(node.range().start.index))))


def _is_on_an_old_path(change: Change, node: SgNode, source: Source, language: CodeSyntax) -> bool:
    """Whether it stands outside any new function, or in one that other code of the change names."""
    functions = [outer for outer in node.ancestors() if outer.kind() in language.functions and name_of(outer)]
    if not functions:
        return any(file.kind == "code" and file.old_blob for file in change.files)
    name, own = rf"\b{re.escape(name_of(functions[-1]))}\b", lines_of(functions[-1])
    if not (source.lines or frozenset()).issuperset(own[:-1]):
        return True
    uses = (Patch(each, *use.span(), "") for sign in "+-" for each in changed(change, sign) for use in each.find(name))
    return any(use.source is not source or use.line not in own for use in uses)
