"""Say what a build is expected to need, before its first call."""

from collections.abc import Sequence

from demur.core.build import Build
from demur.core.policy import Reviewer
from demur.panel.backends import backend_of
from demur.panel.budget import metered_estimate
from demur.views.text import count
from demur.workflows.build.table import table

_WRITER_PHASES = ("document", "spec", "plan", "test", "code")
_REVIEWER_PHASES = ("review", "finish")
# A guess: a writer edits and runs tests over many turns, where a reviewer only reads.
_REVIEWS_IN_A_WRITERS_CALL = 3


def writer_estimate(build: Build, writer: Reviewer) -> float:
    """Dollars for the writer's next call. It is never less than the build's dearest call so far."""
    typical = _REVIEWS_IN_A_WRITERS_CALL * metered_estimate(writer, build.request)
    return max(typical, build.dearest_call) if backend_of(writer).is_metered(writer) else 0


def estimate_text(build: Build, writer: Reviewer, reviewer: Reviewer, cap: float) -> str:
    """The calls that are left if nothing is sent back, and their cost."""
    pattern, lane = table().patterns[build.pattern], build.trunk
    names = list(pattern.phases[pattern.phases.index(lane.phase) :] if lane.phase else ())
    tasks = len(build.tasks) - sum(each.is_merged for each in build.lanes.values()) if build.tasks else 1
    kinds = _kinds_due(build, names + list(pattern.each_task) * tasks * ("tasks" in names))
    writes, reviews = (sum(kind in phases for kind in kinds) for phases in (_WRITER_PHASES, _REVIEWER_PHASES))
    cost = writes * writer_estimate(build, writer) + reviews * metered_estimate(reviewer, build.request)

    calls = f"{count(writes + reviews, 'call')} ({writes} to write, {reviews} to review)"
    if "tasks" in names and not build.tasks:
        calls += " if the plan has one task"
    if cost:
        price = f"about ${cost:.2f}"
    else:
        is_metered = any(backend_of(each).is_metered(each) for each in (writer, reviewer))
        price = "no known price" if is_metered else "no metered cost"
    spent = f", of which ${build.cost:.2f} is spent" if build.cost else ""
    return f"estimate: {calls}, {price}; the cap is ${cap:.2f}{spent}"


def _kinds_due(build: Build, names: Sequence[str]) -> list[str]:
    drafts_a_spec = not build.contract or "spec" in build.documents
    expected = {
        None: True,
        "no contract": drafts_a_spec,
        "own spec": drafts_a_spec,
        "not prose": not build.trunk.is_prose,
        "sent back": bool(build.trunk.feedback),
    }
    phases = (table().phases[name] for name in names)
    return [phase.does for phase in phases if expected.get(phase.when)]
