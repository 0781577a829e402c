from pathlib import Path

import click

from demur.cli.common import base_flag, config_flag, echo, echo_json, json_flag
from demur.cli.progress import showing_progress
from demur.onboarding.doctor import examine
from demur.views.text import one_line

_COLOURS = {"ok": "green", "note": "yellow", "fail": "red"}


@click.command("doctor")
@base_flag
@config_flag
@json_flag
def command(base: str | None, config: str | None, as_json: bool) -> int:
    """Test git, the policy, the sandbox, the checks and the logins.

    Spends nothing. Exits with 1 when something needs mending.
    """
    with showing_progress() as progress:
        found = examine(Path(), base, Path(config) if config else None, progress)
    healthy = all(each.status != "fail" for each in found)
    if as_json:
        echo_json({"schema": 1, "ok": healthy, "diagnoses": found})
        return int(not healthy)
    column = max(len(each.subject) for each in found)
    for each in found:
        status = click.style(each.status.ljust(4), fg=_COLOURS[each.status], bold=True)
        echo(f"{status}  {one_line(each.subject).ljust(column)}  {one_line(each.message, 600)}")
        if each.remedy:
            echo(" " * (column + 8) + click.style(one_line(each.remedy, 600), fg="cyan"))
    return int(not healthy)
