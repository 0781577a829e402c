"""`demur publish` and `demur ci`: put a verdict on a pull request."""

from pathlib import Path

import click

from demur.cli.console import echo, print_outcome, print_result, showing_progress
from demur.cli.flags import recorded_case_flags
from demur.core.errors import UsageError
from demur.integrations.ci.event import Request, requested
from demur.integrations.ci.job import review_pull, review_queued
from demur.integrations.forges import forge_of
from demur.integrations.forges.publishing import Published, find_pull, publish
from demur.repo.git import Repository
from demur.views.text import count, one_line


@click.command
@click.option("--pr", type=click.IntRange(1), metavar="N", help="The pull request.  [default: that of the case]")
@click.option("--open-pr", is_flag=True, help="Push the branch, and open a pull request if it has none.")
@recorded_case_flags
def publish_command(pr: int | None, open_pr: bool, case: str | None, as_json: bool) -> None:
    """Put the verdict on its pull request, on GitHub or GitLab.

    Exits with 0 once it is there, whatever the verdict. It can always be repeated.
    """
    if pr and open_pr:
        raise UsageError("--open-pr does not go with --pr.", "Leave one of them out.")
    with Repository(Path()) as repository:
        forge = forge_of(repository)
        pull = forge.pull(pr) if pr else find_pull(repository, forge, case, open_pr)
        published = publish(repository, forge, pull, case)
    print_result(published, _published_text(published), as_json)


@click.command
@click.option("--pr", type=click.IntRange(1), metavar="N", help="The pull request.  [default: that of the CI event]")
def ci_command(pr: int | None) -> None:
    """Review a pull request in a CI job, and publish the verdict.

    It first takes the rulings from the comments. Exits with 0 once the verdict is published: the commit status `demur`
    is what to require for a merge.
    """
    if not (request := Request(pr) if pr else requested()):
        return echo("This event asks for no review.")
    with Repository(Path()) as repository, showing_progress() as progress:
        forge = forge_of(repository)
        if not (pull := forge.pull(request.number)).is_open:
            return echo(f"Pull request {pull.number} is closed.")
        if request.queued:
            outcome, published = review_queued(repository, forge, pull, request.queued, progress)
        else:
            outcome, published = review_pull(repository, forge, pull, progress)
    print_outcome(outcome, as_json=False)
    return echo(_published_text(published))


def _published_text(published: Published) -> str:
    parts = [f"status {published.status} on {published.commit[:8]}", count(len(published.inline), "new inline comment")]
    parts += [f"{one_line(id)} is outside the diff, and only in the summary" for id in published.summary_only]
    return f"Published to {one_line(published.url)}\n  {' · '.join(parts)}"
