"""`demur show`: print the last outcome, or one part of it, in any format."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import click

from demur.cli.console import echo_json, page, print_outcome, terminal_width
from demur.cli.flags import recorded_case_flags
from demur.core.errors import UsageError
from demur.core.outcome import Facts, Outcome
from demur.pipeline.recorded import current_case, facts_with, last_facts
from demur.pipeline.shown_code import patch_adding, patch_of, shown_code_of
from demur.repo.files import decode
from demur.repo.git import Repository
from demur.repo.store.state import state_folder
from demur.views.detail import finding_text, objection_text, report_text, seat_text
from demur.views.markdown import markdown_of
from demur.views.packet import packet_text
from demur.views.report import html_of
from demur.views.sarif import sarif_of
from demur.views.text import inert

_DOCUMENTS = ("html", "markdown", "sarif")


@click.command
@click.argument("id", required=False, help="An objection, a finding (R1-F1) or a seat (R1).")
@click.option("--all", "everything", is_flag=True, help="The whole report: notes, coverage, provenance and seats.")
@click.option(
    "--format", "form", type=click.Choice(["text", "json", *_DOCUMENTS]), default="text", help="How to print."
)
@click.option("--patch", is_flag=True, help="For `git apply`: a finding's reproduction and fix, or calls as tests.")
@recorded_case_flags
def show_command(id: str | None, everything: bool, form: str, patch: bool, case: str | None, as_json: bool) -> None:
    """Show the last outcome, or one part of it in full."""
    if form in _DOCUMENTS and (id or as_json):
        raise UsageError(f"--format {form} is the whole outcome.", f"Leave out {'the id' if id else '--json'}.")
    if patch and (not id or as_json or form != "text"):
        raise UsageError("--patch takes a finding's id, and no format.", "For example: `demur show R1-F1 --patch`.")
    with Repository.around(Path()) as repository:
        found = current_case(repository, case)
        facts = facts_with(found, id) if id else last_facts(found)
        outcome, as_json = found.outcome(facts), as_json or form == "json"
        if id and patch:
            _print_patch(repository, outcome, id)
        elif id and as_json:
            echo_json(_find(facts, outcome, id)[0])
        elif id:
            page(_find(facts, outcome, id)[1])
        elif form == "sarif":
            echo_json(sarif_of(outcome))
        elif form == "markdown":
            click.echo(markdown_of(outcome).encode())  # as bytes, so that it is UTF-8 whatever the locale
        elif form == "html":
            with _repository_of(repository, outcome) as trees:
                click.echo(html_of(outcome, shown_code_of(trees, outcome)).encode())
        elif everything and not as_json:
            page(f"{packet_text(outcome, terminal_width())}\n\n{report_text(outcome)}")
        else:
            print_outcome(outcome, as_json)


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


def _print_patch(home: Repository | None, outcome: Outcome, id: str) -> None:
    finding = next((finding for finding in outcome.findings if finding.id == id.upper()), None)
    if test := next((raised.test for raised in outcome.objections if raised.id.lower() == id.lower()), None):
        patch = patch_adding(test)
    elif finding:
        with _repository_of(home, outcome) as repository:
            patch = patch_of(repository, outcome, finding)
        if not (finding.proof and finding.proof.flips == "fix"):
            click.echo(f"demur has seen no fix for {finding.id} work. Read the patch before you run it.", err=True)
    else:
        remedy = "Only a reviewer's finding, such as R1-F1, or a change of behaviour has a patch."
        raise UsageError(f"The last outcome has no finding {id}.", remedy)
    click.echo(inert(decode(patch)) if sys.stdout.isatty() else patch, nl=False)


def _repository_of(home: Repository | None, outcome: Outcome) -> AbstractContextManager[Repository | None]:
    """The repository that has the pinned trees."""
    return Repository.create(state_folder(home) / "artifacts") if outcome.pin.artifact else nullcontext(home)
