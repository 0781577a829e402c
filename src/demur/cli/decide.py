"""`demur decide`: record a person's rulings, from flags or with one key for each waiting decision."""

from collections.abc import Iterator
from pathlib import Path

import click

from demur.cli.console import ask_key, at_a_terminal, echo, echo_json, page, print_outcome, terminal_width
from demur.cli.flags import recorded_case_flags
from demur.core.errors import UsageError
from demur.core.events import DIRECTIVES
from demur.core.finding import Signal
from demur.core.objection import Objection
from demur.core.outcome import Outcome
from demur.core.rules.deciding import Decision, waiting
from demur.core.rules.synthesis import MARKERS
from demur.core.rules.verdict import beyond_ruling, unruled
from demur.pipeline.recorded import amend, current_case, facts_to_decide, person, record_decision, waiting_build
from demur.pipeline.shown_code import shown_code_of
from demur.repo.git import Repository
from demur.repo.store.case import Case
from demur.repo.store.state import all_cases, state_folder
from demur.views.detail import changed_tests_text, excerpt, finding_text, objection_text
from demur.views.text import count, one_line

_REASON = "Decided at the terminal, with the evidence on the screen."
_DIRECTIVES = {"a": DIRECTIVES["proceed"], "d": DIRECTIVES["directed"], "r": DIRECTIVES["reject"]}
_CHOICES = {"a": "accept it", "r": "reject it", "l": "later"}
_RULINGS = {"allow": "overrule", "block": "sustain"}
_EXAMPLE = 'For example: `demur decide allow T-3fa21 --reason "The wording was meant to change."`'


@click.command
@click.argument(
    "word",
    required=False,
    type=click.Choice(["allow", "block", *DIRECTIVES], False),
    metavar="[allow|block|proceed|reject|directed]",
    help="Rule on the IDs; or sign off, reject the change, or only give the rulings below.",
)
@click.argument("ids", nargs=-1, metavar="[ID]...", help="Objections, by id or by code.")
@click.option("--sustain", multiple=True, metavar="ID", help="The same as `block ID`, beside another word.")
@click.option("--overrule", multiple=True, metavar="ID", help="The same as `allow ID`, beside another word.")
@click.option("--rule", multiple=True, metavar="ID=MARKER", help="Rule on a signal, for sign-off.")
@click.option("--reason", default="", help="Why, for the record.")
@click.option("--all", "every_case", is_flag=True, help="Walk through the waiting decisions of every case.")
@recorded_case_flags
def decide_command(
    word: str | None,
    ids: tuple[str, ...],
    reason: str,
    every_case: bool,
    case: str | None,
    as_json: bool,
    **rulings: tuple[str, ...],
) -> int:
    """Allow or block what waits for a person, sign off or reject.

    On a terminal, with no arguments, it takes one key for each waiting decision.

    `allow ID` lowers an objection to a note, and `block ID` lets it fail the review. `proceed` goes on with the
    findings as they stand and signs off; it allows nothing.
    """
    if (word in _RULINGS) != bool(ids):
        raise UsageError("`allow` and `block` take ids, and no other word does.", _EXAMPLE)
    if word in _RULINGS:
        rulings[_RULINGS[word]] += ids
    scripted = bool(word or any(rulings.values()))
    if every_case and (scripted or case):
        raise UsageError(
            "--all only works at a terminal, with one key for each decision.",
            "Rule on one case at a time, with `--case ID`.",
        )
    with Repository.around(Path()) as repository:
        if every_case:
            return _walk_all(repository, as_json)
        found = current_case(repository, case)
        if not case and (build := waiting_build(repository, found)):
            echo(one_line(f"This is about {found.name}. For the build, add `--case {build.name}`."), err=True)
        if scripted:
            decision = Decision(DIRECTIVES.get(word or "", "directed"), person(repository), reason, **rulings)
            return print_outcome(record_decision(repository, found, decision), as_json)
        return print_outcome(_walk(repository, found, as_json), as_json)


def _walk_all(repository: Repository | None, as_json: bool) -> int:
    cases = [case for case in all_cases(state_folder(repository)) if case.latest("review", "check")]
    outcomes = []
    for case in (case for case in cases if waiting(case.outcome(facts_to_decide(case)))):
        echo("\n" + click.style(one_line(case.name), bold=True, underline=True), err=True)
        outcomes.append(_walk(repository, case, as_json))
        if not as_json:
            print_outcome(outcomes[-1], as_json)
    if as_json:
        echo_json({"schema": 1, "outcomes": outcomes})
    elif not outcomes:
        echo("No decision is waiting.")
    return 4 if any(map(waiting, outcomes)) else 0


def _walk(repository: Repository | None, case: Case, as_json: bool) -> Outcome:
    """At a terminal, ask for each waiting decision. Each answer is recorded at once, so that Ctrl-C loses none.

    `case` is never read again: what a person rules on is what they were shown, even if another review has ended since.
    """
    outcome = case.outcome(facts_to_decide(case))
    if as_json or not at_a_terminal():
        return outcome
    by = person(repository)
    for group in _decisions(outcome):
        page(f"\n{_evidence(repository, outcome, group)}\n")
        ids = [raised.id for raised in group]
        for key, chosen in _answers(ids):
            if key == "a" and group[0].code == "contract_changed":
                amend(repository, case, None, _REASON)
                echo("Amended. Review again to hold the work to the new contract.")
            elif key == "a":
                outcome = record_decision(repository, case, Decision("directed", by, _REASON, overrule=chosen))
            elif key == "r":
                outcome = record_decision(repository, case, Decision("directed", by, _REASON, sustain=chosen))
    if outcome.mode == "build":
        for raised in (questions := waiting(outcome)):
            echo(f"\n{objection_text(outcome, raised, action=False)}\n")
        if questions and (decision := _directive("The build:", {"a": "go ahead", "d": "direct it"}, "Say", by)):
            outcome = record_decision(repository, case, decision)
    elif any(raised.code == "sign_off" for raised in outcome.objections):
        outcome = _sign_off(repository, case, outcome, by)
    echo("")
    return outcome


def _evidence(repository: Repository | None, outcome: Outcome, group: list[Objection]) -> str:
    if len(group) > 1:
        return changed_tests_text(outcome, group, terminal_width())
    code = "" if (raised := group[0]).before else _code(repository, outcome, raised.path, raised.line)
    return f"{objection_text(outcome, raised, terminal_width(), action=False)}\n{code}".rstrip()


def _decisions(outcome: Outcome) -> list[list[Objection]]:
    """The waiting objections, grouped by question. All changed tests are one question."""
    undecided = [raised for raised in waiting(outcome) if not beyond_ruling(raised)]
    tests = [raised for raised in undecided if raised.code == "test_changed"]
    others = [[raised] for raised in undecided if raised.code != "test_changed"]
    return [tests, *others] if tests else others


def _answers(ids: list[str]) -> Iterator[tuple[str, list[str]]]:
    if len(ids) == 1:
        yield ask_key(f"The change as it is, despite {one_line(ids[0])}:", _CHOICES), ids
    elif (key := ask_key(f"These {count(len(ids), 'test change')}:", _CHOICES | {"o": "one by one"})) != "o":
        yield key, ids
    else:
        yield from (answer for id in ids for answer in _answers([id]))


def _directive(question: str, choices: dict[str, str], reason_prompt: str, by: str) -> Decision | None:
    """None when the person leaves it for later."""
    key = ask_key(question, choices | {"r": "reject it", "l": "later"})
    return None if key == "l" else Decision(_DIRECTIVES[key], by, "" if key == "a" else click.prompt(reason_prompt))


def _sign_off(repository: Repository | None, case: Case, outcome: Outcome, by: str) -> Outcome:
    for signal in unruled(outcome.signals):
        echo(f"\n{click.style(signal.id, bold=True)}  {signal.kind}  {one_line(signal.message)}")
        if signal.kind == "too_clean":  # signing off acknowledges it
            continue
        if finding := next((finding for finding in outcome.findings if finding.id == signal.about), None):
            echo(f"{finding_text(finding)}\n{_code(repository, outcome, finding.path, finding.line)}")
        if signal.draft:
            echo(click.style(f"The judge drafts {signal.draft}: {one_line(signal.draft_reason)}", dim=True))
        choices = _markers(signal, outcome)
        if (key := ask_key("Your ruling:", choices | {"l": "later"})) != "l":
            outcome = record_decision(repository, case, Decision("directed", by, rule=[f"{signal.id}={choices[key]}"]))
    if any(signal.kind != "too_clean" for signal in unruled(outcome.signals)) or outcome.status != "pending":
        return outcome
    decision = _directive("\nThe whole change:", {"a": "sign it off"}, "Why", by)
    return record_decision(repository, case, decision) if decision else outcome


def _markers(signal: Signal, outcome: Outcome) -> dict[str, str]:
    markers = [marker for marker in MARKERS[signal.kind] if marker != "SIDED WITH"]
    if signal.kind == "disagreement":
        families = dict.fromkeys(seat.family for seat in outcome.seats if seat.role == "discover")
        markers[:0] = (f"SIDED WITH {family}" for family in families)
    return {str(number): marker for number, marker in enumerate(markers, 1)}


def _code(repository: Repository | None, outcome: Outcome, path: str | None, line: int | None) -> str:
    if path and line and (code := shown_code_of(repository, outcome)) and (text := code.sources.get(path)):
        return f"\n{excerpt(text, line)}\n"
    return ""
