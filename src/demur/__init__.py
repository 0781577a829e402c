"""Decide whether a change may be accepted, without taking its author's word.

What `__all__` lists is public. Everything else is internal.
"""

import os
from typing import Any

import msgspec

from demur.errors import UsageError
from demur.records.finding import Finding
from demur.records.objection import Objection
from demur.records.options import Options
from demur.records.outcome import Outcome

__all__ = ["Finding", "Objection", "Outcome", "UsageError", "check", "gate", "review"]


def review(**flags: Any) -> Outcome:
    """`demur review`, with its flags as keywords and `cwd` for `-C`. Raises UsageError where it would exit with 2."""
    from demur.execution.progress import Progress
    from demur.pipeline import review as pipeline

    return pipeline.review(_options(flags), Progress())


def check(**flags: Any) -> Outcome:
    """`demur check`, in the same way."""
    from demur.execution.progress import Progress
    from demur.pipeline import review as pipeline

    return pipeline.check(_options(flags), Progress())


def gate(**flags: Any) -> Outcome:
    """`demur gate`: the status is passed only if exactly this tree may be merged."""
    from demur.pipeline import gate as pipeline

    return pipeline.gate(_options(flags))


def _options(flags: dict[str, Any]) -> Options:
    plain = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in flags.items()}
    try:
        return msgspec.convert(plain, Options)
    except msgspec.ValidationError as error:
        raise UsageError(f"{error}.", "The keywords are the flags of `demur review --help`.") from None
