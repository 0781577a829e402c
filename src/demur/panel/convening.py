"""Fill the seats, or say why they stay empty."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from demur.core.calls import Request
from demur.core.contract import WhenToReview
from demur.core.objection import Objection, objection
from demur.core.outcome import Coverage, Facts
from demur.core.pin import ChangedFile
from demur.core.policy import SeatPlan
from demur.core.record import digest
from demur.core.report import Discovery
from demur.core.rules import seating
from demur.panel.backends.models import sees_images
from demur.panel.briefs import Brief
from demur.panel.budget import metered_estimate
from demur.panel.calls import Caller
from demur.panel.dossier import Dossier
from demur.panel.parts import split
from demur.panel.plan import lenses
from demur.panel.summons import Summons
from demur.repo.diff import without_positions

_LOG_IN = "Log in to `claude`, `codex` or `gemini`, set an API key, or list a reviewer; then `demur doctor`."
_NAME_AUTHOR = "Say who wrote it: `--author anthropic` (or openai, google, human), or `review.author`."
_ONE_VENDOR = "Add a reviewer of another family, or accept this one: `--same-family`, or `review.same_family = true`."


@dataclass(frozen=True)
class Chair:
    """A seat before it has spoken."""

    id: str
    plan: SeatPlan
    names: Sequence[str]
    """Its reviewer, then those that may stand in."""
    briefs: Sequence[Brief[Discovery]]
    """One for each part of the diff."""


def convene(
    caller: Caller, dossier: Dossier, summons: Summons, dial: WhenToReview
) -> tuple[list[Chair], list[Objection]]:
    def unseated(code: str, message: str, action: str) -> tuple[list[Chair], list[Objection]]:
        return [], [objection(code if dial == "always" else "not_evaluated", message, action)]

    if dial == "never":
        return unseated("not_evaluated", "no reviewer is seated for a small change", "Use `--tier M` for one.")
    if not summons.roster:
        return unseated("no_reviewer", "no reviewer is available", _LOG_IN)
    if not summons.authors:
        message = "the author's family is unknown, so none can be excluded"
        return [], [objection("author_unknown", message, _NAME_AUTHOR)]
    if not (names := seating.eligible(summons.roster, summons.authors, summons.same_family)):
        return unseated("no_reviewer", "every reviewer is from the author's own model family", _ONE_VENDOR)

    chairs = _chairs(caller, dossier, summons, names)
    due = [
        (brief, chair.names[0])
        for chair in chairs
        for brief in chair.briefs
        if not caller.recall(brief, chair.names, summons.barred)
    ]
    estimates = [metered_estimate(summons.roster[name], brief.prompt("")) for brief, name in due]
    if refusal := caller.budget.refusal(estimates):
        return unseated("budget_exhausted", f"the panel was not seated: {refusal.message}", refusal.remedy)
    if any(estimates):
        cap = caller.bench.policy.review.max_cost[summons.tier]
        caller.bench.progress.say(f"about ${sum(estimates):.2f} for the first pass; the cap is ${cap:.2f}")
    by_seat = {brief.request.seat: (brief.request, name) for brief, name in due}
    caller.announce(list(by_seat.values()))
    if summons.must_see and not any(chair.briefs[0].request.images for chair in chairs):
        action = "List a reviewer that can see pictures, or set `images = true` on one that can."
        return chairs, [objection("coverage_gap", f"no seated model can see {summons.pictures[0]}", action)]
    return chairs, []


def coverage_of(caller: Caller, dossier: Dossier, summons: Summons) -> Coverage:
    facts, diffs = dossier.facts, caller.bench.change.diffs
    files = {file.path: digest(without_positions(diffs[file.path])) for file in facts.files if not file.not_reviewed}
    return Coverage(digest(facts.tier, summons.plans, summons.barred, facts.pin.contract), files)


def _chairs(caller: Caller, dossier: Dossier, summons: Summons, names: list[str]) -> list[Chair]:
    roster, files = summons.roster, _to_read(dossier.facts, coverage_of(caller, dossier, summons))
    validators = [name for plan in summons.plans for name in plan.lenses if lenses()[name].beside]
    sighted = [name for name in names if summons.pictures and sees_images(roster[name])]
    chairs: list[Chair] = []
    for plan, name in zip(summons.plans, seating.seat(summons.plans, roster, names), strict=True):
        request, order = Request("discover", f"R{len(chairs) + 1}", lenses=plan.lenses), [name, *names]
        if sighted and any(lenses()[lens].sees for lens in plan.lenses):
            request, order = replace(request, images=summons.pictures), [each for each in order if each in sighted]
        reruns = [lens for lens in validators if lens not in plan.lenses and summons.tier == "L"]
        parts = split(files, caller.bench.change.diffs, roster[order[0]].part_size)
        briefs = [dossier.discovery(request, part, reruns) for part in parts]
        chairs.append(Chair(request.seat, plan, list(dict.fromkeys(order)), briefs))
    return chairs


def _to_read(facts: Facts, now: Coverage) -> list[ChangedFile]:
    """What has changed since the last complete panel of this kind; if nothing has, all of it."""
    earlier = facts.read_before.files if facts.read_before.panel == now.panel else {}
    readable = [file for file in facts.files if file.path in now.files]
    return [file for file in readable if earlier.get(file.path) != now.files[file.path]] or readable
