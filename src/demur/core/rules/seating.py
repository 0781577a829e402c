"""Which reviewers are independent of the author, and which of them takes each seat of the panel."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from demur.core.policy import Reviewer, SeatPlan

Roster = Mapping[str, Reviewer]


def eligible(roster: Roster, authors: Collection[str], same_family: bool) -> list[str]:
    """Names in the order listed. The author's family sits only by choice, and only when nobody else can."""
    independent = [name for name, reviewer in roster.items() if reviewer.family not in authors]
    return independent or (list(roster) if same_family else [])


def seat(plans: Sequence[SeatPlan], roster: Roster, names: Sequence[str]) -> list[str]:
    """A reviewer for each seat: of its own size if there is one, then from the family least used so far."""
    seated: list[str] = []
    for plan in plans:
        families = Counter(roster[name].family for name in seated)
        rank = {
            name: ((roster[name].size or "strong") != plan.size, families[roster[name].family], seated.count(name))
            for name in names
        }
        seated.append(min(names, key=rank.__getitem__))
    return seated


def verifiers(
    roster: Roster, finders: Sequence[str], used: Collection[str], authors: Collection[str], same_family: bool
) -> list[str]:
    """Who may verify a finding, best first. `finders` are the families that claimed it, its own first."""

    def distance(name: str) -> tuple[bool, ...]:
        family = roster[name].family
        weak = (roster[name].size or "strong") != "strong"
        return family == finders[0], family in authors, family in finders, family in used, weak

    return sorted((name for name in roster if same_family or roster[name].family != finders[0]), key=distance)
