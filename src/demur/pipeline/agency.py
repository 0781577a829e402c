"""The agency profile: where an engagement's folder is found, and what it adds to a review."""

import dataclasses
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from demur.core.events import Frozen, History, Reviewed, Ruled
from demur.core.objection import Objection
from demur.core.outcome import Facts
from demur.core.pin import SYMLINK, Edit
from demur.core.policy import Policy
from demur.core.record import Tier
from demur.core.rules.verdict import settle
from demur.repo.pin import Change
from demur.repo.scratch import scratch_folder
from demur.repo.snapshot import materialise
from demur.repo.store.case import Case

_MARKS = ("criteria.md", "handoff.md")


def with_its_engagement(stack: ExitStack, change: Change) -> Change:
    """The paperwork of a head that is not checked out, as in CI, is read from a copy of that head."""
    repository, head = change.repository, change.head
    has_paperwork = any(repository.read(head, f"engagement/{name}") is not None for name in _MARKS)
    if not has_paperwork or repository.commit("HEAD") == change.pin.head:
        return change
    copy = stack.enter_context(scratch_folder("head"))
    links = (path for path, mode in repository.modes(head).items() if mode == SYMLINK)  # could lead to any file
    materialise(repository, head.edited(*(Edit(path, None) for path in links)), copy)
    return dataclasses.replace(change, copy=copy)


def engagement_in(root: Path, policy: Policy) -> Path | None:
    folder, profile = root / "engagement", policy.review.profile
    present = any((folder / name).is_file() for name in _MARKS)
    return folder if profile == "agency" or (profile == "auto" and present) else None


def planned_tier(engagement: Path) -> tuple[Tier | None, str]:
    from demur.contracts.agency.plan import planned_size

    return planned_size(engagement)


def paperwork_objections(change: Change, facts: Facts, history: History) -> Iterable[Objection]:
    from demur.contracts.agency import paperwork

    return paperwork.objections(change, facts, history)


def awaits_a_choice(facts: Facts, case: Case) -> bool:
    """Whether the last round was escalated, and the work has changed with no decision from a person since."""
    for index, event in reversed(list(enumerate(case.history))):
        if isinstance(event, Ruled | Frozen):
            break
        if isinstance(event, Reviewed) and event.mode == "review" and event.status != "incomplete":
            escalated = settle(case.record(event.facts, Facts), case.history[: index + 1]).escalation
            return bool(escalated) and event.patch != facts.pin.patch
    return False
