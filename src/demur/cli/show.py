from pathlib import Path

import click

from demur.change.git import Repository
from demur.cli.common import case_flag, echo, echo_json, json_flag, print_outcome, terminal_width
from demur.errors import UsageError
from demur.kernel.verdict import settle
from demur.pipeline.recorded import current_case, last_facts
from demur.records.outcome import Facts, Outcome
from demur.views.detail import finding_text, objection_text, report_text, seat_text


@click.command("show")
@click.argument("id", required=False)
@click.option("--all", "everything", is_flag=True, help="The whole report: notes, coverage, provenance and seats.")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
@click.option("--config", hidden=True, expose_value=False)
@case_flag
@json_flag
def command(id: str | None, everything: bool, form: str, case: str | None, as_json: bool) -> None:
    """Show the last packet, or one objection, finding or seat in full."""
    with Repository.around(Path()) as repository:
        found = current_case(repository, case)
    facts = last_facts(found)
    outcome, as_json = settle(facts, found.history), as_json or form == "json"
    if id:
        record, text = _find(facts, outcome, id)
        echo_json(record) if as_json else echo(text)
        return
    print_outcome(outcome, as_json)
    if everything and not as_json:
        echo(f"\n{report_text(outcome)}")


def _find(facts: Facts, outcome: Outcome, id: str) -> tuple[object, str]:
    for raised in outcome.objections:
        if raised.id.lower() == id.lower():
            return raised, objection_text(outcome, raised, terminal_width())
    for finding in outcome.findings:
        if finding.id == id.upper():
            return finding, finding_text(finding)
    for seat in facts.seats:
        if seat.id == id.upper():
            return seat, seat_text(seat)
    raise UsageError(f"The last outcome has nothing with the id {id}.", "`demur show --all` lists every id.")
