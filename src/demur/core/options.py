"""The flags of `review` and `check`."""

from typing import Annotated, Literal

from msgspec import Meta

from demur.core.record import Record, Tier


class Options(Record, frozen=True, forbid_unknown_fields=True):
    cwd: str = "."
    base: str | None = None
    head: str | None = None
    config: str | None = None
    policy_base: str | None = None
    """The commit whose policy holds, if not the base. Only a build sets it."""
    test_command: str | None = None
    contract: str | None = None
    no_run: bool = False
    quick: bool = False
    probe: bool = False
    refactor: bool = False
    author: str | None = None
    same_family: bool = False
    handoff: str | None = None
    tier: Tier | None = None
    effort: Literal["default", "max"] = "default"
    case: str | None = None
    attended: bool = False
    artifact: str | None = None
    pr: Annotated[int, Meta(gt=0)] | None = None
    description: str = ""
    """What the author wrote on the pull request. Resolving `pr` sets it, with the base, the head and the case."""
