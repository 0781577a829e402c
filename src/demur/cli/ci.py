from pathlib import Path

import click

from demur.cli.common import echo, print_outcome
from demur.cli.progress import showing_progress
from demur.cli.publish import published_text
from demur.integrations.ci.event import number_in_event
from demur.integrations.ci.job import run
from demur.integrations.forges import forge_of
from demur.repo.git import Repository


@click.command("ci")
@click.option("--pr", type=click.IntRange(1), metavar="N", help="The pull request.  [default: that of the CI event]")
def command(pr: int | None) -> None:
    """Review a pull request in a CI job, and publish the verdict.

    It first takes the rulings from the comments. Exits with 0 once the verdict is published: the commit status `demur`
    is what to require for a merge.
    """
    if not (number := pr or number_in_event()):
        return echo("This event asks for no review.")
    with Repository(Path()) as repository, showing_progress() as progress:
        forge = forge_of(repository)
        if not (pull := forge.pull(number)).is_open:
            return echo(f"Pull request {number} is closed.")
        outcome, published = run(repository, forge, pull, progress)
    print_outcome(outcome, as_json=False)
    return echo(published_text(published))
