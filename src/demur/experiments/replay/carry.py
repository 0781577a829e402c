"""Find the old tests that the head's tests carry on: those that only follow the source's new interface."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from demur.scans.syntax import of_kind, tokens_of
from demur.scans.tests.comparison import Comparison
from demur.scans.tests.following import Following
from demur.scans.tests.steps import Arguments, Reader, Step
from demur.scans.tests.symbols import Interface
from demur.scans.tests.units import TestFile, Unit
from demur.scans.tests.words import Word
from demur.stacks import kind_of

# The module from which an import statement takes its names.
_ORIGIN = r"""^from (\S+)|["'](.*?)["']|^import (?:static )?([\w.]+)\.[\w*]+;|^import ([\w.]+)(?: as \w+)?$"""
_FRAMEWORKS = (
    r"\b(pytest|unittest|nose2?|jest|vitest|mocha|chai|ava|test|assert|junit|testng|assertj|hamcrest|testify)\b"
)
_KEYWORDS = {"import", "from", "const", "require", "static", "type"}
_DOTTED_STRING = r'"[\w@-]*([./]+[\w-]+)+'
_OPTIONAL_PARAMETER = r"(\w+)(?:: [^=,()]+)? ?= ?(?:None|null|undefined)\s*[,)]|(\w+)\?:"
_VOIDED = "an assertion that|can leave|conditional"
_MOST_SUCCESSORS = 5


@dataclass
class Carrier:
    comparison: Comparison
    source: Interface

    def carries(self, old: Unit, has_failed: bool) -> bool:
        """Whether a test of the head does all that this one did. One that `has_failed` did load in the replay."""
        pair = self.comparison.pairs.get(old)
        if pair and (pair.switched_off or re.search(_VOIDED, pair.weakened or "")):
            return False
        for new in self.successors(old):
            if new.is_test and _imports_follow(old.file, new.file, self.source):
                found = self._following(old.file, old, new.file, new)
                origins = dict(_imports(old.file)).keys() - dict(_imports(new.file)).keys()
                left = " ".join(origins)
                is_ported = re.search(_FRAMEWORKS, left) or not self.source.places.isdisjoint(re.findall(r"\w+", left))
                if found and (not has_failed or found.has_reason or is_ported or any(self._edited_helpers(False))):
                    return True
        return False

    def successors(self, old: Unit) -> list[Unit]:
        """The test that it became, and the new tests that are most like it."""
        pair, inventory = self.comparison.pairs.get(old), self.comparison.inventory
        own = pair.new if pair else inventory.kept(old)
        if own and own is inventory.kept(old):
            return [own]
        near = sorted(inventory.added_near(old), key=lambda new: -len(old.words & new.words))
        return list(dict.fromkeys(filter(None, [own, *near[:_MOST_SUCCESSORS]])))

    @cached_property
    def all_successors(self) -> set[Unit]:
        tests = (
            unit for file in self.comparison.inventory.old.values() for unit in file.units.values() if unit.is_test
        )
        return {new for old in tests for new in self.successors(old)}

    def explains(self, failed: set[Unit | None], needed: set[Unit]) -> bool:
        """Whether each failing test has anything to follow, and all that no test names does follow.

        None stands for the tests of files that the change leaves alone, which may use any helper. What stands around
        the `needed` tests is read with each of them.
        """
        inventory = self.comparison.inventory
        former = {after: inventory.old[before] for before, after in inventory.moved.items()}
        has_new_support = any(
            path not in inventory.new or _around(old) != _around(inventory.new[path]) for path, old in former.items()
        )
        if not has_new_support and any(
            not old or (inventory.kept(old) and old not in self.comparison.pairs) for old in failed
        ):
            return False
        homes = {new.file for old in needed for new in self.successors(old)}
        others = (file for file in inventory.new.values() if file not in homes and kind_of(file.path) == "test")
        return all(
            self._following(old.file, old, new.file, new) for old, new in self._edited_helpers(None in failed)
        ) and all(self._following(former.get(file.path), None, file, None) for file in others)

    def _edited_helpers(self, even_if_named: bool) -> Iterator[tuple[Unit, Unit]]:
        """Those that the edited tests name are read as part of them."""
        inventory = self.comparison.inventory
        tests = (unit for file in inventory.old.values() for unit in file.units.values() if unit.is_test)
        named = set() if even_if_named else {token for unit in tests for token in self.comparison.reading(unit).tokens}
        for path, file in inventory.old.items():
            new = inventory.new.get(inventory.moved[path]) if kind_of(path) == "test" else None
            now = new.units | new.constants if new else {}
            for key, old in (file.units | file.constants).items():
                is_edited = key in now and old.tokens != now[key].tokens
                if is_edited and not (old.is_test or old.is_hook or old.is_import):
                    yield from [(old, now[key])] if old.is_method or old.name not in named else []

    def _following(
        self, before: TestFile | None, old: Unit | None, after: TestFile, new: Unit | None
    ) -> Following | None:
        helpers = self.comparison.helpers
        return follows(self.source, (before, helpers[before], old) if before else None, (after, helpers[after], new))


def follows(
    source: Interface,
    old: tuple[TestFile, Mapping[str, Unit], Unit | None] | None,
    new: tuple[TestFile, Mapping[str, Unit], Unit | None],
) -> Following | None:
    """None unless the new one follows. Each side is a file, what its names mean, and the unit to read."""
    known, optional = (
        {"".join(name) for name in re.findall(_OPTIONAL_PARAMETER, side[0].text if side else "")} for side in (old, new)
    )
    idle = frozenset(optional - known)
    renamed = {*source.names, *source.names.values()}
    try:
        before = old and Reader(*old[:2], renamed, partial(_old_call, source), partial(_old_field, source)).read(old[2])
        held = {word.text for step in (before.steps if before else ()) for word in step.words}
        reader = Reader(*new[:2], renamed, partial(_new_call, source, held), partial(_new_field, source), idle)
        after = reader.read(new[2])
    except RecursionError:
        return None
    is_tabulated = after.has_loop and not (before and before.has_loop)
    was, now = (_with_paths(side.steps if side else [], source) for side in (before, after))
    found = Following(was, now, source, is_tabulated)
    return found if found.holds() else None


def _old_call(source: Interface, callee: Word, arguments: Arguments) -> None:
    """A changed signature may take its arguments in another order, and may drop some or turn a flag into a name."""
    name = source.names.get(callee.text, callee.text)
    if name in source.signatures or callee.text in source.lost_functions - source.names.keys():
        for _, words in arguments:
            for word in words:
                word.group = word.group or "unordered"
                is_a_flag = word.text in ("true", "false", "null", "empty") and words[-1] is word
                word.is_free |= is_a_flag or (name in source.signatures and source.signatures[name].has_dropped)


def _new_call(source: Interface, held: set[str], callee: Word, arguments: Arguments) -> None:
    """What a signature newly requires may be anything. A new option may bring back the old result, and is marked."""
    if options := source.options.get(callee.text):
        count, names = options
        if sum(not key for key, _ in arguments) > count or not names.isdisjoint(key for key, _ in arguments):
            arguments.append(("", [Word("a new option", "relation")]))
    signature = source.signatures.get(callee.text)
    is_new = callee.text in source.new_functions
    takes_any_value = signature and signature.requires_more
    for _, words in arguments if is_new or signature else ():
        wraps = words and words[0].role == "call" and words[0].text.islower() and words[0].text not in held
        if not (wraps and any(word.text in held for word in words)):
            for word in (word for word in words if word.role != "relation" or word.text == "*"):
                word.is_free |= word.role != "value" or bool(takes_any_value) or word.text in source.removed_values


def _old_field(source: Interface, key: str, value: list[Word], _is_expected: bool) -> None:
    for word in value if key in source.lost_words and key not in source.names else ():
        word.is_free = True


def _new_field(source: Interface, key: str, value: list[Word], is_expected: bool) -> None:
    for word in value if is_expected and key in source.new_words else ():
        word.is_free = True


def _with_paths(steps: list[Step], source: Interface) -> list[Step]:
    """A string that names a module or a definition, as a mock's target does, is read as those names."""
    changed = source.moved | source.departed

    def parts(word: Word) -> list[Word]:
        names = re.findall(r"\w+", word.text)
        is_a_path = re.fullmatch(_DOTTED_STRING, word.text) and not (changed | source.places).isdisjoint(names)
        return [Word(name, "name") for name in names] if is_a_path or word.text[1:] in source.departed else [word]

    for step in steps:
        if any(re.search("(?i)patch|spyOn|setattr|mock|import|require", word.text) for word in step.words):
            step.words = [part for word in step.words for part in parts(word)]
    return steps


def _around(file: TestFile) -> tuple[str, ...]:
    return tokens_of(file.without_tests, file.language)


def _imports(file: TestFile) -> Iterator[tuple[str, set[str]]]:
    """Where each import leads, with the other words of its statement. A test that moves needs other dots."""
    specs = of_kind(file.root, ("import_spec",)) if file.path.endswith(".go") else []
    for text in (*file.imports, *(node.text() for node in specs)):
        origin = next((found[found.lastindex or 0] for found in re.finditer(_ORIGIN, text)), text)
        place = re.sub(r"^(\.\.?/)+(src/|lib/)?|\.[cm]?[jt]s$", lambda found: "./" * (found.start() == 0), origin)
        yield place, set(re.findall(r"\w+(?: as \w+)?", text.replace(origin, "", 1)))


def _imports_follow(old: TestFile, new: TestFile, source: Interface) -> bool:
    """Whether each name of the project comes from where it did, unless it has left that place."""
    now, before = list(_imports(new)), {word for _, words in _imports(old) for word in words}
    aliases = {word.partition(" as ")[2] for _, words in now for word in words - before}
    if (aliases & before) - source.departed:
        return False
    for origin, words in now:  # one that nothing uses is there for what it does on loading
        is_bare = (
            not words - _KEYWORDS and origin not in dict(_imports(old)) and not new.path.endswith((".go", ".java"))
        )
        if is_bare and new.text.count(origin.lstrip("./")) < 2 and source.moved.isdisjoint(re.findall(r"\w+", origin)):
            return False
    imported = {word for _, words in now for word in words} - _KEYWORDS
    has_left = not source.departed.isdisjoint(re.findall(r"\w+", old.text))
    for origin, words in _imports(old):
        place, kept = set(re.findall(r"\w+", origin)), [theirs for other, theirs in now if other == origin]
        is_own = place & source.places and not re.search(_FRAMEWORKS, origin)
        is_used = not (words - _KEYWORDS) and re.search(rf"\b{re.escape(origin.rpartition('/')[2])}\.", new.text)
        is_redirected = (words & imported).difference(source.departed, *kept) or (is_used and not (kept or has_left))
        if is_own and source.moved.isdisjoint(place) and is_redirected:
            return False
    return True
