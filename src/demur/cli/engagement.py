"""`demur case check`, `export` and `archive`."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import click

from demur.cli.common import (
    case_flag,
    echo,
    echo_json,
    json_flag,
    print_result,
    unused_config_flag,
)
from demur.core.errors import UsageError
from demur.pipeline import recorded
from demur.repo.git import Repository
from demur.views.text import one_line

_COLOURS = {"pass": "green", "fail": "red", "not-yet-due": "yellow"}


@click.command()
@click.argument(
    "folder", required=False, type=click.Path(path_type=Path), help="The engagement.  [default: engagement/]"
)
@unused_config_flag
@case_flag
@json_flag
def check(folder: Path | None, case: str | None, as_json: bool) -> int:
    """Check an engagement's paperwork. There are 6 checks at tier S, 13 at M, 21 at L."""
    from demur.contracts.agency.checks import run_checks
    from demur.contracts.agency.standing import engagement_of

    with Repository(Path()) as repository:
        folder = (folder or repository.root / "engagement").resolve()
        engagement = engagement_of(repository, recorded.current_case(repository, case), folder)
    checks = run_checks(engagement)
    counts = Counter[str](checked.status for checked in checks)
    if as_json:
        status = "fail" if counts["fail"] else "not-yet-due" if counts["not-yet-due"] else "pass"
        echo_json({"schema": 1, "status": status, "tier": engagement.tier, "round": engagement.round, "checks": checks})
        return int(bool(counts["fail"]))
    tally = ", ".join(f"{counts[status]} {status}" for status in _COLOURS if counts[status])
    echo(f"Tier {engagement.tier}, round {engagement.round}: {tally}")
    for checked in checks:
        label = click.style(f"{checked.status:11}", fg=_COLOURS[checked.status])
        echo(f"  {label}  {checked.name}{' (overruled)' if checked.overruled else ''}")
        for line in filter(None, (*checked.problems, checked.remedy)):
            echo(f"{'':17}{one_line(line)}")
    return int(bool(counts["fail"]))


@click.command()
@click.option(
    "--as", "form", required=True, type=click.Choice(["engagement", "work-order", "verify"]), help="Which files."
)
@click.option(
    "--to",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where to write.  [default: engagement/, the work order's folder, or here]",
)
@unused_config_flag
@case_flag
@json_flag
def export(form: str, to: Path | None, case: str | None, as_json: bool) -> None:
    """Write the case's records as another system's files."""
    from demur.contracts.agency.standing import outcome_now
    from demur.contracts.exports import Target
    from demur.contracts.exports.engagement import export_engagement
    from demur.contracts.exports.verify import export_verify
    from demur.contracts.exports.work_order import export_work_order

    with Repository.around(Path()) as repository:
        found = recorded.current_case(repository, case)
        recorded.last_facts(found)
        with recorded.writable(repository, found) as found:
            facts = found.latest("review") or recorded.last_facts(found)
            engagement = Path(facts.engagement or Path(facts.pin.root, "engagement"))
            beside = Path(facts.contract.source if facts.contract else "").parent
            folder = (to or {"engagement": engagement, "work-order": beside, "verify": Path()}[form]).resolve()
            outcome = outcome_now(repository, found, facts, folder if form == "engagement" else engagement)
            target = Target(folder, datetime.now(UTC))
            try:
                if form == "engagement":
                    done = export_engagement(target, outcome, found.history)
                elif form == "work-order":
                    done = export_work_order(target, outcome, facts.contract)
                else:
                    done = export_verify(target, outcome)
            except OSError as error:
                raise UsageError(f"Cannot write to {folder}: {error}.", "Name another folder with --to.") from None
    for name in done.kept:
        click.echo(
            f"{name} was written or edited by someone else, and is left as it is. Delete it to have it written again.",
            err=True,
        )
    print_result(done, one_line(done.summary, 2000), as_json)


@click.command()
@unused_config_flag
@case_flag
@json_flag
def archive(case: str | None, as_json: bool) -> int:
    """Close a merged or abandoned case. Its evidence and paperwork must be in order."""
    from demur.contracts.agency.archive import archive_case

    with (
        Repository.around(Path()) as repository,
        recorded.writable(repository, recorded.current_case(repository, case)) as found,
    ):
        done = archive_case(repository, found)
    if as_json:
        echo_json(done)
    elif done.archived:
        echo(one_line(f"Archived {done.case} in {done.engagement or done.records}.", 2000))
    else:
        echo("\n  ".join(["Not archived.", *(one_line(problem, 600) for problem in done.problems)]))
    return int(not done.archived)
