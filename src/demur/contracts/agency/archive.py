"""Close a case, once everything that it cites has been found."""

import re
from datetime import date
from pathlib import Path

from demur.contracts.agency.checks import CHECKS, run_check
from demur.contracts.agency.record_checks import acceptance_log_paths, evidence_paths, verdict_canonical
from demur.contracts.agency.standing import engagement_of
from demur.core.contract import Contract
from demur.core.errors import UsageError
from demur.core.events import Frozen, Reviewed
from demur.core.outcome import Facts
from demur.core.pin import Tree
from demur.core.record import Record
from demur.core.rules.verdict import settle
from demur.repo.git import Repository
from demur.repo.store import state
from demur.repo.store.case import Case


class Archival(Record, frozen=True, kw_only=True):
    """The fields are those of `--json`."""

    schema: int = 1
    case: str
    archived: bool = False
    problems: tuple[str, ...] = ()
    records: str | None = None
    engagement: str | None = None


def archive_case(repository: Repository | None, case: Case) -> Archival:
    """The caller holds the case's lock."""
    if not case.history:
        raise UsageError("There is no such open case.", "`demur case list` names them.")
    for event in case.history:  # reading a record checks it against its hash
        if isinstance(event, Reviewed):
            case.record(event.facts, Facts)
        elif isinstance(event, Frozen):
            case.record(event.record, Contract)
    facts = case.latest("review") or case.latest("check")
    folder = Path(facts.engagement) if facts and facts.engagement else None
    problems = _lost_evidence(repository, case, facts) if facts else []
    if facts and folder and repository:
        problems += _open_checks(repository, case, folder, is_rejected=settle(facts, case.history).status == "failed")
    if problems:
        return Archival(case=case.name, problems=tuple(problems))
    moved = _move(folder, facts.contract.name if facts and facts.contract else "") if folder else None
    records = state.archive(state.state_folder(repository), case)
    return Archival(case=case.name, archived=True, records=str(records), engagement=str(moved) if moved else None)


def _lost_evidence(repository: Repository | None, case: Case, facts: Facts) -> list[str]:
    """Evidence is at hand while it is on disk, or git still has it in the reviewed tree or the base."""
    outcome, pin = settle(facts, case.history), facts.pin
    paths = {cited.path for cited in evidence_paths(outcome, "file")}
    paths |= {finding.path for finding in outcome.findings if finding.cited and finding.path and not finding.closed}
    trees = (Tree(pin.tree), Tree(pin.base))
    return [
        f"{path} is cited as evidence, and is gone. Restore it, or review again."
        for path in sorted(paths)
        if not Path(pin.root, path).exists()
        and not (repository and any(repository.read(tree, path) is not None for tree in trees))
    ]


def _open_checks(repository: Repository, case: Case, folder: Path, is_rejected: bool) -> list[str]:
    """Rejected work is closed as it stands, so long as its folder does not say that it was accepted."""
    engagement = engagement_of(repository, case, folder)
    if is_rejected:
        due = [check for check in CHECKS if check.problems is verdict_canonical]
    else:
        due = [check for check in CHECKS if check.is_for(engagement.tier) or check.problems is acceptance_log_paths]
    unmet = (checked for check in due if (checked := run_check(check, engagement)).status != "pass")
    return [f"{one.name} ({one.status}): {'; '.join(one.problems)}. {one.remedy}" for one in unmet]


def _move(folder: Path, name: str) -> Path:
    slug = "-".join(re.findall(r"\w+", name))[:60] or "engagement"
    target, number = folder.parent / "engagement-archived" / f"{date.today()}-{slug}", 1
    while target.exists():
        number += 1
        target = target.with_name(f"{date.today()}-{slug}-{number}")
    target.parent.mkdir(exist_ok=True)
    return folder.rename(target)
