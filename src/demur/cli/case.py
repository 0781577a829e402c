import sys
from pathlib import Path

import click

from demur.change.git import Repository
from demur.change.pin import resolve
from demur.cli import engagement
from demur.cli.common import case_flag, echo, echo_json, json_flag
from demur.errors import UsageError
from demur.kernel.deciding import waiting
from demur.kernel.verdict import settle
from demur.pipeline import recorded
from demur.pipeline.terms import freeze, load_contract, stored_contract
from demur.records.events import Synced
from demur.store.state import all_cases, case_name, open_case, state_folder
from demur.views.text import count, inert, one_line

config_flag = click.option("--config", hidden=True, expose_value=False)
contract_flag = click.option("--contract", type=click.Path(path_type=Path), metavar="FILE", help="The contract's file.")


@click.group("case")
def command() -> None:
    """A case is the record of one branch or pull request."""


for each in (engagement.check, engagement.export, engagement.archive):
    command.add_command(each)


@command.command("list")
@config_flag
@json_flag
def list_cases(as_json: bool) -> None:
    """Every open case, the newest first."""
    with Repository.around(Path()) as repository:
        cases = [(case, case.latest("review") or case.latest("check")) for case in all_cases(state_folder(repository))]
    outcomes = [settle(facts, case.history) for case, facts in cases if facts]
    rows = [
        {
            "case": o.case,
            "status": o.status,
            "verdict": o.verdict,
            "tier": o.tier,
            "round": o.round,
            "waiting": len(waiting(o)),
        }
        for o in outcomes
    ]
    if as_json:
        return echo_json({"schema": 1, "cases": rows})
    for outcome in outcomes:
        decisions = f"  {count(len(waiting(outcome)), 'decision')} waiting" if waiting(outcome) else ""
        word = outcome.verdict or outcome.status
        echo(f"{word:10}  tier {outcome.tier}  round {outcome.round}  {one_line(outcome.case)}{decisions}")
    return None if outcomes else echo("No case is open.")


@command.command()
@contract_flag
@click.option("--reason", required=True, help="Why the contract changes, for the record.")
@config_flag
@case_flag
@json_flag
def amend(contract: Path | None, reason: str, case: str | None, as_json: bool) -> None:
    """Adopt an edited contract. The count of rounds starts again, and the history stays."""
    with Repository.around(Path()) as repository:
        amended = recorded.amend(repository, recorded.current_case(repository, case), contract, reason)
    criteria = count(len(amended.criteria), "criterion", "criteria")
    echo_json(amended) if as_json else echo(f"Amended: {criteria}. Next: `demur review`.")


@command.command()
@contract_flag
@click.option("--answer", help="The answer to its one question.")
@config_flag
@case_flag
@json_flag
def sync(contract: Path | None, answer: str | None, case: str | None, as_json: bool) -> None:
    """Before work starts: answer one question about the scope, and lock the criteria."""
    from demur.kernel.scope import sync_question

    with Repository(Path()) as repository:
        name = case or case_name(repository, resolve(repository, None, None)[0], None)
        frozen, default = (
            stored_contract(recorded.current_case(repository, name)),
            repository.root / "engagement/criteria.md",
        )
        given = load_contract(contract or default) if contract or not frozen else frozen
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
    echo_json(event) if as_json else echo(f"Locked: {count(len(given.criteria), 'criterion', 'criteria')}.")
