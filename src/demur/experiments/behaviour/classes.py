"""Which classes can share an object, by what they inherit, and which have changed in a way that no function shows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from demur.experiments.behaviour.definitions import Definition

_CLASS = r"\bclass ([\w$]+)(?:[<\[][^\n]{0,200}?[>\]])?(\([^:]{0,500}| extends [^{]{0,500})?"


def kin_of(sources: Iterable[str]) -> dict[str, frozenset[str]]:
    """For each class: itself, its heirs, and whatever any of those inherits from."""
    ancestors, kin = _ancestors(sources), defaultdict[str, set[str]](set)
    for name, inherited in ancestors.items():
        for each in (name, *inherited):
            kin[each].update((name, *inherited))
    return {name: frozenset(kin[name]) for name in ancestors}


def changed_inheritance(
    old: Sequence[str], new: Sequence[str], added: Iterable[Definition]
) -> Iterator[tuple[str, str]]:
    """The names of classes that lost a base, and of `added` methods that may replace one's, each with the reason."""
    before, after = _ancestors(old), _ancestors(new)
    renamed = before.keys() - after.keys()
    lost = {name: before[name] - after[name] - renamed for name in before if name in after}
    for name, bases in lost.items():
        if own := bases.difference(*(lost.get(each, ()) for each in after[name])):
            yield name, f"it no longer inherits from {min(own)}"
    for each in added:
        if each.owner in lost and (each.name.endswith("__") or after[each.owner]):
            yield each.name, "it is new, and may replace what its class inherits"


def _ancestors(sources: Iterable[str]) -> dict[str, set[str]]:
    bases: dict[str, set[str]] = defaultdict(set)
    for name, inherited in (found for text in sources for found in re.findall(_CLASS, text)):
        bases[name].update(set(re.findall(r"[\w$]+(?![\w$.])", inherited)) - {"object", "extends"})
    ancestors = {}
    for name in bases:
        line = [name]
        for each in line:
            line += bases.get(each, set()).difference(line)
        ancestors[name] = set(line[1:])
    return ancestors
