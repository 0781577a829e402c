from typing import Any

import click

from demur.cli.common import change_flags, print_outcome
from demur.cli.progress import showing_progress
from demur.pipeline.review import check
from demur.records.options import Options


@click.command("check")
@change_flags
@click.option("--no-run", is_flag=True, help="Execute nothing: only read the change.")
def command(as_json: bool, **flags: Any) -> int:
    """Run the gates and the tests, with no model and no verdict."""
    with showing_progress() as progress:
        outcome = check(Options(**flags), progress)
    return print_outcome(outcome, as_json)
