"""`demur case`: list, amend, lock, check, export and archive cases."""

import sys
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import click

from demur.cli.console import echo, print_result
from demur.cli.flags import ignored_config_flag, json_flag, recorded_case_flags
from demur.contracts.agency.archive import archive_case
from demur.contracts.agency.checks import run_checks
from demur.contracts.agency.standing import engagement_of, outcome_now
from demur.contracts.exports import Target
from demur.contracts.exports.engagement import export_engagement
from demur.contracts.exports.verify import export_verify
from demur.contracts.exports.work_order import export_work_order
from demur.core.errors import UsageError
from demur.core.events import Synced
from demur.core.outcome import Outcome
from demur.core.rules.deciding import waiting
from demur.core.rules.scope import sync_question
from demur.pipeline import recorded
from demur.pipeline.contract import freeze, load_contract, stored_contract
from demur.repo.git import Repository
from demur.repo.pin import pin_change
from demur.repo.store.identity import case_name, open_case
from demur.repo.store.state import all_cases, state_folder
from demur.views.text import count, inert, one_line

_COLOURS = {"pass": "green", "fail": "red", "not-yet-due": "yellow"}

contract_flag = click.option("--contract", type=click.Path(path_type=Path), metavar="FILE", help="Read it from here.")


@click.group
def case_command() -> None:
    """Manage cases, the records of branches and pull requests."""


@case_command.command("list")
@ignored_config_flag
@json_flag
def list_cases(as_json: bool) -> None:
    """List the open cases as they stand now, the newest first."""
    with Repository.around(Path()) as repository:
        cases = (case for case in all_cases(state_folder(repository)) if case.latest("review", "check"))
        last = [(case, recorded.facts_to_decide(case)) for case in cases]
        rows = [(case.outcome(facts), recorded.news_of(repository, case, facts)) for case, facts in last]
    listing = "\n".join(_line(*row) for row in rows) or "No case is open. `demur check` or `demur review` opens one."
    print_result({"schema": 1, "cases": [_row(*row) for row in rows]}, listing, as_json)


def _row(outcome: Outcome, news: str) -> dict[str, object]:
    fields = {name: getattr(outcome, name) for name in ("case", "status", "verdict", "tier", "round")}
    return fields | {"waiting": len(waiting(outcome)), "since": news or None}


def _line(outcome: Outcome, news: str) -> str:
    word, name = str(outcome.verdict or outcome.status), one_line(outcome.case)
    note = f"{count(len(waiting(outcome)), 'decision')} waiting" if waiting(outcome) else ""
    if news:
        word, note = news, f"was {word}"
    return f"{word:10}  tier {outcome.tier}  round {outcome.round}  {name}  {note}".rstrip()


@case_command.command()
@contract_flag
@click.option("--reason", required=True, help="Why the contract changes, for the record.")
@recorded_case_flags
def amend(contract: Path | None, reason: str, case: str | None, as_json: bool) -> None:
    """Adopt an edited contract. The count of rounds starts again, and the history stays."""
    with Repository.around(Path()) as repository:
        amended = recorded.amend(repository, recorded.current_case(repository, case), contract, reason)
    criteria = count(len(amended.criteria), "criterion", "criteria")
    print_result(amended, f"Amended: {criteria}. Next: `demur review`.", as_json)


@case_command.command()
@contract_flag
@click.option("--answer", help="The answer to its one question.  [default: ask]")
@recorded_case_flags
def sync(contract: Path | None, answer: str | None, case: str | None, as_json: bool) -> None:
    """Lock the criteria before work starts. It asks one question about the scope."""
    with Repository(Path()) as repository:
        change = pin_change(repository)
        name = case or case_name(repository, change.pin.base, None)
        with open_case(change, state_folder(repository), name) as (found, _):
            frozen = stored_contract(found)
        default = repository.root / "engagement/criteria.md"
        given = load_contract(contract) if contract else frozen or load_contract(default)
        if frozen and given.hash != frozen.hash:
            raise UsageError("That differs from the contract frozen for this case.", "Run `demur case amend` first.")
        question = sync_question(given)
        if not (answer or sys.stdin.isatty()):
            raise UsageError(f"Scope sync asks: {question}", 'Answer it: --answer "...".')
        event = Synced(given.hash, question, answer or click.prompt(inert(question)), recorded.person(repository))
        with recorded.writable(repository, found) as opened:
            if not frozen:
                freeze(opened, given)
            opened.append(event)
    print_result(event, f"Locked: {count(len(given.criteria), 'criterion', 'criteria')}.", as_json)


@case_command.command()
@click.argument(
    "folder", required=False, type=click.Path(path_type=Path), help="The engagement.  [default: engagement/]"
)
@recorded_case_flags
def check(folder: Path | None, case: str | None, as_json: bool) -> int:
    """Check an engagement's paperwork. There are 6 checks at tier S, 13 at M, 21 at L."""
    with Repository(Path()) as repository:
        folder = (folder or repository.root / "engagement").resolve()
        engagement = engagement_of(repository, recorded.current_case(repository, case), folder)
    checks = run_checks(engagement)
    counts = Counter[str](checked.status for checked in checks)
    status = next((status for status in ("fail", "not-yet-due") if counts[status]), "pass")
    tally = ", ".join(f"{counts[status]} {status}" for status in _COLOURS if counts[status])
    lines = [f"Tier {engagement.tier}, round {engagement.round}: {tally}"]
    for checked in checks:
        label = click.style(f"{checked.status:11}", fg=_COLOURS[checked.status])
        lines.append(f"  {label}  {checked.name}{' (overruled)' if checked.overruled else ''}")
        lines += (f"{'':17}{one_line(line)}" for line in (*checked.problems, checked.remedy) if line)
    result = {"schema": 1, "status": status, "tier": engagement.tier, "round": engagement.round, "checks": checks}
    print_result(result, "\n".join(lines), as_json)
    return int(status == "fail")


@case_command.command()
@click.option(
    "--as", "form", required=True, type=click.Choice(["engagement", "work-order", "verify"]), help="Which files."
)
@click.option(
    "--to",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where to write.  [default: engagement/, the work order's folder, or here]",
)
@recorded_case_flags
def export(form: str, to: Path | None, case: str | None, as_json: bool) -> None:
    """Write the case's records as another system's files."""
    with Repository.around(Path()) as repository:
        found = recorded.current_case(repository, case)
        recorded.last_facts(found)
        with recorded.writable(repository, found) as found:
            facts = found.latest("review") or recorded.last_facts(found)
            engagement = Path(facts.engagement or Path(facts.pin.root, "engagement"))
            beside = Path(facts.contract.source if facts.contract else "").parent
            folder = (to or {"engagement": engagement, "work-order": beside, "verify": Path()}[form]).resolve()
            outcome = outcome_now(repository, found, facts, folder if form == "engagement" else engagement)
            target = Target(folder, datetime.now(UTC))
            try:
                if form == "engagement":
                    done = export_engagement(target, outcome, found.history)
                elif form == "work-order":
                    done = export_work_order(target, outcome, facts.contract)
                else:
                    done = export_verify(target, outcome)
            except OSError as error:
                raise UsageError(f"Cannot write to {folder}: {error}.", "Name another folder with --to.") from None
    for name in done.kept:
        remedy = "Delete it to have it written again."
        echo(f"{name} was written or edited by someone else, and is left as it is. {remedy}", err=True)
    print_result(done, one_line(done.summary, 2000), as_json)


@case_command.command()
@recorded_case_flags
def archive(case: str | None, as_json: bool) -> int:
    """Close a merged or abandoned case. Its evidence and paperwork must be in order."""
    with (
        Repository.around(Path()) as repository,
        recorded.writable(repository, recorded.current_case(repository, case)) as found,
    ):
        done = archive_case(repository, found)
    archived = one_line(f"Archived {done.case} in {done.engagement or done.records}.", 2000)
    refused = "\n  ".join(["Not archived.", *(one_line(problem, 600) for problem in done.problems)])
    print_result(done, archived if done.archived else refused, as_json)
    return int(not done.archived)
