"""`demur review` gives a verdict on a change, and `demur check` scans it and runs its tests with no model."""

from typing import Any

import click

from demur.cli.console import print_outcome, print_result, showing_progress, terminal_width
from demur.cli.flags import change_flags, same_family_flag
from demur.core.options import Options
from demur.pipeline.review import check, review
from demur.views.history import history_text


@click.command
@change_flags
@click.option("--author", metavar="FAMILY", help="Whose model wrote it: anthropic, openai, google, ... or human.")
@same_family_flag
@click.option("--handoff", metavar="FILE", help="The author's account. No first pass sees it.")
@click.option("--tier", type=click.Choice(["S", "M", "L"]), help="Review at this tier or higher.")
@click.option("--effort", type=click.Choice(["default", "max"]), default="default", help="max: the next tier's panel.")
@click.option("--artifact", metavar="PATH", help="Review this report, design or folder in place of a change.")
@click.option("--pr", type=click.IntRange(1), metavar="N", help="Take base, head and text from this pull request.")
@click.option("--attended", is_flag=True, help="A person is watching, so a small change needs no forced review.")
def review_command(as_json: bool, **flags: Any) -> int:
    """Review the change and give a verdict.

    Pins the change, runs the scans and the tests, seats independent reviewers, and runs their reproductions.
    """
    options = Options(**flags)
    if options.pr:
        from demur.integrations.forges import with_pull_request  # the HTTP client is slow to load

        options = with_pull_request(options, options.pr)
    with showing_progress() as progress:
        outcome = review(options, progress)
    return print_outcome(outcome, as_json)


@click.command
@change_flags
@click.option("--no-run", is_flag=True, help="Execute nothing: only read the change.")
@click.option("--quick", is_flag=True, help="Run only the tests that reach your edits since the last whole run.")
@click.option("--history", type=click.IntRange(1), metavar="N", help="Say which of the last N commits it would stop.")
def check_command(as_json: bool, history: int | None, **flags: Any) -> int:
    """Run the scans and the tests, with no model and no verdict."""
    if history:
        return _check_history(Options(**flags), history, as_json)
    with showing_progress() as progress:
        outcome = check(Options(**flags), progress)
    return print_outcome(outcome, as_json)


def _check_history(options: Options, count: int, as_json: bool) -> int:
    from demur.pipeline.history import check_history

    with showing_progress() as progress:
        history = check_history(options, count, progress)
    print_result(history, history_text(history, terminal_width()), as_json)
    return 0
