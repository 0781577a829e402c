from pathlib import Path

import click

from demur.cli.common import echo, echo_json, json_flag
from demur.onboarding.init import write_policy
from demur.views.text import one_line


@click.command("init")
@json_flag
def command(as_json: bool) -> None:
    """Write a demur.toml for this project's stack."""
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
