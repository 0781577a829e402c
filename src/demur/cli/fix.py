from typing import Any

import click

from demur.cli.build import print_build
from demur.cli.common import (
    case_flag,
    config_flag,
    json_flag,
    same_family_flag,
)
from demur.cli.progress import showing_progress
from demur.core.options import Options


@click.command("fix")
@case_flag
@same_family_flag
@config_flag
@json_flag
def command(as_json: bool, **flags: Any) -> int:
    """Have the writer repair a rejected change, on a new branch."""
    from demur.workflows.build.running import fix

    with showing_progress() as progress:
        outcome = fix(Options(**flags), progress)
    return print_build(outcome, as_json)
