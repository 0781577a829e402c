"""Find changes to settings, scripts and CI files that let a build pass with fewer or weaker checks."""

import re
from collections.abc import Iterator

from demur.core.objection import Objection
from demur.repo.pin import Change
from demur.scans.settings.files import changed_settings, only_bumps_versions

_BASELINE = r"(?i)(baseline|suppressions|rubocop_todo|betterer\.results)[^/]*$"


def scan(change: Change) -> Iterator[Objection]:
    lists, files = [file for file in change.files if re.search(_BASELINE, file.path)], changed_settings(change)
    if not lists and all(map(only_bumps_versions, files)):
        return
    from demur.scans.settings import enforcement, selection, thresholds  # most checks need no parser

    yield from thresholds.grown_baselines(change, lists)
    yield from thresholds.lowered_thresholds(change, files)
    yield from enforcement.unenforced_checks(change, files)
    yield from enforcement.ignored_failures(files)
    yield from selection.deselected_tests(change, files)
