"""The compared programs, and which of them to vary: those that come nearest to the edit and do something rare there."""

from __future__ import annotations

import math
import random
from collections import Counter
from collections.abc import Set
from typing import NamedTuple

from .observe import refusal
from .project import LINES, WATCHED
from .target import Aim
from .tracing import Probes
from .worker import Ran

_ANYWHERE = (0, 0)
_AT_THE_EDIT = 0.7  # the share of the choices


class _Entry(NamedTuple):
    near: Set[object]
    """What it did at the edit."""
    far: Set[object]
    price: float
    """It grows with the program's length and its work."""


class _Group:
    """The programs that ran one line. It keeps each that did something new, or did it at a much lower price."""

    def __init__(self) -> None:
        self.size = 0
        self.entries: dict[str, _Entry] = {}
        self.counts: Counter[object] = Counter()
        self._lowest: dict[object, float] = {}

    def add(self, program: str, entry: _Entry) -> None:
        known, self.size = len(self.counts), self.size + 1
        self.counts.update(entry.near)
        self.counts.update(entry.far)
        cheaper = [each for each in entry.near if entry.price < self._lowest.get(each, math.inf) / 2]
        self._lowest.update(dict.fromkeys(cheaper, entry.price))
        if cheaper or len(self.counts) > known:
            self.entries[program] = entry

    def promise(self, program: str) -> float:
        *parts, price = self.entries[program]
        near, far = (min(map(self.counts.__getitem__, part), default=self.size) for part in parts)
        return math.sqrt((5 / near + 1 / far) / price)


class Pool:
    def __init__(self, aims: list[Aim]) -> None:
        self.costs: dict[str, int] = {}
        """Of every compared program, in lines."""
        self.texts: dict[str, tuple[str, ...]] = {}
        """The strings that each brought to the edit."""
        self._aims, self._random = aims, random.Random(0)
        self._groups = {_ANYWHERE: _Group()}
        self._lines: set[tuple[int, int]] = set()
        self._chosen: Counter[str] = Counter()

    @property
    def ran(self) -> list[int]:
        """The job's statements that the programs ran."""
        return sorted({WATCHED[not side, line] for side, line in self._lines if (not side, line) in WATCHED})

    @property
    def has_reached_the_edit(self) -> bool:
        return not self._aims or any((aim.side, next(iter(aim.way))) in self._lines for aim in self._aims)

    def probes(self, side: int) -> Probes:
        """Each edited line, and the last two on the way to it that have run."""
        found = {}
        for aim in (each for each in self._aims if each.side == side):
            lines = [next(iter(aim.way)), *[line for line in aim.way if (side, line) in self._lines][:2]]
            found.update({line: aim.way[line] for line in lines})
        return found

    def add(self, program: str, old: Ran, new: Ran) -> bool:
        """Whether it came as near to a part of the edit as any has."""
        lines = {(side, each % LINES) for side, ran in enumerate((old, new)) for each in ran.branches}
        self._lines |= lines
        self.costs[program], self.texts[program] = old.lines, tuple(dict.fromkeys(old.texts + new.texts))
        near = {(side, *each) for side, ran in enumerate((old, new)) for each in ran.states}
        last = old.results[-1]
        outcome = last.kind, bool(refusal(last)), bool(last.value)
        far = {*old.branches, *(-each for each in new.branches), *old.called, outcome}
        entry = _Entry(near, far, (old.lines + 1000) * (len(program) + 30))
        nearest = lines.intersection(self._nearest())
        for place in (_ANYWHERE, *nearest):
            self._groups.setdefault(place, _Group()).add(program, entry)
        return bool(nearest) or not self._aims

    def _nearest(self) -> list[tuple[int, int]]:
        """For each edited statement its own line, or else the last on the way to it that has run."""
        ways = (((aim.side, line) for line in aim.way if (aim.side, line) in self._lines) for aim in self._aims)
        return list(dict.fromkeys(filter(None, (next(way, None) for way in ways))))

    def choose(self, count: int) -> list[str]:
        """A short and cheap program is likelier, and one that has been chosen less often."""
        groups = [self._groups[each] for each in self._nearest() if each in self._groups]
        groups = self._random.choices(groups, [each.size**-0.5 for each in groups], k=2) if groups else []
        shares = [_AT_THE_EDIT / 2] * len(groups)
        weights: Counter[str] = Counter()
        for group, share in zip([*groups, self._groups[_ANYWHERE]], [*shares, 1 - _AT_THE_EDIT]):
            own = {each: group.promise(each) / math.sqrt(self._chosen[each] + 5) for each in group.entries}
            total = sum(own.values())
            weights.update({each: share * weight / total for each, weight in own.items()})
        chosen = self._random.choices(list(weights), list(weights.values()), k=count)
        self._chosen.update(chosen)
        return chosen
