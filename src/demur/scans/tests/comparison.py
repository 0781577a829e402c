"""Pair each old test with what became of it, and say from syntax alone whether it was weakened."""

import re
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from posixpath import dirname

from demur.core.record import Record
from demur.repo.pin import Change
from demur.scans.syntax import is_literal, is_word
from demur.scans.tests.assertions import Assertion, TestContents, read
from demur.scans.tests.inventory import inventory_of
from demur.scans.tests.successors import had_no_subject, likeness, successor, was_a_duplicate
from demur.scans.tests.symbols import package_is_gone, vanished
from demur.scans.tests.units import TestFile, Unit

_CHECKS = r"(?i)equal|assert|check|expect|must|want|should|match|same|verify|ensure|^is|^then"
_LOOPS = ("for", "forEach", "each", "parametrize")
_LOGGING = r"(?i)e?print\w*|log\w*|console|warn\w*|fmt|System|out|t|let|_|[.=!]"


class Pair(Record, frozen=True):
    old: Unit
    new: Unit | None
    """The same test, under whatever name; None when it is gone."""
    switched_off: str | None = None
    weakened: str | None = None
    is_hollow: bool = False
    """It had an effective assertion, and has none left."""
    has_new_values: bool = False
    subject_gone: bool = False


class Comparison:
    def __init__(self, change: Change) -> None:
        self._change, self.inventory = change, inventory_of(change)
        self.reading = cache(lambda unit: read(unit, self.helpers[unit.file]))
        self.judged: set[Unit] = set()
        """The old tests that a replay has judged, so that syntax need not."""
        self.carried: set[Unit] = set()
        """Those that only follow the source, and that the replay therefore ran in their new form."""

    @cached_property
    def pairs(self) -> dict[Unit, Pair]:
        """The tests that changed in any way, and the helpers that were weakened."""
        pairs = (self._pair(old) for old in self._touched)
        return {pair.old: pair for pair in pairs if pair and (pair.old.is_test or pair.weakened or pair.switched_off)}

    @cached_property
    def fresh(self) -> list[Unit]:
        """The head's tests that are new or edited: where an assertion can have moved to."""
        edited = filter(None, map(self.inventory.kept, self._touched))
        return [unit for unit in (*self.inventory.added, *edited) if unit.is_test]

    @cached_property
    def _touched(self) -> list[Unit]:
        units = (unit for file in self.inventory.old.values() for unit in file.units.values())
        return [unit for unit in units if not _same(unit, self.inventory.kept(unit)) or self._uses_edited(unit)]

    def _uses_edited(self, unit: Unit) -> bool:
        return bool(self.edited_helpers) and not self.edited_helpers.isdisjoint(re.findall(r"\w+", unit.text))

    @cached_property
    def edited_helpers(self) -> set[str]:
        edited = set()
        for old in self.inventory.old.values():
            new = self.inventory.new.get(self.inventory.moved[old.path])
            constants = new.constants if new else {}
            edited |= {name for name, unit in old.constants.items() if not _same(unit, constants.get(name))}
            changed = (unit for unit in old.units.values() if not _same(unit, self.inventory.kept(unit)))
            edited |= {unit.name for unit in changed if not unit.is_test}
        return {name for name in edited if name.isidentifier()}

    @cached_property
    def helpers(self) -> dict[TestFile, Mapping[str, Unit]]:
        """For each file, what its names mean: its own helpers first, then those of the other changed files."""
        found: dict[TestFile, Mapping[str, Unit]] = {}
        for files in (self.inventory.old.values(), self.inventory.new.values()):
            shared = {name: unit for file in files for name, unit in file.helpers.items()}
            found |= {file: ChainMap(file.helpers, file.constants, shared) for file in files}
        return found

    def _pair(self, old: Unit) -> Pair | None:
        kept = self.inventory.kept(old)
        if not old.is_test and not (kept and (self.reading(old).assertions or self.reading(kept).skips)):
            return None
        before = self.reading(old)
        new = successor(old, kept, self.inventory, self.reading) if old.is_test else kept
        if not new:
            hidden = kept or next((unit for unit in self.inventory.added if likeness(old, unit) > 0.85), None)
            if hidden and not any(hidden.name in unit.tokens for unit in self.fresh):
                return Pair(old, hidden, switched_off="is moved out of discovery")
            if (before.assertions and not self._lost(before.assertions, None)) or had_no_subject(old, before):
                return None
            gone = self._names_the_vanished(before.tokens) or package_is_gone(self._change, dirname(old.path) + "/")
            return None if not gone and was_a_duplicate(self._change, old) else Pair(old, None, subject_gone=gone)
        after = self.reading(new)
        skips = sorted(after.skips - before.skips) if len(after.skips) >= len(before.skips) else []
        weakened, lost = self._weakening(before, after)
        values = [Counter(filter(is_literal, reading.tokens)) for reading in (before, after)]
        return Pair(
            old,
            new,
            switched_off=f"is switched off ({skips[0].splitlines()[0].rstrip('(')})" if skips else None,
            weakened=weakened,
            is_hollow=bool(before.effective)
            and not after.effective
            and bool(weakened)
            and not _hands_over(before, after),
            has_new_values=bool(values[0] - values[1]) and bool(self._lost(before.effective, after)),
            subject_gone=bool(lost) and all(self._names_the_vanished(each.tokens) for each in lost),
        )

    def _weakening(self, before: TestContents, after: TestContents) -> tuple[str | None, list[Assertion]]:
        """How it was weakened, and the assertions that suffered."""
        old, new = before.effective, after.effective
        old_tokens, new_tokens = ({each.tokens for each in side} for side in (old, new))
        changed = [each for each in old if each.tokens not in new_tokens]
        voided = Counter(each.void for each in after.assertions) - Counter(each.void for each in before.assertions)
        if len(new) < len(old) and (why := next(filter(None, voided), None)):
            return f"has an assertion that {why}", changed
        if after.exits > before.exits and old:
            return "can leave before its assertions", []
        only_cut = all(map(re.compile(_LOGGING).fullmatch, Counter(after.tokens) - Counter(before.tokens)))
        unmoved = [each for each in old if each.tokens not in self._fresh_assertions]
        tabulated = bool(new) and any(after.tokens.count(loop) > before.tokens.count(loop) for loop in _LOOPS)
        if tabulated and new_tokens - old_tokens:
            return None, []
        if len(new) < len(old) and (len(old) <= len(new) + _merged(old, new) or _folded(changed, new, old)):
            return None, []
        if len(new) < len(old) and (lost := self._lost(changed, after) or (unmoved if only_cut else [])):
            return "lost an assertion", lost

        def gain(quality: str) -> int:
            return sum(getattr(each, quality) for each in new) - sum(getattr(each, quality) for each in old)

        values_lost = any(map(is_literal, self._missing(changed, set(after.tokens))))
        if gain("is_exact") < 0 < gain("is_loose") or (values_lost and min(gain("is_exact"), gain("is_whole")) < 0):
            return "has a loosened assertion", changed
        if len(new) != len(old):
            return None, []
        edited = [(now, was) for now, was in zip(new, old, strict=True) if was.tokens not in new_tokens]
        if any(now.asks_less_of_an_error(was) for now, was in edited):
            return "has a loosened assertion", changed
        if any(now.tolerance > was.tolerance for now, was in edited):
            return "has a wider tolerance", changed
        if gain("is_conditional") > 0 and (not changed or gain("is_optional") > 0):
            return "has an assertion made conditional", []
        return None, []

    def is_missed(self, row: tuple[str, ...], new: Unit) -> bool:
        """Whether no other test took over the values of a row that this one lost, though their subject remains."""
        words = set(filter(is_word, row))
        heirs = (unit for unit in self.fresh if unit is not new)
        return not self._names_the_vanished(row) and not any(words <= self._news_in(unit) for unit in heirs)

    def _news_in(self, unit: Unit) -> set[str]:
        old = self._former.get(unit)
        return set(Counter(unit.tokens) - Counter(old.tokens if old else ()))

    @cached_property
    def _former(self) -> dict[Unit | None, Unit]:
        return {self.inventory.kept(old): old for old in self._touched}

    def _lost(self, assertions: Iterable[Assertion], after: TestContents | None) -> list[Assertion]:
        kept = set(after.tokens if after else ())
        return [each for each in assertions if self._missing([each], kept)]

    def _missing(self, assertions: Iterable[Assertion], kept: set[str]) -> set[str]:
        """Their names and values that are neither among the `kept` tokens of their test nor in any new one."""
        words = {word for each in assertions if each.tokens not in self._fresh_assertions for word in each.words}
        return words - self._gained - kept

    @cached_property
    def _fresh_assertions(self) -> set[tuple[str, ...]]:
        return {each.tokens for unit in self.fresh for each in self.reading(unit).effective}

    @cached_property
    def _gained(self) -> set[str]:
        """Words of the new tests, and of edited ones that grew."""
        before = {self.inventory.kept(old): len(self.reading(old).tokens) for old in self._touched if old.is_test}
        grown = (unit for unit in self.fresh if len(self.reading(unit).tokens) > before.get(unit, 0))
        return {token for unit in grown for token in self.reading(unit).tokens}

    def _names_the_vanished(self, tokens: Iterable[str]) -> bool:
        return not vanished(self._change).isdisjoint(token.lstrip('"') for token in tokens)


def _same(old: Unit, new: Unit | None) -> bool:
    if not new or (old.file.surroundings, old.file.has_only) != (new.file.surroundings, new.file.has_only):
        return False
    groups = [group.header for group in old.groups] == [group.header for group in new.groups]
    return (
        groups
        and old.file.is_discovered == new.file.is_discovered
        and (old.text == new.text or old.tokens == new.tokens)
    )


def _hands_over(before: TestContents, after: TestContents) -> bool:
    """Whether all that it checked now goes to a function that demur does not know as an assertion."""
    checkers = after.calls - before.calls
    words = {word for each in before.effective for word in each.words if is_literal(word)}
    return not after.assertions and any(re.search(_CHECKS, name) for name in checkers) and words <= set(after.tokens)


def _merged(old: list[Assertion], new: list[Assertion]) -> int:
    """How many checks of an error can have moved into the assertion that expects it."""
    before, after = ([each.error_details for each in side if each.error_details is not None] for side in (old, new))
    return sum(after) - sum(before) if before else 0


def _folded(changed: list[Assertion], new: list[Assertion], old: list[Assertion]) -> bool:
    """Whether one new assertion, such as a snapshot, spells out every value of those that went."""
    values = [{word.lstrip('"') for word in each.words if is_literal(word)} - {"0", "1"} for each in changed]
    known = {each.tokens for each in old}
    texts = [" ".join(each.tokens) for each in new if each.is_exact and each.tokens not in known]

    def is_in(text: str, word: str) -> bool:
        return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text))

    shared = set.intersection(*(each.words for each in changed)) if changed else set()
    return any(
        all(is_in(text, value) for each in values for value in each)
        and sum(any(is_in(text, word.lstrip('"')) for word in each.words - shared) for each in changed) > 1
        for text in texts
    )
