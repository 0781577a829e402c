from typing import Any

import click

from demur.cli.common import (
    base_flag,
    case_flag,
    config_flag,
    echo,
    echo_json,
    head_flag,
    json_flag,
)
from demur.core.options import Options
from demur.pipeline.gate import gate
from demur.views.text import one_line


@click.command("gate")
@base_flag
@head_flag
@config_flag
@case_flag
@json_flag
def command(as_json: bool, **flags: Any) -> int:
    """Say whether this commit may be merged.

    Exits with 0 only if exactly its tree was accepted, against this base and policy.
    """
    outcome = gate(Options(**flags))
    if as_json:
        echo_json(outcome)
    elif outcome.status == "passed":
        echo(f"{click.style('OPEN', fg='green', bold=True)}  tree {outcome.pin.tree[:10]} was accepted")
    else:
        why, word = outcome.objections[0], click.style("CLOSED", fg="red", bold=True)
        echo(f"{word}  {one_line(why.message, 600)}\n  Next: {one_line(why.action, 600)}")
    return outcome.exit_code
