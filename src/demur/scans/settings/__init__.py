"""Settings that weaken the oracle and leave nothing to replay."""

import re
from collections.abc import Iterator

from demur.core.objection import Objection
from demur.repo.pin import Change
from demur.scans.settings.edits import edits_of, is_script, only_bumps_versions


def scan(change: Change) -> Iterator[Objection]:
    """Each part is loaded only when a changed file could concern it."""
    if any(re.search(r"(?i)baseline|suppressions|_todo|betterer", file.path) for file in change.files):
        from demur.scans.settings.baselines import grown_baselines

        yield from grown_baselines(change)
    edits = edits_of(change)
    if all(map(only_bumps_versions, edits)):
        return
    from demur.scans.settings.thresholds import lowered_thresholds

    yield from lowered_thresholds(change, edits)
    if any(is_script(edit.path) for edit in edits):
        from demur.scans.settings.enforcement import unenforced_checks

        yield from unenforced_checks(change, edits)
    if builds := [edit for edit in edits if re.search(r"pom\.xml$|\.gradle(\.kts)?$", edit.path)]:
        from demur.scans.settings.enforcement import thrown_switches

        yield from thrown_switches(builds)
    from demur.scans.settings.selection import deselected_tests

    yield from deselected_tests(change, edits)
