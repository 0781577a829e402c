"""Which seats a change gets, and what each looks for."""

import re
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from demur.core.errors import UsageError
from demur.core.pin import ChangedFile, Kind
from demur.core.policy import Policy, SeatPlan
from demur.core.record import Record, Risk, Tier


class Lens(Record, frozen=True):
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


def _default_panels() -> dict[Tier, list[SeatPlan]]:
    return msgspec.toml.decode(Path(__file__).with_name("panels.toml").read_bytes(), type=dict[Tier, list[SeatPlan]])


def plan_panel(
    policy: Policy, tier: Tier, risk: Risk, files: Sequence[ChangedFile], wanted: Collection[str] = ()
) -> list[SeatPlan]:
    """`wanted` are lenses to add whatever the files are."""
    listed = policy.panels.get(tier) or _default_panels()[tier]
    plans = [plan for plan in listed if risk == "high" or not plan.high_risk_only] or [listed[0]]
    held = {name for plan in plans for name in plan.lenses}
    if unknown := held - lenses().keys():
        raise UsageError(f"The policy's panel has the unknown lens {min(unknown)}.", f"Use: {', '.join(lenses())}.")
    wanted = {*wanted, "security"} if risk == "high" else wanted
    for name, lens in lenses().items():
        if name not in held and (name in wanted or any(map(lens.concerns, files))):
            host = next((index for index, plan in enumerate(plans) if lens.beside in plan.lenses), 0)
            plans[host] = replace(plans[host], lenses=(*plans[host].lenses, name))
    return plans
