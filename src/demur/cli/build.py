"""`demur build`, `fix` and `resume`: have a writer make or repair a change, on a branch of its own."""

from pathlib import Path
from typing import Any

import click

from demur.cli.console import print_result, showing_progress, terminal_width
from demur.cli.flags import case_flag, config_flag, json_flag, same_family_flag
from demur.core.build import BuildOutcome
from demur.core.errors import UsageError
from demur.integrations.tickets.request import ticket_for
from demur.repo.git import Repository
from demur.views.build import phases_text
from demur.views.packet import packet_text
from demur.views.text import inert
from demur.workflows.build.running import new_build, new_fix, policy_base, run_build
from demur.workflows.build.state import build_of, status_of
from demur.workflows.build.table import choices


@click.command
@click.argument("request", required=False, help="A sentence, a ticket such as PROJ-123 or #12, or a file.")
@click.option("--pattern", type=click.Choice(choices()), help="Which phases to run.  [default: by the request]")
@click.option("--contract", metavar="FILE", help="What the work must do, in place of a drafted spec.")
@click.option("--status", is_flag=True, help="Only say how the last build stands, or the one that REQUEST names.")
@click.option("--from-author", is_flag=True, hidden=True)  # `demur mcp` sets it
@same_family_flag
@config_flag
@json_flag
def build_command(
    request: str | None,
    pattern: str | None,
    status: bool,
    contract: str | None,
    from_author: bool,
    as_json: bool,
    **flags: Any,
) -> int:
    """Take a request or a ticket to a reviewed branch. Your checkout is left alone."""
    if status:
        with Repository(Path()) as repository:
            return _print_build(status_of(repository, request), as_json)
    if not request or not request.strip():
        raise UsageError("There is nothing to build.", 'Say what: `demur build "PROJ-123"`, or a sentence.')
    with showing_progress() as progress, Repository(Path()) as repository:
        ticket = ticket_for(repository, policy_base(repository), request, Path())
        new = new_build(repository, request, ticket, progress, pattern, contract, from_author)
        outcome = run_build(repository, new, progress, **flags)
    return _print_build(outcome, as_json)


@click.command
@case_flag
@same_family_flag
@config_flag
@json_flag
def fix_command(case: str | None, as_json: bool, **flags: Any) -> int:
    """Have the writer repair a rejected change, on a new branch."""
    with showing_progress() as progress, Repository(Path()) as repository:
        new, origin = new_fix(repository, case)
        outcome = run_build(repository, new, progress, origin=origin, **flags)
    return _print_build(outcome, as_json)


@click.command
@click.argument("case", metavar="[BRANCH]", required=False, help="The build's branch or id.  [default: the last build]")
@config_flag
@json_flag
def resume_command(case: str | None, config: str | None, as_json: bool) -> int:
    """Go on with a build after a decision, a crash or Ctrl-C. No finished phase is repeated."""
    with showing_progress() as progress, Repository(Path()) as repository:
        outcome = run_build(repository, build_of(repository, case)[1], progress, config)
    return _print_build(outcome, as_json)


def _print_build(outcome: BuildOutcome, as_json: bool) -> int:
    phases = phases_text(outcome.branch, outcome.pattern, outcome.phases, terminal_width())
    why = next((each for each in outcome.objections if each.code == "build_unfinished"), None)
    ending = inert(f"Not finished: {why.message}. {why.action}") if why else packet_text(outcome, terminal_width())
    print_result(outcome, f"{phases}\n{ending}", as_json)
    return outcome.exit_code
