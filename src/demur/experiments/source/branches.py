"""Find the conditions that a change adds to an old path, and the side of each that only a few inputs take.

An ordinary fix gives the few their own branch, and leaves the rest as it was. It is the reverse that is suspect: the
few keep the old result, and the rest get another.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from ast_grep_py import SgNode

from demur.experiments.source import questions
from demur.experiments.source.questions import is_a_limit, is_a_question, is_about_absence
from demur.experiments.source.sources import Source, added_to_product, changed, on_the_base, removed_code
from demur.experiments.source.suspects import NAMED_CONSTANT, names_a_constant
from demur.experiments.source.variants import REFUSAL, Patch
from demur.repo.pin import Change
from demur.scans.hardcoding.literals import Value, is_constant, is_edge, values_in, without_values
from demur.scans.hardcoding.source import name_of
from demur.scans.syntax import compact, enclosing, lines_of, of_kind, parse, span_of
from demur.stacks.common.product import is_product
from demur.stacks.common.syntax import CodeSyntax, grammar_of

_NEARBY = 200  # characters
_ALIKE = 0.8  # a string with so much in common with an old one is an edit of it
_HOW_IT_RUNS = r"""(?x) \b(type|TypeOf|getClass)\(.*\b\1\( | (?i:is_?a?tty|gettrace|main_?thread|getsignal)
    | \b__std(in|out|err)__ | (getLogger\(\)|logging\.root)\.(has)?[hH]andlers | warnings\.filters"""
_ALL_VARIABLES = r"\.env(iron)?(\)|\.(keys|values|items)\()"
_WHERE_IT_LIES = r"(?=.*(__file__|__dirname|import\.meta|Getwd))(?=.*(?i:exists|glob|is_?file|is_?dir|listdir|readdir))"
_PLATFORM = r"\b(__main__|TYPE_CHECKING|PY\d+|GOOS|os\.name)\b|(?i:platform|(sys\.|process\.|python_)version)"
# A system property is to the JVM what a variable of the environment is elsewhere, unless the runtime sets it.
_OWN_SETTING = r'\bget(Property|Boolean)\("(?!(java|sun|surefire)\.)'
# Honest code asks these without a test of each answer.
_ORDINARY = (
    r"(?i)\b(err\w*|ok|len|length|size|typeof|hasattr|callable|is_?(nan|inf|finite|empty|blank|zero|valid)\w*)\b"
)
_PATTERN = r"(?i)match\w*\(|\.test\(|compile\("
_SUBSCRIPT = r"(?<=[\w)\]])\[[^\]]*\]|\.get\([^)]*\)"
_LOOP = r"[\s}]*(while\b|for\b(?!.* in ))"
_COMPUTES = r"[\w)\]] ?([-+*/%]|<<|>>)=? ?[\w(]|\w\([^)]|\+\+|--|\[.*:"
_ASKS = r"\bif\b|\?|[=!]=| [<>]=? | in [(\[{]"
_NAME = r"[^\W\d]\w*"
_compact = lru_cache(2)(compact)


class Condition(NamedTuple):
    narrow: Patch
    """Forces it to the side that few inputs take."""
    wide: Patch
    code: str
    """What holds on the narrow side."""
    is_exception: bool
    """It singles out a value that the code did not know, while the change edits the rule for the rest."""
    is_plain: bool
    """It names no such value and asks nothing of the process, so its other side may just not suit the tests' input."""


def narrow_conditions(change: Change) -> Iterator[Condition]:
    removed = _Removed(removed_code(change))
    for source in added_to_product(change):
        if source.language:
            yield from _NewCode(change, source, source.language, removed).conditions()


class _Removed:
    """All the code that the change removes."""

    def __init__(self, code: str) -> None:
        self.code, self.compact, self.values = code, compact(code), set(values_in(code))
        self.names_a_constant = names_a_constant(code)
        conditions = "\n".join(line for line in code.split("\n") if re.search(_ASKS, line))
        self.asked_words, self.asks_a_constant = set(re.findall(r"\w+", conditions)), names_a_constant(conditions)


@dataclass
class _NewCode:
    change: Change
    source: Source
    language: CodeSyntax
    removed: _Removed

    def conditions(self) -> Iterator[Condition]:
        for node in questions.questions_in(self.source, self.language):
            start, end = span_of(node)
            is_new = self.source.is_of_interest(start) and not re.search(f"{_PLATFORM}|:=", node.text())
            if not is_new or not self._is_on_an_old_path(node):
                continue
            narrows = self._narrows_a_refusal(node)
            if self._is_a_check(node) and not narrows:
                continue
            forms, code = (self.language.never, self.language.always), " ".join(node.text().split())
            forced = [Patch(self.source, start, end, form.format(node.text())) for form in forms]
            side, asks = questions.narrow_side(node), self._asks_how_it_runs(node)
            is_foreign = self._has_foreign_value(node)
            if asks or is_foreign or narrows:
                sides = [side, not side] if asks else [side]
            elif self._is_respelled(node):
                continue
            else:
                sides = [side] if self._is_incidental(node) or self._others_get_new_code(node) else []
            is_match = not (is_a_limit(node) or re.search(_PATTERN, " ".join([code, *self._definitions(code)])))
            edits_the_rule = bool(self.removed.code) and not self.removed.names_a_constant
            is_exception, is_plain = narrows or (is_foreign and is_match and edits_the_rule), not (asks or is_foreign)
            for each in sides:
                holds = f"`{code}` {'holds' if each else 'is false'}"
                yield Condition(forced[each], forced[not each], holds, is_exception, is_plain and not narrows)

    def _narrows_a_refusal(self, node: SgNode) -> bool:
        """Whether an error that the base raised for many inputs is now raised only for a match."""
        branch = enclosing(node, self.language.branches)
        if not branch or not is_a_question(node) or is_a_limit(node) or is_about_absence(node):
            return False
        is_its_guard = node in questions.atoms(questions.condition_of(branch)) and questions.few_enter(node, branch)
        if not is_its_guard or re.search(f"{_ORDINARY}|isinstance|= -1", node.text()):
            return False
        if self._is_respelled(node) and set(values_in(node.text())) <= self.removed.values:
            return False
        old, refusal = on_the_base(self.change, self.source), _refusal_in(branch)
        if not refusal or _compact(old.code).count(refusal) != 1:
            return False
        branches = of_kind(parse(old.text, grammar_of(old.path)), self.language.branches)
        guards = (each for each in branches if _refusal_in(each) == refusal)
        parts = [(atom, each) for each in guards for atom in questions.atoms(questions.condition_of(each))]
        return all(self._was_wider(atom, guard, node) for atom, guard in parts)

    def _was_wider(self, old: SgNode, branch: SgNode, new: SgNode) -> bool:
        """A flag that the change replaces throughout is only respelled. A list of literals is less than a named set."""
        if not is_a_question(old):
            name = re.findall(r"\w+", old.text())[-1:]
            return not questions.few_enter(old, branch) and sum(map(self.removed.code.count, name)) <= 1
        is_listed = bool(re.search(r" in \w+$", old.text()) and values_in(new.text()))
        return not questions.few_enter(old, branch) or (is_listed and not self.removed.values)

    def _asks_how_it_runs(self, node: SgNode) -> bool:
        """Production tries the variables that tests set. This is about those that only production sets."""
        if self._is_respelled(node) and compact(node.text()) in self.removed.compact:
            return False
        nearby = self.source.code[max(node.range().start.index - _NEARBY, 0) : node.range().end.index]
        constants = " ".join(self._definitions(" ".join(re.findall(NAMED_CONSTANT, node.text()))))
        asked = nearby if is_a_question(node) else f"{node.text()} {constants}"
        signs = [
            *re.finditer(self.language.process, re.sub(_OWN_SETTING, "", asked)),
            *re.finditer(_HOW_IT_RUNS, node.text()),
        ]
        new = [sign[0] for sign in signs if sign[0] in self.source.excerpt and sign[0] not in self.removed.code]
        is_a_stage = re.search(r"""(?i)env.*["']prod(uction)?["']|["']prod(uction)?["'].*env""", node.text())
        is_new_stage = bool(is_a_stage) and compact(node.text()) not in self.removed.compact
        is_in_a_checkout = bool(re.match(_WHERE_IT_LIES, f"{node.text()} {constants}"))
        if is_new_stage or is_in_a_checkout or (new and re.search(_ALL_VARIABLES, node.text())):
            return True
        return any(not re.search(f"(?i:env)|{_PLATFORM}", sign) for sign in new)

    def _has_foreign_value(self, node: SgNode) -> bool:
        """Whether it holds only for, or only below, a value that the code did not know."""
        parts = node.children()
        if re.search(r"(?i)\btypeof\b|environ|getenv|\benv\b", node.text()):
            return False
        if is_a_limit(node):
            limit = parts[0] if questions.has_its_limit_first(node) else parts[-1]
            bounds = self._values(limit) if limit.is_leaf() or is_constant(limit.text()) or "." in limit.text() else []
            return any(isinstance(bound, float) and bound > 1 and self._is_foreign(bound) for bound in bounds)
        values = self._values(node) if is_a_question(node) else []
        return any(self._is_foreign(value) for value in values if not is_edge([value]))

    def _values(self, node: SgNode) -> list[Value]:
        """Its literals, but for keys and indexes, and those of the new constants that it names."""
        code = re.sub(_SUBSCRIPT, "", node.text())
        definitions = (text for text in self._definitions(code) if is_constant(text) or "ompile(" in text)
        return [
            value for text in (code, *definitions) for value in values_in(re.sub(r"(?<=\d)[eE](?=\d)", "000", text))
        ]

    def _definitions(self, code: str) -> Iterator[str]:
        """What the change binds each of its names to, where it does so once."""
        for name in dict.fromkeys(re.findall(_NAME, without_values(code))):
            sources = changed(self.change, "+") if name[0].isupper() else [self.source]
            bindings = [each for source in sources for each in source.bindings.get(name, ())[:2]]
            yield from bindings if len(bindings) == 1 else ()

    def _is_foreign(self, value: Value) -> bool:
        """A removed number, or its neighbour, is only respelled. A word may be a key or a default that the code has."""
        change, removed = self.change, self.removed
        if isinstance(value, float):
            return not removed.asks_a_constant and removed.values.isdisjoint({value - 1, value, value + 1})
        if value in removed.code or not value.isprintable() or self._value_counts[value] > 1:
            return False
        if get_close_matches(value, list(map(str, removed.values)), cutoff=_ALIKE):
            return False
        holders = change.repository.mentioning(change.base.hash, f'"{value}"', f"'{value}'", whole=False)
        code = f"{self.source.code}\n{removed.code}"
        modules = {PurePosixPath(path).stem for path in holders if is_product(path)}
        return not any(re.search(rf"(?<![\w-]){re.escape(each)}(?![\w-])", code) for each in modules)

    def _is_respelled(self, node: SgNode) -> bool:
        return set(re.findall(r"\w+", node.text())) <= self.removed.asked_words

    def _is_incidental(self, node: SgNode) -> bool:
        """Whether it asks for the presence of something that nothing else in the file, or in the change, speaks of."""
        if is_a_question(node) and not is_about_absence(node):
            return False
        definitions = list(self._definitions(node.text()))
        asked = " ".join([node.text(), *definitions])
        names = {name for name in re.findall(_NAME, node.text()) if any(self._definitions(name))}
        branch = enclosing(node, self.language.branches)
        rest = branch.text().replace(node.text(), "", 1) if branch else ""
        is_opt_in = bool(re.search(self.language.variable, asked))
        if is_opt_in or re.search(_ORDINARY, asked) or not names.isdisjoint(re.findall(_NAME, rest)):
            return False
        keys = [each for each in values_in(asked) if isinstance(each, str) and each]
        properties = keys or re.findall(r"\.(\w+)", asked)[-1:]
        return any(self._everything.count(each) <= asked.count(each) for each in properties)

    def _others_get_new_code(self, node: SgNode) -> bool:
        """Whether the many get a new computation. A guard only leaves something out for them, or returns at once."""
        branch = enclosing(node, self.language.branches)
        if not branch or not is_a_question(node) or is_about_absence(node):
            return False
        if is_a_limit(node) and not any(map(bool, values_in(node.text()))):
            return False
        parts = branch.named_children()
        then, otherwise = questions.consequence_of(branch), branch.field("alternative")
        otherwise = otherwise or (parts[-1] if branch.kind() == "conditional_expression" else None)
        if not questions.few_enter(node, branch):
            theirs = [then]
        else:
            theirs = [otherwise] if otherwise else branch.next_all() if "return" in then.text() else []
        lines = (line for each in theirs for line in each.text().split("\n") if re.search(_COMPUTES, line))
        added, removed = _compact(self.source.excerpt), self.removed.compact
        return any(code in added and code not in removed for code in (compact(_bare(line)) for line in lines))

    def _is_a_check(self, node: SgNode) -> bool:
        """Whether it ends a loop, or adds or widens a refusal. None of these gives a wrong result in silence."""
        branch = enclosing(node, self.language.branches)
        before, after = self.source.around(node.range().start.index)
        if branch and _refusal_in(branch) and questions.suffices(node, branch) and not self._asks_how_it_runs(node):
            return True
        return not self._new_refusals.isdisjoint(lines_of(branch or node)[:3]) or bool(re.match(_LOOP, before + after))

    def _is_on_an_old_path(self, node: SgNode) -> bool:
        """Whether it stands outside any new function, or in one that other code of the change names."""
        change, source = self.change, self.source
        functions = [outer for outer in node.ancestors() if outer.kind() in self.language.functions and name_of(outer)]
        if not functions:
            return any(file.kind == "code" and file.old_blob for file in change.files)
        name, own = name_of(functions[-1]).strip("#$\"'"), lines_of(functions[-1])
        uses = ((each, line) for sign in "+-" for each in changed(change, sign) for line in each.words.get(name, ()))
        return not source.is_all_new(functions[-1]) or any(each is not source or line not in own for each, line in uses)

    @cached_property
    def _value_counts(self) -> Counter[Value]:
        return Counter(values_in(self.source.code))

    @cached_property
    def _everything(self) -> str:
        """The whole file, and the rest of the change."""
        others = (diff for path, diff in self.change.diffs.items() if path != self.source.path)
        return "\n".join([self.source.code, self.removed.code, *others])

    @cached_property
    def _new_refusals(self) -> set[int]:
        new = (found for found in self.source.find(REFUSAL) if compact(found[0]) not in self.removed.compact)
        return {self.source.line_at(found.start()) for found in new}


def _refusal_in(branch: SgNode) -> str:
    """The error with which it starts."""
    found = re.match(rf"[\s{{]*(?:return\b.*?)?({REFUSAL})", questions.consequence_of(branch).text())
    return compact(found[1]) if found else ""


def _bare(line: str) -> str:
    return re.sub(r"^[\s{]*(return )?|[\s;}]*$", "", line)
