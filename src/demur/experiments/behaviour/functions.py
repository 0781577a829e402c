"""Find the functions that a change edits, and those that call them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ast_grep_py import SgNode

from demur.core.pin import ChangedFile
from demur.core.record import Record
from demur.experiments.behaviour.classes import changed_inheritance, kin_of
from demur.experiments.behaviour.definitions import Definition, definitions_in, structure_of, with_moves
from demur.experiments.behaviour.dictionary import Dictionary, dictionary_of
from demur.experiments.behaviour.watched import Watched, watched_in
from demur.repo.pin import Change
from demur.scans.syntax import lines_of


class Function(Record, frozen=True):
    """A function of the base, as a driver is told of it."""

    path: str
    old_path: str
    name: str
    """Dotted by its class or object."""
    lines: tuple[int, int] | None
    """None if the head's file no longer defines it."""
    old_lines: tuple[int, int]
    changed: bool
    """Its code differs, or a constant or an import that it names. If not, it is only a caller."""
    reaches: tuple[str, ...]
    """The changed, new or removed functions that it calls, directly or not."""
    dictionary: Dictionary
    """From both versions of it, of what it reaches, and of the constants that they use."""
    classes: tuple[str, ...]
    """Those that own the changed constants which it uses."""


class Edited(NamedTuple):
    functions: list[Function]
    """The changed ones, and then their callers, nearest first."""
    values: list[tuple[str, str]]
    """The path and name of each changed constant that no function in the changed files uses."""
    statements: list[Watched]
    inheritance: list[tuple[str, str, str]]
    """The path and name of each class or method that changes objects in a way that is not compared, and how."""


def edited_in(change: Change, files: Sequence[ChangedFile]) -> Edited:
    everything = with_moves([each for file in files for each in definitions_in(change, file)])
    kin = kin_of(change.text(blob) for file in files for blob in (file.old_blob, file.blob))
    for each in everything:
        each.kin = kin.get(each.owner, frozenset())
    functions = [each for each in everything if each.is_function]
    constants = [each for each in everything if not each.is_function]
    edited_values = [each for each in constants if each.old and each.new and each.differs] + _side_effects(constants)

    def uses_value(user: Definition, value: Definition) -> bool:
        return (user.path == value.path or not value.is_import) and user.uses(value)

    def made_from(value: Definition) -> list[Definition]:
        found = [value]
        for part in found:
            others = (each for each in constants if not (each.is_import or each.overrides(part) or each in found))
            found += [each for each in others if uses_value(each, part)]
        return found

    derived = {value: made_from(value) for value in edited_values}
    values = [each for found in derived.values() for each in found]
    changed = [each for each in functions if each.differs or any(uses_value(each, value) for value in values)]
    changed.sort(key=lambda each: not each.differs)  # there may be time for only some
    reaches: dict[Definition, dict[Definition, None]] = {each: {} for each in changed}
    queue = [(each, each) for each in changed]
    for callee, origin in queue:
        for caller in functions:
            if caller is not origin and origin not in reaches.get(caller, ()) and caller.uses(callee):
                reaches.setdefault(caller, {})[origin] = None
                queue.append((caller, origin))

    def described(each: Definition) -> Function:
        code = [each, *reaches[each]]
        code += [value for value in constants if not value.is_import and any(user.uses(value) for user in code)]
        code += [value for value, found in derived.items() if value not in code and not set(found).isdisjoint(code)]
        old, new = ([text for part in code for text in part.literals[side]] for side in (0, 1))
        words = dictionary_of(old, new, "\n".join(part.near_the_edit for part in code))
        lines, reached = _span(each.new) if each.new else None, tuple(other.name for other in reaches[each])
        classes = tuple(dict.fromkeys(value.owner for value in values if value.kin and value in code))
        return Function(
            each.path, each.old_path, each.name, lines, _span(each.old), each in changed, reached, words, classes
        )

    in_use = {callee for caller, callees in reaches.items() if caller.old for callee in (caller, *callees)}
    edited = [each for each in changed if each.differs and each in in_use]
    used = {value for value, found in derived.items() if any(each.uses(it) for each in changed for it in found)}
    unused = (value for value in edited_values if not value.is_import and value not in used)
    added = [each for each in functions if not each.old and (each not in in_use or each.name.endswith("__"))]
    old, new = ([change.text(getattr(file, side)) for file in files] for side in ("old_blob", "blob"))
    homes = {name: file.path for file, text in zip(files, new, strict=True) for name in kin_of([text])}
    homes |= {each.name: each.path for each in added}
    return Edited(
        [described(each) for each in reaches if each.old],
        [(value.path, value.name) for value in unused if not value.name.endswith("__")],
        [
            statement
            for file in files
            for is_old in (False, True)
            for statement in watched_in(change, file, edited, is_old)
        ],
        [(homes[name], name, how) for name, how in changed_inheritance(old, new, added)],
    )


def _side_effects(constants: list[Definition]) -> list[Definition]:
    """The statements that act on something else as their file loads, and that the change adds or removes."""
    imported = {(each.path, each.name) for each in constants if each.is_import}

    def acts(each: Definition) -> bool:
        owner, dot, _ = each.name.partition(".")
        return bool(re.search(r"[(\[]", each.name) or (dot and (each.path, owner) in imported))

    found = {each: tuple(structure_of(each.old or each.new)) for each in constants if acts(each)}
    removed, added = ({code for each, code in found.items() if not getattr(each, side)} for side in ("new", "old"))
    return [each for each, code in found.items() if code in removed ^ added and not (each.old and each.new)]


def _span(nodes: list[SgNode]) -> tuple[int, int]:
    return min(lines_of(node)[0] for node in nodes), max(lines_of(node)[-1] for node in nodes)
