"""`demur review`: give a verdict on a change."""

from typing import Any

import click

from demur.cli.console import print_outcome, showing_progress
from demur.cli.flags import change_flags, same_family_flag
from demur.core.options import Options
from demur.pipeline.review import review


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
