from pathlib import Path

import click

from demur.change.git import Repository
from demur.cli.common import echo, echo_json, json_flag
from demur.config.policy import POLICY_FILE
from demur.onboarding.init import write_policy
from demur.views.text import one_line


@click.command("init")
@click.option(
    "--ci",
    type=click.Choice(["auto", "github", "gitlab"], False),
    is_flag=False,
    flag_value="auto",
    help="Also write a CI job that reviews pull requests.",
)
@click.option("--from", "source", metavar="URL", help="The git URL from which that job installs demur.")
@json_flag
def command(ci: str | None, source: str | None, as_json: bool) -> None:
    """Write a demur.toml for this project's stack."""
    if ci or source:
        _with_workflow(ci or "auto", source, as_json)
        return
    written = write_policy(Path())
    if as_json:
        echo_json(written)
        return
    echo(f"Wrote {one_line(written.path)}")
    column = max((len(check.name) for check in written.checks), default=0)
    for check in written.checks:
        echo(f"  {click.style(one_line(check.name).ljust(column), bold=True)}  {one_line(check.command)}")
    if not written.has_tests:
        echo("  No tests were found. If there are some, set `tests.command` in it.")
    echo("Next: run `demur doctor`, commit the file, and run `demur review` on a change.")


def _with_workflow(service: str, source: str | None, as_json: bool) -> None:
    from demur.integrations.workflows import plan_workflow

    with Repository(Path()) as repository:
        workflow = plan_workflow(repository, service, source)
    paths = [] if (repository.root / POLICY_FILE).exists() else [write_policy(Path()).path]
    workflow.write()
    paths.append(str(workflow.path))
    steps = (f"In {POLICY_FILE}, set `review.author`, and `tests.setup` to install dependencies.", *workflow.steps)
    if as_json:
        echo_json({"schema": 1, "paths": paths, "next": steps})
    else:
        numbered = (f"  {number}. {step}" for number, step in enumerate(steps, 1))
        echo("\n".join([*(f"Wrote {one_line(path)}" for path in paths), "Next:", *numbered]))
