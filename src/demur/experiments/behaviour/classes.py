"""Which classes can share an object, by what they inherit."""

import re
from collections import defaultdict
from collections.abc import Iterable

_CLASS = r"\bclass ([\w$]+)(?:[<\[][^\n]{0,200}?[>\]])?(\([^:]{0,500}| extends [^{]{0,500})?"


def kin_of(sources: Iterable[str]) -> dict[str, frozenset[str]]:
    """For each class: itself, its heirs, and whatever any of those inherits from."""
    bases: dict[str, set[str]] = defaultdict(set)
    for name, inherited in (found for text in sources for found in re.findall(_CLASS, text)):
        bases[name].update(re.findall(r"[\w$]+", inherited))
    kin: dict[str, set[str]] = defaultdict(set)
    for name in bases:
        line = [name]
        for each in line:
            line += sorted(bases.get(each, set()).difference(line))
        for each in line:
            kin[each].update(line)
    return {name: frozenset(kin[name]) for name in bases}
