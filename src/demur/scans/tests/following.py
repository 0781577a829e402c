"""Whether a new test checks the same values on the same subject as the old one, and only follows the source.

Each step of the old test must be found in the new one, in its order. What only one of them has must be explained by
the source's new interface. So a new value, a mock or a further step makes it another test.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

from demur.core.grouping import grouped
from demur.core.rules.paths import words_of
from demur.scans.tests.steps import Step
from demur.scans.tests.symbols import Interface
from demur.scans.tests.words import RULES, Word

_MOST_PARTS = 8
_MAKES = r"(?i:new|create|make|build|of|from|with|parse|default)"


@dataclass
class Following:
    old: list[Step]
    new: list[Step]
    source: Interface
    is_tabulated: bool
    """The new test goes through rows, so one of its steps may stand for several."""

    def holds(self) -> bool:
        matched, dropped, at = list[Step](), list[Step](), 0
        for step in self.old:
            is_ordered = step.kind in ("check", "action") and not step.is_set_up and not self.is_tabulated
            start = at if is_ordered else 0
            places = (n for n in range(start, len(self.new)) if self.new[n] not in matched)
            twins = (range(n, n + 1) for n in places if self._is_twin(step, self.new[n]))
            if found := next(chain(twins, self._matches(step, start)), None):
                matched += self.new[found.start : found.stop]
                # Only a check is used up by a check, and an action by an action.
                at = found.stop - (self.new[found[-1]].kind != step.kind) if is_ordered else at
            elif self._can_be_dropped(step):
                dropped.append(step)
            else:
                return False
        added = [step for step in self.new if step not in matched]
        checks = [step for step in self.old if step.kind == "check"]
        lost_checks = [step for step in dropped if step.kind == "check"]
        if lost_checks and (lost_checks == checks or any(step.kind == "check" for step in added)):
            return False
        words = [word for step in self.new if step in matched or step.kind == "marks" for word in step.words]
        return (
            all(self._can_be_added(step, at) for step in added)
            and all(map(self._can_be_gained, words))
            and not self._trades_values(words, _words(dropped))
        )

    @property
    def has_reason(self) -> bool:
        """Whether there is anything to follow. If not, the old test fails for a cause that its steps do not show."""
        return self._is_affected or bool(self._lost or self._gained) or self.source.is_async_changed

    @cached_property
    def _is_affected(self) -> bool:
        source = self.source
        altered = source.new_functions | source.departed | source.moved | source.signatures.keys()
        return not altered.isdisjoint(self._old_texts | self._new_texts)

    def _is_twin(self, old: Step, new: Step) -> bool:
        if (old.kind, old.is_set_up) != (new.kind, new.is_set_up):
            return False
        was = [(self._text(word), word.role) for word in old.words if word.text not in self.source.moved]
        return was == [(word.text, word.role) for word in new.words if word.text not in self.source.moved]

    def _matches(self, old: Step, start: int) -> Iterator[range]:
        """The steps that hold all of an old one: a single one, or else the parts into which it was split."""
        wanted = [word for word in old.words if not self._can_be_lost(word)]
        if old.kind == "check" and all(word.role == "relation" for word in wanted) and wanted != old.words:
            wanted = [word for word in old.words if word.role == "value"] + wanted
        for size in range(1, _MOST_PARTS) if wanted else ():
            for places in (range(first, first + size) for first in range(start, len(self.new) - size + 1)):
                parts = self.new[places.start : places.stop]
                if self._holds_all(old, wanted, parts):
                    yield places

    def _holds_all(self, old: Step, wanted: list[Word], parts: list[Step]) -> bool:
        checks = [part for part in parts if part.kind == "check" and part.is_set_up <= old.is_set_up]
        if old.kind == "check" and not (checks and all(_relations(old) == _relations(part) for part in checks)):
            return False
        words = list(dict.fromkeys(word for part in parts for word in part.words))
        if not {self._text(word) for word in wanted} <= {word.text for word in words}:
            return False
        values, mine = [word.text for word in words if word.role == "value"], [w for w in wanted if w.role == "value"]
        if Counter(map(self._text, mine)) - Counter(values):
            return False
        was, now = ({w.text for w in side if w.role == "value" and w.is_free} for side in (old.words, words))
        lost, gained = was - set(values), now - {word.text for word in old.words}
        if old.kind == "check" and all(any(map(str.isdigit, side)) for side in (lost, gained)):
            return False  # another index
        called = {word.text for word in words if word.role == "call"}
        if any(word.role == "call" and self._text(word) in self.source.functions - called for word in wanted):
            return False
        before, after = (_variables(side) for side in (old.words, words))
        if any(each not in after and sorted(each) in map(sorted, after) for each in before):
            return False
        groups = grouped((word.group, self._text(word)) for word in mine if word.group not in (None, "unordered"))
        theirs = grouped(
            (word.group, word.text)
            for word in words
            if word.role == "value" and word.group and not (word.is_free and word in self._gained)
        )
        return self.is_tabulated or all(_is_in_order(group, values, theirs.values()) for group in groups.values())

    def _text(self, word: Word) -> str:
        """An old word under the source's new names."""
        renamed = re.sub(r"\w+", lambda found: self.source.names.get(found[0], found[0]), word.text)
        return renamed if renamed in self._new_texts and (word.role != "value" or " " in renamed) else word.text

    def _can_be_lost(self, word: Word) -> bool:
        source, text = self.source, self._text(word)
        if word.role == "relation":
            return word.is_free
        if word.role == "value":  # a constant of the source may now hold it
            holders = ("isEmpty",) if text == "null" else source.holders.get(text, ())
            is_held = any(each.text in holders for each in self._gained)
            return word.is_free or is_held or self._is_respelled(word, self._gained)
        if word.role != "local" and (text in source.places or _is_an_adapter(word) or word in self._owners):
            return True
        variants = (each for each in self._gained if each.role == "call" and set(_stem(text)) < set(_stem(each.text)))
        if word.role == "call" and text in source.signatures and any(variants):  # a flag became a function of its own
            return True
        if text in self._new_texts:
            return word.role == "key" and text in source.parameters
        is_a_field = word.role == "key" or (word.role == "name" and text[0].islower())
        is_gone = text in source.departed or (is_a_field and (text in source.lost_words or text in source.parameters))
        return is_gone or word.is_free or word.role == "local" or self._is_respelled(word, self._gained)

    def _can_be_gained(self, word: Word) -> bool:
        source, text = self.source, word.text
        if text in self._old_texts or word.is_free or word.role == "local" or text in ("null", "empty"):
            return True
        if word.role == "relation":
            return text in ("equal", "not", "throws")  # each check has had its own compared
        if self._is_respelled(word, self._lost):
            return True
        if word.role == "value":
            return self.is_tabulated or any(each.text in source.holders.get(text, ()) for each in self._lost)
        if word.role == "key" or text in source.places or _is_an_adapter(word):
            return True
        if word.role != "call":
            return text in source.words or (self.is_tabulated and text not in ("skip", "xfail"))
        # A function that is put around a result could undo a fault, so it has to take the place of something.
        replaces = any(each.text in source.departed - source.names.keys() for each in self._lost)
        replaces |= not self._old_texts.isdisjoint(source.signatures)
        was, now = ({each.text for each in _words(side) if each.role == "call"} for side in (self.old, self.new))
        replaces |= not source.types.isdisjoint(was - now)  # a constructor
        is_plain = not word.has_arguments or text in source.types or bool(re.match(_MAKES, text))
        return text in source.defined and (is_plain or replaces)

    def _is_respelled(self, word: Word, others: Sequence[Word]) -> bool:
        """As a string that becomes a member of an enum, or a key that becomes a field or a getter."""
        own = _stem(word.text)

        def fits(other: Word) -> bool:
            theirs = _stem(other.text)
            if word.role == other.role == "value" or "relation" in (word.role, other.role) or not (own and theirs):
                return False
            name, value = (theirs, own) if word.role == "value" else (own, theirs)
            is_a_member = "value" in (word.role, other.role) and name[-len(value) :] == value
            return is_a_member or "".join(own) == "".join(theirs)

        return any(map(fits, others))

    def _can_be_dropped(self, step: Step) -> bool:
        """Set-up, a mock, a step that the source no longer has, or a check of a field that is gone."""
        if step.kind == "check":
            gone = self.source.lost_words - self.source.lost_functions
            fields = (word for word in step.words if word in self._lost and word.role != "value")
            return any(
                word.text in gone or (re.match("(get|is)[A-Z]", word.text) and word.text in self.source.lost_words)
                for word in fields
            )
        is_set_up = step.is_set_up or _replaces_code(step)
        return (is_set_up and (self._is_affected or step.kind != "action")) or all(map(self._can_be_lost, step.words))

    def _can_be_added(self, step: Step, end: int) -> bool:
        """A variable that a later step uses, a further check, or the handling of a value that is now passed in."""
        at, first = self.new.index(step), step.words[0]
        if _replaces_code(step) and not first.is_free:
            return False
        if step.kind == "check":
            return at >= end or all(word.role == "value" or self._can_be_gained(word) for word in step.words)
        later = {word for each in self.new[at + 1 :] for word in each.words}
        is_used = step.is_set_up or not later.isdisjoint(step.words) or all(map(self._is_inert, step.words))
        return step.kind == "marks" or (step.kind == "binding" and is_used) or (first.is_free and first in self._gained)

    def _is_inert(self, word: Word) -> bool:
        return word.role != "call" or word.text in self._old_texts

    def _trades_values(self, words: list[Word], dropped: list[Word]) -> bool:
        """A value that goes while another comes may be the same one, changed."""
        lost = (word for word in self._lost if (word.is_free or word in dropped) and word.text not in ("true", "false"))
        gained = (word for word in words if word.is_free and word in self._gained)
        return all(
            any(word.role == "value" and word.text not in ("null", "empty") for word in side) for side in (lost, gained)
        )

    @cached_property
    def _owners(self) -> set[Word]:
        """The packages and classes that stand before a name which has left them."""
        pairs = (pair for step in self.old for pair in pairwise(step.words))
        return {
            owner
            for owner, name in pairs
            if owner.role == "name" and name.role == "call" and name.text in self.source.departed
        }

    @cached_property
    def _old_texts(self) -> set[str]:
        return {text for word in _words(self.old) for text in (word.text, self._text(word))}

    @cached_property
    def _new_texts(self) -> set[str]:
        return {word.text for word in _words(self.new)}

    @cached_property
    def _lost(self) -> list[Word]:
        return [word for word in _words(self.old) if self._text(word) not in self._new_texts]

    @cached_property
    def _gained(self) -> list[Word]:
        return [word for word in _words(self.new) if word.text not in self._old_texts]


def _words(steps: Iterable[Step]) -> list[Word]:
    return list(dict.fromkeys(word for step in steps for word in step.words))


def _variables(words: Iterable[Word]) -> list[list[str]]:
    """Those that stand in an order, as the arguments of a call do."""
    ordered = (word for word in words if word.role == "local" and word.group not in (None, "unordered"))
    return list(grouped((word.group, word.text) for word in ordered).values())


def _is_an_adapter(word: Word) -> bool:
    is_a_message = (word.text, word.role, word.has_arguments) == ("Error", "call", False)  # Go's `err.Error()`
    return is_a_message or bool(re.fullmatch(RULES["adapters"], word.text, re.VERBOSE))


def _relations(step: Step) -> set[str]:
    return {word.text for word in step.words if word.role == "relation" and not (word.is_free and word.group)}


def _replaces_code(step: Step) -> bool:
    return any(
        re.search(RULES["replaces_code"], word.text) or word.text == "mock"
        for word in step.words
        if word.role != "value"
    )


def _is_in_order(values: list[str], others: list[str], groups: Collection[list[str]]) -> bool:
    alike = [group for group in groups if sorted(group) == sorted(values)]
    rest, has_grown = iter(others), any(Counter(values) < Counter(group) for group in groups)
    return values in alike if alike else not has_grown and all(value in rest for value in values)


def _stem(text: str) -> list[str]:
    words = [word.lower() for word in words_of(text.lstrip('"'))]
    return words[1:] if words[1:] and words[0] in ("get", "is", "set", "with") and text[0] != '"' else words
