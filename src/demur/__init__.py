"""Decide whether a change may be accepted, without taking its author's word.

What `__all__` lists is public. Everything else is internal.
"""

import os

from demur.core.errors import UsageError

# The Stop hook runs after every turn of an agent, so importing this package loads nothing, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from demur.core.finding import Finding
    from demur.core.objection import Objection
    from demur.core.options import Options
    from demur.core.outcome import Outcome
else:

    def __getattr__(name):
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module 'demur' has no attribute {name!r}")
        return getattr(import_module(f"demur.core.{name.lower()}"), name)


__all__ = ["Finding", "Objection", "Outcome", "UsageError", "check", "gate", "review"]


def review(**flags: object) -> "Outcome":
    """`demur review`, with its flags as keywords and `cwd` for `-C`. Raises UsageError where it would exit with 2."""
    from demur.pipeline import review as pipeline
    from demur.sandbox.progress import Progress

    return _answer(lambda options: pipeline.review(options, Progress()), flags)


def check(**flags: object) -> "Outcome":
    """`demur check`, in the same way."""
    from demur.pipeline import review as pipeline
    from demur.sandbox.progress import Progress

    return _answer(lambda options: pipeline.check(options, Progress()), flags)


def gate(**flags: object) -> "Outcome":
    """`demur gate`: the status is passed only if exactly this tree may be merged."""
    from demur.pipeline import gate as pipeline

    return _answer(pipeline.gate, flags)


def _answer(command: "Callable[[Options], Outcome]", flags: dict[str, object]) -> "Outcome":
    from demur.repo.masking import masked

    try:
        return masked(command(_options(flags)))
    except UsageError as error:
        raise UsageError(masked(error.cause), masked(error.remedy)) from None


def _options(flags: dict[str, object]) -> "Options":
    import msgspec

    from demur.core.options import Options

    plain = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in flags.items()}
    try:
        options = msgspec.convert(plain, Options)
    except msgspec.ValidationError as error:
        raise UsageError(f"{error}.", "The keywords are the flags of `demur review --help`.") from None
    if not options.pr:
        return options
    from demur.integrations.forges import with_pull_request

    return with_pull_request(options, options.pr)
