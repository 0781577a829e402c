from pathlib import Path

import click

from demur.cli.common import (
    case_flag,
    echo,
    echo_json,
    json_flag,
    unused_config_flag,
)
from demur.core.contract import CriterionResult
from demur.core.errors import UsageError
from demur.pipeline.recorded import current_case, last_facts
from demur.repo.git import Repository
from demur.views.text import one_line


@click.command("gaps")
@unused_config_flag
@click.option("--tickets", is_flag=True, help="Propose a follow-up ticket for each, and create those that you approve.")
@click.option("--approve", metavar="ID", multiple=True, help="Create this criterion's follow-up.  [default: ask]")
@click.option("--provider", metavar="NAME", help="The tracker that gets them.  [default: the only one set up]")
@case_flag
@json_flag
def command(tickets: bool, approve: tuple[str, ...], provider: str | None, case: str | None, as_json: bool) -> None:
    """List the open criteria, and what would close each."""
    if (approve or provider) and not tickets:
        raise UsageError("--approve and --provider are about follow-up tickets.", "Add --tickets.")
    with Repository.around(Path()) as repository:
        current = current_case(repository, case)
        facts = last_facts(current)
        gaps, total = [result for result in facts.criteria if result.status != "pass"], len(facts.criteria)
        result = {"schema": 1, "case": facts.case, "total": total, "gaps": gaps}
        if not as_json:
            echo(_listing([] if tickets else gaps, total - len(gaps), total))
        if tickets:
            from demur.cli.follow_ups import offer

            details = {gap: _text(gap) for gap in gaps}
            result["tickets"] = offer(repository, current, facts.pin.base, details, approve, provider, as_json)
    if as_json:
        echo_json(result)


def _listing(gaps: list[CriterionResult], met: int, total: int) -> str:
    if not total:
        return "The last outcome has no criteria. Give it some with `demur review --contract FILE`."
    return "\n\n".join([f"Criteria met: {met} of {total}", *map(_text, gaps)])


def _text(result: CriterionResult) -> str:
    head = f"{result.id} ({result.level}) {result.status.replace('_', ' ')}: {result.text}"
    return "\n  ".join(one_line(line, 1000) for line in (head, f"Gap: {result.gap}", f"Do:  {result.action}"))
