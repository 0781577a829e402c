from pathlib import Path

import click

from demur.cli.common import case_flag, json_flag, print_result, unused_config_flag
from demur.core.errors import UsageError
from demur.integrations.forges import forge_of
from demur.integrations.forges.opening import find_pull
from demur.integrations.forges.publishing import Published, publish
from demur.repo.git import Repository
from demur.views.text import count, one_line


@click.command("publish")
@click.option("--pr", type=click.IntRange(1), metavar="N", help="The pull request.  [default: that of the case]")
@click.option("--open-pr", is_flag=True, help="Push the branch, and open a pull request if it has none.")
@unused_config_flag
@case_flag
@json_flag
def command(pr: int | None, open_pr: bool, case: str | None, as_json: bool) -> None:
    """Put the verdict on its pull request, on GitHub or GitLab.

    Exits with 0 once it is there, whatever the verdict. It can always be repeated.
    """
    if pr and open_pr:
        raise UsageError("--open-pr does not go with --pr.", "Leave one of them out.")
    with Repository(Path()) as repository:
        forge = forge_of(repository)
        pull = forge.pull(pr) if pr else find_pull(repository, forge, case, open_pr)
        published = publish(repository, forge, pull, case)
    print_result(published, published_text(published), as_json)


def published_text(published: Published) -> str:
    parts = [f"status {published.status} on {published.commit[:8]}", count(len(published.inline), "new inline comment")]
    parts += [f"{one_line(id)} is outside the diff, and only in the summary" for id in published.summary_only]
    return f"Published to {one_line(published.url)}\n  {' · '.join(parts)}"
