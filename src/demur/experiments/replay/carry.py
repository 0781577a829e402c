"""Carry an old test file over in the form of its successor, in which only what follows the source is kept."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from demur.core.runs import SuiteRun
from demur.scans.syntax import of_kind
from demur.scans.tests.comparison import Comparison
from demur.scans.tests.following import Following
from demur.scans.tests.inventory import TestFile, Unit
from demur.scans.tests.symbols import Interface

_ORIGIN = r"""^from (\S+)|["'](.*?)["']|^import (?:static )?([\w.]+)\.[\w*]+;|^import ([\w.]+)(?: as \w+)?$"""
_FRAMEWORKS = r"\b(pytest|unittest|nose2?|jest|vitest|mocha|chai|ava|test|assert|junit|testng|assertj|hamcrest)\b"
_HOOKS = r"(?i)set_?up|tear_?down|^(init|TestMain)$|^pytest|^__|\W"  # they act without being named
_KEYWORDS = {"import", "from", "const", "require", "static", "type"}


class Carried(NamedTuple):
    path: str
    text: str
    following: set[Unit]
    """The old units that it holds in their new form."""


def carried_over(
    old: TestFile, comparison: Comparison, source: Interface, head: SuiteRun, renamed: Callable[[str], str]
) -> list[Carried]:
    """Each file that its tests are in now, less new tests, and with the old text of each part that does not follow.

    Empty if the files differ outside their tests and helpers, or if one of these has no place.
    """
    tests = {unit: _successor(unit, comparison) for unit in old.units.values() if unit.is_test}
    own = comparison.inventory.new.get(comparison.inventory.moved[old.path])
    homes = dict.fromkeys([unit.file if unit else None for unit in tests.values()] or [own])
    carried, placed = list[Carried](), set[Unit]()
    for new in homes:
        if not new or not _imports_follow(old, new, source):
            return []
        if tests and new.path != old.path and not any(test.path in (new.path, None) for test in head.tests or ()):
            return []  # it moved out of the runner's reach
        pairs = {after: before for before, after in tests.items() if after and after.file is new}
        others = {unit.name: unit for unit in _parts(new) if not unit.is_test} | new.units
        for unit in (unit for unit in _parts(old) if not unit.is_test):
            if after := others.get(unit.title) or others.get(source.names.get(unit.name, unit.name)):
                pairs[after] = unit
            elif unit.marks or re.search(_HOOKS, unit.name) or re.search(rf"\b{re.escape(unit.name)}\b", new.text):
                return []
        if not (file := _carried(old, new, pairs, source, renamed)):
            return []
        carried.append(file)
        placed.update(pairs.values())
    return carried if placed.issuperset(_parts(old)) else []


def _carried(
    old: TestFile, new: TestFile, pairs: dict[Unit, Unit], source: Interface, renamed: Callable[[str], str]
) -> Carried | None:
    """`pairs` has the old unit for each new one."""
    is_ported = any(re.search(_FRAMEWORKS, origin) for origin in _origins(old) ^ _origins(new))
    reader, used = Following(old, new, source, is_ported), {group for unit in pairs for group in unit.groups}
    added = (unit for unit in _parts(new) if unit not in pairs and (unit.is_test or not reader.is_harmless(unit)))
    surplus = {next((group for group in unit.groups if group not in used), unit) for unit in added}
    if not surplus.isdisjoint(new.constants.values()):  # unlike a function, it cannot be cut out
        return None
    with suppress(RecursionError):
        if reader.has_same_setting(surplus):
            following = {before for after, before in pairs.items() if reader.follows(before, after)}
            texts = {after: renamed(_text(before)) for after, before in pairs.items() if before not in following}
            return Carried(new.path, _spliced(new, texts | {unit: _disabled(unit) for unit in surplus}), following)
    return None


def _successor(old: Unit, comparison: Comparison) -> Unit | None:
    pair = comparison.pairs.get(old)
    return pair.new if pair else comparison.inventory.kept(old)


def _parts(file: TestFile) -> list[Unit]:
    constants = (unit for unit in file.constants.values() if not any(unit.text in line for line in file.imports))
    return [*file.units.values(), *constants]


def _imports(file: TestFile) -> Iterator[tuple[str, set[str]]]:
    """Where each import leads, with the other words of its statement."""
    specs = of_kind(file.root, ("import_spec",)) if file.path.endswith(".go") else []
    for text in (*file.imports, *(node.text() for node in specs)):
        origin = next((found[found.lastindex or 0] for found in re.finditer(_ORIGIN, text)), text)
        yield origin, set(re.findall(r"\w+(?: as \w+)?", text.replace(origin, "", 1)))


def _origins(file: TestFile) -> set[str]:
    return {origin for origin, _ in _imports(file)}


def _imports_follow(old: TestFile, new: TestFile, source: Interface) -> bool:
    """Whether each name of the project comes from where it did, unless it has left that place."""
    now, before = list(_imports(new)), {word for _, words in _imports(old) for word in words}
    aliases = {word.partition(" as ")[2] for _, words in now for word in words - before}
    if (aliases & before) - source.departed:
        return False
    imported = {word for _, words in now for word in words} - _KEYWORDS
    has_left = not source.departed.isdisjoint(re.findall(r"\w+", old.text))
    for origin, words in _imports(old):
        place, kept = set(re.findall(r"\w+", origin)), [theirs for other, theirs in now if other == origin]
        is_own = origin.startswith(".") or (place & source.places and not re.search(_FRAMEWORKS, origin))
        is_redirected = (words & imported).difference(source.departed, *kept) or not (kept or has_left)
        if is_own and source.moved.isdisjoint(place) and is_redirected:
            return False
    return True


def _span(unit: Unit) -> tuple[int, int]:
    return unit.nodes[0].range().start.index, unit.node.range().end.index


def _text(unit: Unit) -> str:
    return unit.file.text[slice(*_span(unit))]


def _disabled(unit: Unit) -> str:
    """Go refuses an unused import, so its functions stay, under a name that nothing calls."""
    return re.sub(r"^func (\(.*?\) )?", r"\g<0>_", unit.text) if unit.text.startswith("func ") else ""


def _spliced(file: TestFile, texts: dict[Unit, str]) -> str:
    pieces, at = [], 0
    for (start, end), text in sorted((_span(unit), text) for unit, text in texts.items()):
        pieces += [file.text[at:start], text]
        at = end
    return "".join([*pieces, file.text[at:]])
