"""The entry point of the package: every scan of a change, in the order in which they run."""

from collections.abc import Callable, Iterator
from functools import partial

from demur.core.objection import Objection
from demur.core.policy import Policy
from demur.repo.pin import Change
from demur.scans import accidents, danger, files, hardcoding, path_rules, secrets, settings


def every_scan(change: Change, policy: Policy) -> dict[str, Callable[[], Iterator[Objection]]]:
    """By name and not yet started, so that the caller can report one that breaks and go on with the rest."""
    return {
        "files": partial(files.scan, change),
        "accidents": partial(accidents.scan, change),
        "secrets": partial(secrets.scan, change),
        "path_rules": partial(path_rules.scan, change, policy.oracle),
        "settings": partial(settings.scan, change),
        "hardcoding": partial(hardcoding.scan, change),
        "danger": partial(danger.scan, change, policy.danger.rules),
    }
