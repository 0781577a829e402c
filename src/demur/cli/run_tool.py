"""`demur run-tool`: what the `run` program of a `command` or `inbox` reviewer starts. `--help` does not list it."""

import sys
from pathlib import Path

import click

from demur.cli.console import echo
from demur.panel.backends import ToolError
from demur.panel.run_tool import installed_grant, open_tool
from demur.repo.git import Repository
from demur.views.text import inert


@click.command
@click.argument("folder", type=click.Path(path_type=Path))
def run_tool_command(folder: Path) -> int:
    """Do the run that standard input describes. Exits with 0 if it ran, whatever came of it."""
    with Repository(Path()) as repository, open_tool(installed_grant(folder), repository, folder) as tool:
        try:
            echo(inert(tool.use(sys.stdin.buffer.read())))
        except ToolError as error:
            echo(inert(str(error)))
            return 2
    return 0
