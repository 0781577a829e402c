from pathlib import Path

import click

from demur.cli.common import at_a_terminal, case_flag, echo, echo_json, json_flag, print_outcome, unused_config_flag
from demur.core.errors import UsageError
from demur.core.events import DIRECTIVES
from demur.core.outcome import Outcome
from demur.core.rules.deciding import Decision, waiting
from demur.core.rules.verdict import settle
from demur.pipeline.recorded import current_case, facts_to_decide, person, record_say
from demur.repo.git import Repository
from demur.repo.store.case import Case
from demur.repo.store.state import all_cases, state_folder
from demur.views.text import one_line


@click.command("decide")
@click.argument(
    "directive",
    required=False,
    type=click.Choice(list(DIRECTIVES), False),
    metavar="[proceed|reject|directed]",
    help="Sign off, reject the change, or only give the rulings below.",
)
@click.option("--sustain", multiple=True, metavar="ID", help="Let it fail the review. ID may also be a code.")
@click.option("--overrule", multiple=True, metavar="ID", help="Lower it to a note. ID may also be a code.")
@click.option("--rule", multiple=True, metavar="ID=MARKER", help="Rule on a signal, for sign-off.")
@click.option("--reason", default="", help="Why, for the record.")
@click.option("--all", "every_case", is_flag=True, help="Walk through the waiting decisions of every case.")
@unused_config_flag
@case_flag
@json_flag
def command(
    directive: str | None, reason: str, every_case: bool, case: str | None, as_json: bool, **rulings: tuple[str, ...]
) -> int:
    """Rule on objections, sign off or reject.

    On a terminal, with no arguments, it takes one key for each waiting decision.

    `proceed` goes on with the findings as they stand and signs off; it overrules nothing.
    """
    scripted = bool(directive or any(rulings.values()))
    if every_case and (scripted or case):
        raise UsageError("--all is for a sitting at the terminal.", "Rule on one case at a time, with `--case ID`.")
    with Repository.around(Path()) as repository:
        if every_case:
            return _sit(repository, as_json)
        found = current_case(repository, case)
        if scripted:
            say = Decision(DIRECTIVES[directive or "directed"], person(repository), reason, **rulings)
            return print_outcome(record_say(repository, found, say), as_json)
        return print_outcome(_walked(repository, found, as_json), as_json)


def _sit(repository: Repository | None, as_json: bool) -> int:
    cases = [case for case in all_cases(state_folder(repository)) if case.latest("review", "check")]
    outcomes = []
    for case in (case for case in cases if waiting(settle(facts_to_decide(case), case.history))):
        echo("\n" + click.style(one_line(case.name), bold=True, underline=True), err=True)
        outcomes.append(_walked(repository, case, as_json))
        if not as_json:
            print_outcome(outcomes[-1], as_json)
    if as_json:
        echo_json({"schema": 1, "outcomes": outcomes})
    elif not outcomes:
        echo("No decision is waiting.")
    return 4 if any(map(waiting, outcomes)) else 0


def _walked(repository: Repository | None, case: Case, as_json: bool) -> Outcome:
    if as_json or not at_a_terminal():
        return settle(facts_to_decide(case), case.history)
    from demur.cli.walk import walk

    return walk(repository, case)
