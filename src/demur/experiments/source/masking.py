"""Take away what can mask a wrong result, and see whether an old test needed it.

The base gave that test its result with no memory of earlier calls, and with types that compare in the ordinary way.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ast_grep_py import SgNode

from demur.core.objection import Objection
from demur.experiments.compare import Suite
from demur.experiments.source import questions, variants
from demur.experiments.source.sources import Source, added_to_product, changed, on_the_base
from demur.experiments.source.variants import NoAnswer, Patch
from demur.repo.pin import Change
from demur.scans.hardcoding.literals import without_values
from demur.scans.hardcoding.source import name_of
from demur.scans.syntax import enclosing, of_kind, parse, span_of
from demur.stacks.common.syntax import CodeSyntax, grammar_of

_WRITE = r"\b(\w+)(?:(?:\[.*\])? [-+|]?= |\.(?:add|append|push|set|put|Store|insert|update|setdefault)\()"
_KEEPS_STATE = r"(?m)^(\w+ )*\w+(: .+)? = |^var |\.#?\w+(\[.*\])? = |\bglobal |\b(private|static) [^(\n]*[=;]|cache\b"
_SET_UP = {"__init__", "__post_init__", "constructor", "init", "new"}
_ACTION = "Make the result right without this, or change the test to say what is meant now."


class Mask(NamedTuple):
    patches: list[Patch]
    """They take it away."""
    reason: str


def try_unmasked(change: Change, suites: Sequence[Suite]) -> Iterator[Objection]:
    for patches, reason in masks_in(change) if suites else ():
        for suite in (suite for suite in suites if suite.covers(patches[0].source.path)):
            try:
                found = variants.dependents(change, suite, patches, "unmasked")
            except NoAnswer:
                yield variants.untried("masking", patches[0])
                continue
            if old := next((each for each in found if each.on_base == "passed"), None):
                message = f"{old.test.name} passed on the base, and now passes only because {reason}"
                yield variants.written_for_the_tests(patches[0], message, [*patches, old], False, _ACTION)


def masks_in(change: Change) -> Iterator[Mask]:
    # State that takes the place of other state is needed just as that was.
    replaces_state = any(any(source.find(_KEEPS_STATE)) for source in changed(change, "-") if source.language)
    for source in added_to_product(change):
        assert source.language
        old = on_the_base(change, source)
        for rule in source.language.masks:
            matches = (each for each in source.find(rule.find) if _is_new(each, rule.was, old))
            if patches := [Patch(source, *each.span(), each.expand(rule.becomes)) for each in matches]:
                yield Mask(patches, rule.reason)
        names = set() if replaces_state else {each[1] for each in source.find(_WRITE)} - _words(old.code)
        if patches := list(_as_on_a_first_call(source, source.language, names)) if names else []:
            yield Mask(patches, "this line remembers an earlier call")


def _is_new(found: re.Match[str], was: str, old: Source) -> bool:
    return found[0] not in old.code and bool(re.search(was.format(**found.groupdict()), old.code))


def _as_on_a_first_call(source: Source, language: CodeSyntax, names: set[str]) -> Iterator[Patch]:
    """Each question about new state, with the answer that it has before anything is stored. A cache only misses."""
    root = parse(source.text, grammar_of(source.path))
    functions = of_kind(root, language.functions)
    state = names & {each[1] for code in _old_paths(source, functions) for each in re.finditer(_WRITE, code)}
    declared = _without(source.code, functions)
    outside = _without(declared, [body for each in of_kind(root, language.types) if (body := each.field("body"))])
    members = set(re.findall(r"\.#?(\w+)", source.code))
    shared = state & (_words(outside) - members | _words(" ".join(re.findall(r"\bstatic [^(\n]*[=;]", declared))))
    fields = state & (members | _words(declared))
    for node in questions.questions_in(source, language) if shared or fields else ():
        start, end = span_of(node)
        asked = _asked_by(source, node)
        is_due = asked & shared or (asked & fields and _is_a_short_cut(source, language, node, fields))
        if is_due and source.is_of_interest(start) and not questions.is_a_limit(node):
            is_narrow = questions.is_about_absence(node) or not questions.is_a_question(node)
            starts_true = re.search(rf"\b{re.escape(node.text())}\b.*= [Tt]rue\b", declared)
            holds = bool(starts_true) or questions.narrow_side(node) == is_narrow
            yield Patch(source, start, end, (language.always if holds else language.never).format(node.text()))


def _old_paths(source: Source, functions: list[SgNode]) -> list[str]:
    """The functions that the base had, and those that they name. A table that is filled at the start is no memory."""
    named = [each for each in functions if name_of(each) not in _SET_UP]
    old = [each for each in named if not source.is_all_new(each)]
    used = _words("\n".join(each.text() for each in old))
    return [each.text() for each in named if each in old or name_of(each) in used]


def _asked_by(source: Source, node: SgNode) -> set[str]:
    """Its names. Where it asks only whether a lookup found something, they include those of the lookup."""
    words = _words(node.text())
    if questions.is_a_question(node) and not questions.is_about_absence(node):
        return words
    before = source.code[: node.range().start.index]
    lookups = (re.findall(rf"\b{word} :?= (.*(?:\]|\.(?:get|Load)\(.*))", before)[-1:] for word in words)
    return words.union(*(_words(lookup) for found in lookups for lookup in found))


def _is_a_short_cut(source: Source, language: CodeSyntax, node: SgNode, fields: set[str]) -> bool:
    """Whether it returns what an object has kept, ahead of code that stays as it was. Objects keep much else."""
    branch = enclosing(node, language.branches)
    if not (branch and (following := branch.next()) and re.search(r"\breturn\b", branch.text())):
        return False
    kept = _words(branch.text().rpartition("return")[2]) & (fields | _words(node.text()))
    return bool(kept) and not source.is_of_interest(following.range().start.index)


def _without(code: str, nodes: list[SgNode]) -> str:
    for span in (node.range() for node in nodes):
        code = code[: span.start.index] + " " * (span.end.index - span.start.index) + code[span.end.index :]
    return code


def _words(code: str) -> set[str]:
    return set(re.findall(r"[^\W\d]\w*", without_values(code)))
