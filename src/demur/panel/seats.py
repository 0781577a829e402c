"""Give each seat of the panel a reviewer and its share of the diff, or say why nobody can be seated."""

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
from demur.panel.budget import metered_estimate
from demur.panel.client import Question, ReviewerClient
from demur.panel.parts import split
from demur.panel.prompts import Prompter
from demur.panel.selection import Panel, lenses
from demur.repo.diff import without_positions
from demur.repo.pin import Change
from demur.sandbox.progress import Progress

_LOG_IN = "Log in to `claude`, `codex` or `gemini`, set an API key, or list a reviewer; then `demur doctor`."
_NAME_AUTHOR = "Say who wrote it: `--author anthropic` (or openai, google, human), or `review.author`."
_ONE_VENDOR = "Add a reviewer of another family, or accept this one: `--same-family`, or `review.same_family = true`."


@dataclass(frozen=True)
class Assignment:
    """What one seat is to be asked in its first pass."""

    id: str
    plan: SeatPlan
    questions: Sequence[Question[Discovery]]
    """One for each part of the diff."""

    @property
    def reviewer(self) -> str:
        return self.questions[0].reviewers[0]


def fill_seats(
    change: Change, prompter: Prompter, client: ReviewerClient, when: WhenToReview, progress: Progress
) -> tuple[list[Assignment], list[Objection]]:
    """An empty panel is an objection where a review is required, and only a note where it is optional."""

    def nobody(code: str, message: str, action: str) -> tuple[list[Assignment], list[Objection]]:
        return [], [objection(code if when == "always" else "not_evaluated", message, action)]

    panel = prompter.panel
    if when == "never":
        return nobody("not_evaluated", "no reviewer is seated for a small change", "Use `--tier M` for one.")
    if not panel.roster:
        return nobody("no_reviewer", "no reviewer is available", _LOG_IN)
    if not panel.authors:
        message = "the author's family is unknown, so none can be excluded"
        return [], [objection("author_unknown", message, _NAME_AUTHOR)]
    if not panel.eligible:
        return nobody("no_reviewer", "every reviewer is from the author's own model family", _ONE_VENDOR)

    seats = [seat for seat in _assignments(change, prompter) if _has_work(seat, prompter)]
    if not seats and not panel.must_see:
        return [], [objection("not_evaluated", "the change has nothing for a reviewer to read", "Nothing to do.")]
    due = [question for seat in seats for question in seat.questions if not client.cached(question)]
    estimates = [metered_estimate(panel.roster[each.reviewers[0]], each.prompt.text("")) for each in due]
    if refusal := client.budget.refusal(estimates):
        return nobody("budget_exhausted", f"the panel was not seated: {refusal.message}", refusal.remedy)
    if any(estimates):
        progress.say(f"about ${sum(estimates):.2f} for the first pass; the cap is ${client.budget.most_dollars:.2f}")
    client.announce({question.prompt.request.seat: question for question in due}.values())
    if panel.must_see and not any(seat.questions[0].prompt.request.images for seat in seats):
        action = "List a reviewer that can see pictures, or set `images = true` on one that can."
        return seats, [objection("coverage_gap", f"no seated model can see {panel.pictures[0]}", action)]
    return seats, []


def coverage_of(change: Change, facts: Facts, panel: Panel) -> Coverage:
    """What this panel will have read once it is complete, so that a later round reads only what is new."""
    paths = (file.path for file in facts.files if not file.not_reviewed)
    files = {path: digest(without_positions(change.diffs[path])) for path in paths}
    return Coverage(digest(facts.tier, panel.plans, panel.barred, facts.pin.contract), files)


def _assignments(change: Change, prompter: Prompter) -> list[Assignment]:
    facts, panel = prompter.facts, prompter.panel
    roster, names, unread = panel.roster, panel.eligible, _unread(facts, coverage_of(change, facts, panel))
    readable = [file for file in facts.files if not file.not_reviewed]
    sighted = [name for name in names if panel.pictures and sees_images(roster[name])]
    seats: list[Assignment] = []
    for plan, name in zip(panel.plans, seating.seat(panel.plans, roster, names), strict=True):
        request, order = Request("discover", f"R{len(seats) + 1}", lenses=plan.lenses), [*dict.fromkeys([name, *names])]
        if sighted and any(lenses()[lens].sees for lens in plan.lenses):
            request, order = replace(request, images=panel.pictures), [each for each in order if each in sighted]
        reruns = [lens for lens in panel.rerun_lenses if lens not in plan.lenses]
        # A criterion is judged afresh in each round, and may rest on a file that has not changed since the last.
        files = unread if unread and not _judges(plan, prompter) else readable
        parts = split(files, change.diffs, roster[order[0]].part_size)
        questions = [Question(prompter.discovery(request, part, reruns), order, panel.barred) for part in parts]
        seats.append(Assignment(request.seat, plan, questions))
    return seats


def _judges(plan: SeatPlan, prompter: Prompter) -> bool:
    return "criteria" in plan.lenses and bool(prompter.to_judge)


def _has_work(seat: Assignment, prompter: Prompter) -> bool:
    request = seat.questions[0].prompt.request
    has_material = request.files or request.images or prompter.context.locks
    return bool(has_material or _judges(seat.plan, prompter) or prompter.panel.focus)


def _unread(facts: Facts, now: Coverage) -> list[ChangedFile]:
    """What has changed since the last complete panel of this kind."""
    earlier = facts.read_before.files if facts.read_before.panel == now.panel else {}
    return [file for file in facts.files if file.path in now.files and earlier.get(file.path) != now.files[file.path]]
