from pathlib import Path

import click

from demur.change.git import Repository
from demur.cli.common import case_flag, echo, echo_json, json_flag
from demur.pipeline.recorded import current_case, last_facts
from demur.records.contract import CriterionResult
from demur.views.text import one_line


@click.command("gaps")
@click.option("--config", hidden=True, expose_value=False)
@case_flag
@json_flag
def command(case: str | None, as_json: bool) -> None:
    """List the criteria that the last outcome left open, and what would close each."""
    with Repository.around(Path()) as repository:
        facts = last_facts(current_case(repository, case))
    gaps, total = [result for result in facts.criteria if result.status != "pass"], len(facts.criteria)
    if as_json:
        echo_json({"schema": 1, "case": facts.case, "total": total, "gaps": gaps})
    elif total:
        echo("\n\n".join([f"Criteria met: {total - len(gaps)} of {total}", *map(_text, gaps)]))
    else:
        echo("The last outcome has no criteria. Give it some with `demur review --contract FILE`.")


def _text(result: CriterionResult) -> str:
    head = f"{result.id} ({result.level}) {result.status.replace('_', ' ')}: {result.text}"
    return "\n  ".join(one_line(line, 1000) for line in (head, f"Gap: {result.gap}", f"Do:  {result.action}"))
