from typing import Any

import click

from demur.cli.build import print_build
from demur.cli.common import config_flag, json_flag
from demur.cli.progress import showing_progress
from demur.core.options import Options


@click.command("resume")
@click.argument("case", metavar="[BRANCH]", required=False, help="The build's branch or id.  [default: the last build]")
@config_flag
@json_flag
def command(as_json: bool, **flags: Any) -> int:
    """Go on with a build after a decision, a crash or Ctrl-C. No finished phase is repeated."""
    from demur.workflows.build.running import resume

    with showing_progress() as progress:
        outcome = resume(Options(**flags), progress)
    return print_build(outcome, as_json)
