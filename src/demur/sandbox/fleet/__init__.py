"""Runs and model calls as Temporal activities. Temporal carries hashes, and a git remote all the rest."""

from importlib.util import find_spec

from demur.core.errors import UsageError

if not find_spec("temporalio"):
    raise UsageError(
        "A fleet needs the `temporal` extra, which is not installed.",
        "Install demur again with it: `uv tool install '.[temporal]'` in demur's checkout. Or unset `engine.address`.",
    )
