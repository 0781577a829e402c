"""Choose the panel for a change: how many seats, which lenses each looks through, and who may take them."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from demur.contracts.evidence.requirements import screens
from demur.core.errors import UsageError
from demur.core.outcome import Facts
from demur.core.pin import PAPERWORK, ChangedFile, Edit, Kind
from demur.core.policy import Policy, ReviewPolicy, SeatPlan
from demur.core.record import Record, Tier
from demur.core.report import Discovery
from demur.core.rules.paths import is_picture
from demur.core.rules.seating import Roster, eligible
from demur.panel.authors import ask_for_author, author_families
from demur.panel.guidance import Guide, guides_for
from demur.panel.roster import roster_of
from demur.repo.diff import BINARY
from demur.repo.files import read_file
from demur.repo.pin import Change
from demur.sandbox.progress import Progress

_DOMAIN_LENSES = {"dev": (), "design": ("ui-critique", "accessibility"), "marketing": ("sceptic", "data-claims")}
_MOST_PICTURES = 8  # of those that only come along with a change


class Lens(Record, frozen=True):
    """Something that a reviewer is told to look for. lenses.toml explains the fields."""

    asks: str
    kinds: tuple[Kind, ...] = ()
    paths: str | None = None
    beside: str | None = None
    sees: bool = False

    def concerns(self, file: ChangedFile) -> bool:
        return file.kind in self.kinds or bool(self.paths and re.search(self.paths, file.path, re.IGNORECASE))


@cache
def lenses() -> dict[str, Lens]:
    return msgspec.toml.decode(Path(__file__).with_name("lenses.toml").read_bytes(), type=dict[str, Lens])


@dataclass(frozen=True)
class Focus:
    """A further question for the reviewer, which a phase of a build asks."""

    phase: str
    asks: str
    expects: type[Discovery]


@dataclass(frozen=True)
class Panel:
    policy: ReviewPolicy
    tier: Tier
    plans: Sequence[SeatPlan]
    roster: Roster
    authors: tuple[str, ...]
    """The model families that wrote the change; empty when unknown."""
    same_family: bool
    """Whether those families may review it."""
    guides: Sequence[Guide]
    pictures: tuple[str, ...]
    must_see: bool
    """Whether the pictures are themselves under review, so that leaving them unseen is a gap."""
    screens: tuple[Edit, ...]
    """Screenshots that reviewers get beside the tree."""
    focus: Focus | None = None
    left: float = math.inf
    """Dollars that a build has left to spend."""

    @property
    def barred(self) -> Collection[str]:
        """The families that may not answer."""
        return () if self.same_family else self.authors

    @property
    def eligible(self) -> list[str]:
        return eligible(self.roster, self.authors, self.same_family)

    @property
    def rerun_lenses(self) -> list[str]:
        """The specialist lenses through which a finding may ask for another look at its file."""
        return [name for plan in self.plans for name in plan.lenses if self.tier == "L" and lenses()[name].beside]


def select_panel(change: Change, policy: Policy, facts: Facts, tier: Tier, round: int, progress: Progress) -> Panel:
    roster, screenshots = roster_of(policy), _screenshots(change, facts, round)
    binaries = (file.path for file in change.files if file.blob and file.not_reviewed == BINARY)
    changed = list(filter(is_picture, binaries))
    under_review = [path for path in changed if change.pin.artifact or "/screens/" in f"/{path}"]
    to_see = (*under_review, *(screen.path for screen in screenshots))
    work = [file for file in change.files if file.not_reviewed != PAPERWORK]
    plans = _plans(policy, tier, facts, work, bool(to_see))
    guides = guides_for(change, () if change.pin.artifact else policy.guidance)
    same_family = policy.review.same_family
    author: str | None = ",".join(filter(None, (policy.review.author, *facts.pin.authors)))  # a build names its writer
    if roster and not author:
        author, same_family = ask_for_author(progress, roster, same_family)
    authors = author_families(change, author, roster) if author else ()
    pictures = to_see or tuple(changed[:_MOST_PICTURES])
    return Panel(policy.review, tier, plans, roster, authors, same_family, guides, pictures, bool(to_see), screenshots)


def _plans(policy: Policy, tier: Tier, facts: Facts, files: Sequence[ChangedFile], has_screens: bool) -> list[SeatPlan]:
    """The tier's seats, with the lenses added that this change calls for."""
    defaults = Path(__file__).with_name("panels.toml").read_bytes()
    listed = policy.panels.get(tier) or msgspec.toml.decode(defaults, type=dict[Tier, list[SeatPlan]])[tier]
    plans = [plan for plan in listed if facts.risk == "high" or not plan.high_risk_only] or [listed[0]]
    held, wanted = {name for plan in plans for name in plan.lenses}, _wanted(facts, has_screens)
    if unknown := held - lenses().keys():
        raise UsageError(f"The policy's panel has the unknown lens {min(unknown)}.", f"Use: {', '.join(lenses())}.")
    for name, lens in lenses().items():
        if name not in held and (name in wanted or any(map(lens.concerns, files))):
            host = next((index for index, plan in enumerate(plans) if lens.beside in plan.lenses), 0)
            plans[host] = replace(plans[host], lenses=(*plans[host].lenses, name))
    return plans


def _wanted(facts: Facts, has_screens: bool) -> list[str]:
    """The lenses that the work calls for, whatever its files are."""
    names = ["ui-critique", "accessibility"] if has_screens else []
    if facts.risk == "high":
        names.append("security")
    if facts.pin.artifact:
        names.append("data-claims")
    if contract := facts.contract:
        names += ["criteria", *_DOMAIN_LENSES[contract.domain]]
        if contract.ux_heavy == "true":
            names += ["accessibility", "ux"]
    return names


def _screenshots(change: Change, facts: Facts, round: int) -> tuple[Edit, ...]:
    """Those that the contract requires for this round. They need not be in the tree."""
    if not facts.contract or facts.contract.ux_heavy == "false":
        return ()
    folder = change.on_disk / "engagement" if facts.engagement else Path(facts.contract.source).parent
    return tuple(Edit(f"demur-{path.relative_to(folder)}", read_file(path)) for path in screens(folder, round))
