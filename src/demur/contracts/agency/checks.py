"""The checks of an engagement's paperwork at each tier, and the objections that they raise in a review."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from demur.contracts.agency import folder_checks as folder
from demur.contracts.agency import record_checks as records
from demur.contracts.agency import report_checks as reports
from demur.contracts.agency.engagement import Engagement, NotYetDue
from demur.core.events import History, Synced
from demur.core.objection import Objection, objection
from demur.core.outcome import Facts
from demur.core.pin import PAPERWORK
from demur.core.record import Record, Tier
from demur.core.rules.scope import sync_needed
from demur.core.rules.tier import TIERS
from demur.core.rules.verdict import settle
from demur.repo.pin import Change


class _Check(NamedTuple):
    tier: Tier
    problems: Callable[[Engagement], Iterable[str]]
    remedy: str

    @property
    def name(self) -> str:
        return self.problems.__name__.replace("_", "-")

    def is_for(self, tier: Tier) -> bool:
        return TIERS.index(self.tier) <= TIERS.index(tier)


class Checked(Record, frozen=True):
    name: str
    status: Literal["pass", "fail", "not-yet-due"]
    problems: tuple[str, ...] = ()
    remedy: str = ""
    overruled: bool = False

    def objection(self) -> Objection:
        more = f" (and {len(self.problems) - 1} more)" if len(self.problems) > 1 else ""
        message, detail = f"{self.name}: {self.problems[0]}{more}", "\n".join(self.problems)
        return objection("paperwork", message, self.remedy, subject=f"{self.name}\n{detail}", detail=detail)


_RECORD = "Record the decision with `demur decide`, then run `demur case export --as engagement`."
CHECKS = (
    _Check("S", folder.criteria_frontmatter, "Give criteria.md engagement, domain, size, ux_heavy and tools_required."),
    _Check("S", folder.whitelist, "Move it out of the folder, or name it among the deliverables."),
    _Check("S", folder.preflight, "Install it, or amend tools_required."),
    _Check("S", folder.handoff_paths, "Correct handoff.md."),
    _Check("S", records.danger_scan, "Remove it, or approve it: `demur decide allow ID --reason TEXT`."),
    _Check("S", records.verdict_canonical, _RECORD),
    _Check("M", folder.handoff_sections, 'Write that section of handoff.md; "None." will do where it is true.'),
    _Check("M", folder.self_acceptance, "Name two real concerns, one of them about a criterion (crit-n) or the scope."),
    _Check("M", records.iteration_counter, "Correct the number; past the budget, a person runs `demur decide`."),
    _Check("M", reports.validator_outputs, "Mend what it found, run it again, and save its result as JSON."),
    _Check("M", folder.size_drift, "Run `demur review`, which promotes the case."),
    _Check("M", records.human_directive, _RECORD),
    _Check("M", records.director_verdict, _RECORD),
    _Check("L", records.acceptance_log_paths, "Restore the evidence, or review again."),
    _Check("L", reports.executor_iteration_structure, "Add a section `Iteration N` that says what this round changed."),
    _Check("L", reports.specialist_criteria_ack, "Have each specialist's report name the criteria it serves (crit-n)."),
    _Check("L", reports.validator_output_freshness, "Run the validator again on this round's work."),
    _Check("L", reports.cross_val_quotes, "Quote the file as it is, with its path and line."),
    _Check("L", reports.trace_schema, "Exercise the flow again, and save its trace as traces/<round>/<flow>.json."),
    _Check("L", folder.slot_language, "Say what is wrong, and not how many attempts are left."),
    _Check("L", folder.tasks_decomposition, "Write one file for each task in tasks/, and list them in tasks/INDEX.md."),
)


def run_checks(engagement: Engagement) -> list[Checked]:
    return [run_check(check, engagement) for check in CHECKS if check.is_for(engagement.tier)]


def run_check(check: _Check, engagement: Engagement) -> Checked:
    problems: list[str] = []
    try:
        problems.extend(check.problems(engagement))
    except NotYetDue as later:
        if not problems:  # what it found before it had to wait fails already
            return Checked(check.name, "not-yet-due", (later.reason,), later.step)
    if not problems:
        return Checked(check.name, "pass")
    failed = Checked(check.name, "fail", tuple(problems), check.remedy)
    recorded = engagement.outcome.objections if engagement.outcome else ()
    if failed.objection().key in {raised.key for raised in recorded if raised.ruling == "OVERRULED"}:
        return Checked(check.name, "pass", failed.problems, overruled=True)
    return failed


def objections(change: Change, facts: Facts, history: History) -> Iterator[Objection]:
    if not facts.engagement:
        return
    repository, contract = change.repository, facts.contract
    engagement = Engagement(
        folder=change.on_disk / Path(facts.engagement).name,
        root=change.on_disk,
        tier=facts.tier,
        round=settle(facts, history).round,
        files=tuple(file for file in facts.files if file.not_reviewed != PAPERWORK),
        tree=repository.entries(facts.pin.tree),
        history=history,
        frozen=contract,
        reviewing=True,
    )
    # A missing tool has its own objection, which spends no round.
    lacks_a_tool = any(raised.code == "tool_missing" for raised in facts.objections)
    for checked in run_checks(engagement):
        if checked.status == "fail" and not (checked.name == "preflight" and lacks_a_tool):
            yield checked.objection()
    synced = {event.hash for event in history if isinstance(event, Synced)}
    if contract and facts.tier != "S" and contract.hash not in synced and (why := sync_needed(contract)):
        yield objection("paperwork", f"scope sync is required: {why}", "A person runs `demur case sync`.")
