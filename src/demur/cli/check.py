"""`demur check`: scan the change and run its tests, with no model."""

from typing import Any

import click

from demur.cli.console import print_outcome, print_result, showing_progress, terminal_width
from demur.cli.flags import change_flags
from demur.core.options import Options
from demur.pipeline.review import check


@click.command
@change_flags
@click.option("--no-run", is_flag=True, help="Execute nothing: only read the change.")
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
    from demur.views.history import history_text

    with showing_progress() as progress:
        history = check_history(options, count, progress)
    print_result(history, history_text(history, terminal_width()), as_json)
    return 0
