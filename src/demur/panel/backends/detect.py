"""Find reviewers for a person who has listed none."""

import os

from demur.core.policy import Reviewer
from demur.panel.backends import backend_of
from demur.panel.backends.models import Vendor, catalogue, resolve
from demur.repo import unconfined
from demur.sandbox.threads import side_by_side


def detect() -> dict[str, Reviewer]:
    """One reviewer for each vendor: its logged-in CLI or, failing that, its API key."""
    if os.environ.get("DEMUR_DETECT") == "0":
        return {}
    found = side_by_side(_reviewer_from, catalogue().vendors.items())
    return {name: reviewer for each in found for name, reviewer in each.items()}


def _reviewer_from(entry: tuple[str, Vendor]) -> dict[str, Reviewer]:
    family, vendor = entry
    if vendor.cli and unconfined.which(vendor.cli):
        reviewer = resolve(Reviewer(vendor.cli))
        if backend_of(reviewer).diagnose(reviewer) is None:
            return {vendor.cli: reviewer}
    if any(os.environ.get(name, "").strip() for name in vendor.keys):
        return {family: resolve(Reviewer("api", vendor.defaults["strong"]))}
    return {}
