"""`demur init`: write a first policy, and a CI job if asked."""

from collections.abc import Iterator
from pathlib import Path

import click

from demur.cli.console import print_result
from demur.cli.flags import json_flag
from demur.cli.onboarding.init import NewPolicy, write_policy
from demur.integrations.ci.workflow import plan_workflow
from demur.repo.config.policy import POLICY_FILE
from demur.repo.git import Repository
from demur.views.text import one_line


@click.command
@click.option(
    "--ci",
    type=click.Choice(["auto", "github", "gitlab"], False),
    is_flag=False,
    flag_value="auto",
    help="Also write a CI job that reviews pull requests.",
)
@click.option("--from", "source", metavar="URL", help="The git URL from which that job installs demur.")
@json_flag
def init_command(ci: str | None, source: str | None, as_json: bool) -> None:
    """Write a demur.toml for this project's stack."""
    if ci or source:
        _with_workflow(ci or "auto", source, as_json)
    else:
        written = write_policy(Path())
        print_result(written, "\n".join(_account_of(written)), as_json)


def _account_of(written: NewPolicy) -> Iterator[str]:
    yield f"Wrote {one_line(written.path)}"
    column = max((len(check.name) for check in written.checks), default=0)
    for check in written.checks:
        yield f"  {click.style(one_line(check.name).ljust(column), bold=True)}  {one_line(check.command)}"
    if not written.has_tests:
        yield "  No tests were found. If there are some, set `tests.command` in it."
    yield "Next: run `demur doctor`, commit the file, and run `demur review` on a change."


def _with_workflow(service: str, source: str | None, as_json: bool) -> None:
    with Repository(Path()) as repository:
        workflow = plan_workflow(repository, service, source)
    paths = [] if (repository.root / POLICY_FILE).exists() else [write_policy(Path()).path]
    workflow.write()
    paths.append(str(workflow.path))
    steps = (f"In {POLICY_FILE}, set `review.author`.", *workflow.steps)
    numbered = (f"  {number}. {step}" for number, step in enumerate(steps, 1))
    text = "\n".join([*(f"Wrote {one_line(path)}" for path in paths), "Next:", *numbered])
    print_result({"schema": 1, "paths": paths, "next": steps}, text, as_json)
