"""The panel's part of a review: seat it, hear it, and examine what it says."""

from collections.abc import Sequence

from msgspec.structs import replace

from demur.change.diff import without_positions
from demur.evidence.results import Evidence
from demur.execution.bench import Bench
from demur.execution.threads import Task, side_by_side
from demur.kernel import seating
from demur.kernel.resolution import resolve
from demur.panel.briefs import discovery_brief
from demur.panel.budget import Budget, metered_estimate
from demur.panel.calls import Caller
from demur.panel.discovery import Chair, claims_of, first_pass, shortfalls
from demur.panel.examination import Examiner
from demur.panel.parts import split
from demur.panel.summons import Summons
from demur.records import digest
from demur.records.objection import Objection, objection
from demur.records.outcome import Coverage, Facts
from demur.records.policy import SeatPlan


def hear_panel(bench: Bench, facts: Facts, evidence: Evidence, summons: Summons, required: bool) -> Facts:
    """`facts.findings` and `facts.read_before` come from the case's earlier review."""
    caller = Caller(bench, summons.roster, Budget(bench.policy.review, summons.tier))
    coverage = _coverage(bench, facts, summons.plans)
    chairs, obstacle = _convene(caller, facts, summons, coverage, required)
    used = [summons.roster[chair.names[0]].family or "" for chair in chairs]
    examiner = Examiner(caller, facts, evidence, summons, used)

    carried = Task(lambda: examiner.carry(facts.findings))
    heard = side_by_side(lambda chair: first_pass(caller, chair, summons.barred), chairs)
    claims = [claim for replies in heard for claim in claims_of(bench.change, replies)]
    findings = examiner.absorb(carried.result(), claims)

    changed = {file.path for file in facts.files}
    findings.sort(
        key=lambda found: (not found.convergent, found.confirmed_severity or found.claimed_severity, found.id)
    )
    missed = [raised for replies in heard for raised in shortfalls(replies)]
    objections = [*(resolve(finding, changed)[1] for finding in findings), *missed, obstacle]
    seats = (*map(caller.seat_record, heard), *sorted(examiner.seats, key=lambda seat: int(seat.id[1:])))
    facts = replace(
        facts, findings=tuple(findings), seats=seats, read=coverage if chairs and not missed else facts.read
    )
    own = [seat.id for seat in seats if seat.family in facts.pin.authors]
    disclosures = [f"{', '.join(own)} from the author's own model family"] if own else []
    return facts.adding(filter(None, objections), disclosures)


def _convene(
    caller: Caller, facts: Facts, summons: Summons, coverage: Coverage, required: bool
) -> tuple[list[Chair], Objection | None]:
    """The seats, or the reason why there are none."""
    bench, roster, review = caller.bench, caller.roster, caller.bench.policy.review

    def unseated(code: str, message: str, action: str) -> tuple[list[Chair], Objection]:
        return [], objection(code if required else "not_evaluated", message, action)

    if not required and review.small == "never":
        return unseated("not_evaluated", "the policy seats no reviewer for a small change", "Use `--tier M` for one.")
    if not roster:
        action = "Log in to `claude` or `codex`, set an API key, or list a reviewer in demur.toml; then `demur doctor`."
        return unseated("no_reviewer", "no reviewer is available", action)
    if not facts.pin.authors:
        action = "Say who wrote it: `--author anthropic` (or openai, google, human), or `review.author`."
        return [], objection("author_unknown", "the author's model family is unknown, so none can be excluded", action)
    names = seating.eligible(roster, summons.authors, summons.same_family)
    if not names:
        action = (
            "Add a reviewer of another family, or accept this one: `--same-family`, or `review.same_family = true`."
        )
        return unseated("no_reviewer", "every reviewer is from the author's own model family", action)

    earlier = facts.read_before.files if facts.read_before.panel == coverage.panel else {}
    readable = [file for file in facts.files if file.path in coverage.files]
    unread = [file for file in readable if earlier.get(file.path) != coverage.files[file.path]]
    chairs = []
    for number, (plan, name) in enumerate(
        zip(summons.plans, seating.seat(summons.plans, roster, names), strict=True), 1
    ):
        parts = split(unread or readable, bench.change.diffs, roster[name].part_size)
        briefs = [discovery_brief(facts, f"R{number}", plan, part, index) for index, part in enumerate(parts)]
        chairs.append(Chair(f"R{number}", plan, list(dict.fromkeys([name, *names])), briefs))

    due = [
        (brief, chair.names[0])
        for chair in chairs
        for brief in chair.briefs
        if not caller.recall(brief, chair.names, ())
    ]
    estimates = [metered_estimate(roster[name], brief.prompt("")) for brief, name in due]
    if refusal := caller.budget.refusal(estimates):
        return unseated("budget_exhausted", f"the panel was not seated: {refusal.message}", refusal.remedy)
    if any(estimates):
        bench.progress.say(
            f"about ${sum(estimates):.2f} for {len(due)} calls; the cap is ${review.max_cost[summons.tier]:.2f}"
        )
    caller.announce(list({brief.request.seat: (brief.request, name) for brief, name in due}.values()))
    return chairs, None


def _coverage(bench: Bench, facts: Facts, plans: Sequence[SeatPlan]) -> Coverage:
    diffs = bench.change.diffs
    files = {file.path: digest(without_positions(diffs[file.path])) for file in facts.files if not file.not_reviewed}
    return Coverage(digest(facts.tier, plans, facts.pin.contract), files)
