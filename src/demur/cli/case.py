import sys
from pathlib import Path

import click

from demur.cli import engagement
from demur.cli.common import (
    case_flag,
    json_flag,
    print_result,
    unused_config_flag,
)
from demur.core.errors import UsageError
from demur.core.events import Synced
from demur.core.outcome import Outcome
from demur.core.rules.deciding import waiting
from demur.core.rules.verdict import settle
from demur.pipeline import recorded
from demur.pipeline.terms import freeze, load_contract, stored_contract
from demur.repo.git import Repository
from demur.repo.pin import resolve
from demur.repo.store.state import all_cases, case_name, open_case, state_folder
from demur.views.text import count, inert, one_line

contract_flag = click.option("--contract", type=click.Path(path_type=Path), metavar="FILE", help="Read it from here.")


@click.group("case")
def command() -> None:
    """Manage cases, the records of branches and pull requests."""


for each in (engagement.check, engagement.export, engagement.archive):
    command.add_command(each)


@command.command("list")
@unused_config_flag
@json_flag
def list_cases(as_json: bool) -> None:
    """List the open cases, the newest first."""
    with Repository.around(Path()) as repository:
        cases = [(case, case.latest("review") or case.latest("check")) for case in all_cases(state_folder(repository))]
    outcomes = [settle(facts, case.history) for case, facts in cases if facts]
    listing = "\n".join(map(_line, outcomes)) or "No case is open."
    print_result({"schema": 1, "cases": list(map(_row, outcomes))}, listing, as_json)


def _row(outcome: Outcome) -> dict[str, object]:
    fields = {name: getattr(outcome, name) for name in ("case", "status", "verdict", "tier", "round")}
    return fields | {"waiting": len(waiting(outcome))}


def _line(outcome: Outcome) -> str:
    decisions = f"  {count(len(waiting(outcome)), 'decision')} waiting" if waiting(outcome) else ""
    word = outcome.verdict or outcome.status
    return f"{word:10}  tier {outcome.tier}  round {outcome.round}  {one_line(outcome.case)}{decisions}"


@command.command()
@contract_flag
@click.option("--reason", required=True, help="Why the contract changes, for the record.")
@unused_config_flag
@case_flag
@json_flag
def amend(contract: Path | None, reason: str, case: str | None, as_json: bool) -> None:
    """Adopt an edited contract. The count of rounds starts again, and the history stays."""
    with Repository.around(Path()) as repository:
        amended = recorded.amend(repository, recorded.current_case(repository, case), contract, reason)
    criteria = count(len(amended.criteria), "criterion", "criteria")
    print_result(amended, f"Amended: {criteria}. Next: `demur review`.", as_json)


@command.command()
@contract_flag
@click.option("--answer", help="The answer to its one question.  [default: ask]")
@unused_config_flag
@case_flag
@json_flag
def sync(contract: Path | None, answer: str | None, case: str | None, as_json: bool) -> None:
    """Lock the criteria before work starts. It asks one question about the scope."""
    from demur.core.rules.scope import sync_question

    with Repository(Path()) as repository:
        name = case or case_name(repository, resolve(repository, None, None)[0], None)
        frozen = stored_contract(recorded.current_case(repository, name))
        if contract:
            given = load_contract(contract)
        else:
            given = frozen or load_contract(repository.root / "engagement/criteria.md")
        if frozen and given.hash != frozen.hash:
            raise UsageError("That differs from the contract frozen for this case.", "Run `demur case amend` first.")
        question = sync_question(given)
        if not (answer or sys.stdin.isatty()):
            raise UsageError(f"Scope sync asks: {question}", 'Answer it: --answer "...".')
        event = Synced(given.hash, question, answer or click.prompt(inert(question)), recorded.person(repository))
        with open_case(repository, state_folder(repository), name) as opened:
            if not frozen:
                freeze(opened, given)
            opened.append(event)
    print_result(event, f"Locked: {count(len(given.criteria), 'criterion', 'criteria')}.", as_json)
