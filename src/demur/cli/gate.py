"""`demur gate`: say whether a commit may be merged."""

from typing import Any

import click

from demur.cli.console import print_result
from demur.cli.flags import base_flag, case_flag, config_flag, head_flag, json_flag
from demur.core.options import Options
from demur.pipeline.gate import gate
from demur.views.text import one_line


@click.command
@base_flag
@head_flag
@config_flag
@case_flag
@json_flag
def gate_command(as_json: bool, **flags: Any) -> int:
    """Say whether this commit may be merged.

    Exits with 0 only if exactly its tree was accepted, against this base and policy.
    """
    outcome = gate(Options(**flags))
    if outcome.status == "passed":
        text = f"{click.style('OPEN', fg='green', bold=True)}  tree {outcome.pin.tree[:10]} was accepted"
    else:
        why, word = outcome.objections[0], click.style("CLOSED", fg="red", bold=True)
        text = f"{word}  {one_line(why.message, 600)}\n  Next: {one_line(why.action, 600)}"
    print_result(outcome, text, as_json)
    return outcome.exit_code
