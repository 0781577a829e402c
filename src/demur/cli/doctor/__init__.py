"""`demur doctor`: print a diagnosis, or with `--fix` ask for grants and report on them."""

from collections.abc import Iterator
from pathlib import Path

import click
from click import style

from demur.cli.console import print_result, showing_progress, terminal_width
from demur.cli.doctor.diagnosis import Diagnosis, examine
from demur.cli.doctor.fix import Offer, run_fix
from demur.cli.doctor.fix.text import question_text, report_text
from demur.cli.flags import base_flag, config_flag, json_flag
from demur.core.errors import UsageError
from demur.views.text import one_line, paragraph

_COLOURS = {"ok": "green", "note": "yellow", "fail": "red"}


@click.command
@base_flag
@config_flag
@click.option("--fix", "fixing", is_flag=True, help="Find what the base's tests lack in the sandbox, and offer it.")
@click.option("--yes", is_flag=True, help="With --fix, agree to all but a file or variable that holds a secret.")
@json_flag
def doctor_command(base: str | None, config: str | None, fixing: bool, yes: bool, as_json: bool) -> int:
    """Test git, the policy, the sandbox, the checks, a fleet and the logins.

    Spends nothing. Exits with 1 when something needs mending.
    """
    policy = Path(config) if config else None
    if fixing:
        return _fix(base, policy, yes, as_json)
    if yes:
        raise UsageError("`--yes` answers the questions of `--fix`.", "Run `demur doctor --fix --yes`.")
    with showing_progress() as progress:
        found = examine(Path(), base, policy, progress)
    healthy = all(each.status != "fail" for each in found)
    print_result({"schema": 1, "ok": healthy, "diagnoses": found}, "\n".join(_rows(found)), as_json, wrap=False)
    return 0 if healthy else 1


def _fix(base: str | None, policy: Path | None, yes: bool, as_json: bool) -> int:
    asked: set[str] = set()

    def ask(offer: Offer) -> bool | None:
        if yes and not offer.secret:
            return True
        if answer := progress.ask(question_text(offer, terminal_width()), ("no", "yes")):
            asked.add(offer.what)
            return answer == "yes"
        return False if yes else None

    with showing_progress() as progress:
        report = run_fix(Path(), base, policy, ask, progress)
    text = report_text(report, asked, terminal_width())
    print_result({"schema": 1, "ok": report.ok, **vars(report)}, text, as_json, wrap=False)
    return 0 if report.ok else 1


def _rows(found: list[Diagnosis]) -> Iterator[str]:
    column, width = max(len(each.subject) for each in found), terminal_width()
    room = max(width - column - 8, 30) if width else None
    for each in found:
        status = style(each.status.ljust(4), fg=_COLOURS[each.status], bold=True)
        rows = [*paragraph(each.message, room), *(style(row, fg="cyan") for row in paragraph(each.remedy, room))]
        yield f"{status}  {one_line(each.subject).ljust(column)}  " + f"\n{' ' * (column + 8)}".join(rows)
