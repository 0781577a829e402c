"""A person's sitting at the terminal: each waiting decision on the screen, and one key for it."""

from collections.abc import Iterator

import click

from demur.cli.common import echo, terminal_width
from demur.cli.keys import ask_key
from demur.core.finding import Signal
from demur.core.objection import Objection
from demur.core.outcome import Outcome
from demur.core.rules.deciding import Decision, waiting
from demur.core.rules.synthesis import MARKERS
from demur.core.rules.verdict import beyond_ruling, settle, unruled
from demur.pipeline.exhibits import exhibits_of
from demur.pipeline.recorded import amend, facts_to_decide, person, record_say
from demur.repo.git import Repository
from demur.repo.store.case import Case
from demur.views.detail import excerpt, finding_text, objection_text
from demur.views.text import count, one_line

_REASON = "Decided at the terminal, with the evidence on the screen."
_CHOICES = {"a": "accept it", "r": "reject it", "l": "later"}


def walk(repository: Repository | None, case: Case) -> Outcome:
    """Each answer is recorded at once, so that Ctrl-C loses none.

    `case` is never read again: what a person rules on is what they were shown, even if another review has ended since.
    """
    outcome, by = settle(facts_to_decide(case), case.history), person(repository)
    for group in _decisions(outcome):
        for raised in group:
            echo(f"\n{objection_text(outcome, raised, terminal_width(), action=False)}")
            echo(_code(repository, outcome, raised.path, raised.line) if not raised.before else "")
        ids = [raised.id for raised in group]
        for key, chosen in _answers(ids):
            if key == "a" and group[0].code == "contract_changed":
                amend(repository, case, None, _REASON)
                echo("Amended. Review again to hold the work to the new contract.")
            elif key == "a":
                outcome = record_say(repository, case, Decision("directed", by, _REASON, overrule=chosen))
            elif key == "r":
                outcome = record_say(repository, case, Decision("directed", by, _REASON, sustain=chosen))
    if outcome.mode == "build":
        outcome = _answer_build(repository, case, outcome, by)
    elif any(raised.code == "sign_off" for raised in outcome.objections):
        outcome = _sign_off(repository, case, outcome, by)
    echo("")
    return outcome


def _decisions(outcome: Outcome) -> list[list[Objection]]:
    """All changed tests are one decision."""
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


def _answer_build(repository: Repository | None, case: Case, outcome: Outcome, by: str) -> Outcome:
    if not (questions := waiting(outcome)):
        return outcome
    for raised in questions:
        echo(f"\n{objection_text(outcome, raised, action=False)}\n")
    key = ask_key("The build:", {"a": "go ahead", "d": "direct it", "r": "reject it", "l": "later"})
    if key == "l":
        return outcome
    say = (
        Decision("proceed", by)
        if key == "a"
        else Decision("directed" if key == "d" else "reject", by, click.prompt("Say"))
    )
    return record_say(repository, case, say)


def _sign_off(repository: Repository | None, case: Case, outcome: Outcome, by: str) -> Outcome:
    for signal in unruled(outcome.signals):
        echo(f"\n{click.style(signal.id, bold=True)}  {signal.kind}  {one_line(signal.message)}")
        if finding := next((finding for finding in outcome.findings if finding.id == signal.about), None):
            echo(f"{finding_text(finding)}\n{_code(repository, outcome, finding.path, finding.line)}")
        if signal.draft:
            echo(click.style(f"The judge drafts {signal.draft}: {one_line(signal.draft_reason)}", dim=True))
        choices = _markers(signal, outcome)
        if (key := ask_key("Your ruling:", choices | {"l": "later"})) != "l":
            outcome = record_say(repository, case, Decision("directed", by, rule=[f"{signal.id}={choices[key]}"]))
    if unruled(outcome.signals) or outcome.status != "pending":
        return outcome
    key = ask_key("\nThe whole change:", {"a": "sign it off", "r": "reject it", "l": "later"})
    if key == "l":
        return outcome
    say = Decision("proceed", by) if key == "a" else Decision("reject", by, click.prompt("Why"))
    return record_say(repository, case, say)


def _markers(signal: Signal, outcome: Outcome) -> dict[str, str]:
    markers = [marker for marker in MARKERS[signal.kind] if marker != "SIDED WITH"]
    if signal.kind == "disagreement":
        families = dict.fromkeys(seat.family for seat in outcome.seats if seat.role == "discover")
        markers[:0] = (f"SIDED WITH {family}" for family in families)
    return {str(number): marker for number, marker in enumerate(markers, 1)}


def _code(repository: Repository | None, outcome: Outcome, path: str | None, line: int | None) -> str:
    exhibits = exhibits_of(repository, outcome) if path and line else None
    text = exhibits.sources.get(path or "") if exhibits else None
    return f"\n{excerpt(text, line)}\n" if text and line else ""
