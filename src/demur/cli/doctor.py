from collections.abc import Iterator
from pathlib import Path

import click

from demur.cli.common import (
    base_flag,
    config_flag,
    json_flag,
    print_result,
)
from demur.cli.progress import showing_progress
from demur.onboarding.doctor import Diagnosis, examine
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
    print_result({"schema": 1, "ok": healthy, "diagnoses": found}, "\n".join(_rows(found)), as_json)
    return 0 if healthy else 1


def _rows(found: list[Diagnosis]) -> Iterator[str]:
    column = max(len(each.subject) for each in found)
    for each in found:
        status = click.style(each.status.ljust(4), fg=_COLOURS[each.status], bold=True)
        yield f"{status}  {one_line(each.subject).ljust(column)}  {one_line(each.message, 600)}"
        if each.remedy:
            yield " " * (column + 8) + click.style(one_line(each.remedy, 600), fg="cyan")
