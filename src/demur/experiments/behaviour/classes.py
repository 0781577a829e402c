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
    """The names of classes with other bases, and of `added` methods that may replace a base's, each with the reason."""
    before, after = _ancestors(old), _ancestors(new)
    # The members of a class that only one version has are compared, or are among `added`.
    one_sided = before.keys() ^ after.keys()

    def lasting(names: list[str]) -> list[str]:
        return [name for name in names if name not in one_sided]

    kept = [name for name in before if name in after]
    changed = dict.fromkeys(name for name in kept if lasting(before[name]) != lasting(after[name]))
    yield from (
        (name, "what it inherits from has changed") for name in changed if changed.keys().isdisjoint(after[name])
    )
    inherited_by_kept = {base for name in kept for base in after[name]}
    for each in added:
        owner = each.owner.rpartition(".")[2]
        is_in_use = owner in after and (owner in before or owner in inherited_by_kept)
        if is_in_use and (each.name.endswith("__") or after[owner] or owner not in before):
            yield each.name, "it is new, and may replace what its class inherits"


def _ancestors(sources: Iterable[str]) -> dict[str, list[str]]:
    """For each class, the words of its bases in their order, each followed by those of its own."""
    bases: dict[str, list[str]] = defaultdict(list)
    for name, inherited in (found for text in sources for found in re.findall(_CLASS, text)):
        bases[name] += (
            word for word in re.findall(r"[\w$]+(?![\w$.])", inherited) if word not in ("object", "extends")
        )
    ancestors = {}
    for name in bases:
        seen, waiting = dict[str, None](), [name]
        while waiting:
            if (each := waiting.pop()) not in seen:
                seen[each] = None
                waiting += reversed(bases.get(each, []))
        ancestors[name] = list(seen)[1:]
    return ancestors
