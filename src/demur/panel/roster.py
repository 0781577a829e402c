"""The reviewers that can be asked: those that the policy lists, or else those found on this machine."""

import os

from demur.core.policy import Policy, Reviewer
from demur.core.rules.seating import Roster
from demur.panel.backends import backend_of
from demur.panel.backends.models import catalogue, resolve
from demur.repo import unconfined
from demur.sandbox.threads import side_by_side


def roster_of(policy: Policy) -> Roster:
    return {name: resolve(reviewer) for name, reviewer in policy.reviewers.items()} or detect()


def detect() -> dict[str, Reviewer]:
    """One reviewer for each vendor: its logged-in CLI or, failing that, its API key."""
    if os.environ.get("DEMUR_DETECT") == "0":
        return {}
    return dict(filter(None, side_by_side(_detected, catalogue().vendors)))


def _detected(family: str) -> tuple[str, Reviewer] | None:
    vendor = catalogue().vendors[family]
    if vendor.cli and unconfined.which(vendor.cli):
        reviewer = resolve(Reviewer(vendor.cli))
        if backend_of(reviewer).diagnose(reviewer) is None:
            return vendor.cli, reviewer
    if any(os.environ.get(name, "").strip() for name in vendor.keys):
        return family, resolve(Reviewer("api", vendor.defaults["strong"]))
    return None
