"""`demur backlog`: keep the cards that retrospectives work on."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

import click

from demur.cli.console import print_result, terminal_width
from demur.cli.flags import case_flag, json_flag
from demur.core.errors import UsageError
from demur.pipeline.recorded import person
from demur.repo.git import Repository
from demur.repo.store.identity import case_name
from demur.repo.store.state import state_folder
from demur.views.text import inert
from demur.workflows.retro import operations
from demur.workflows.retro.audit import verdict_on
from demur.workflows.retro.backlog import Backlog, open_backlog
from demur.workflows.retro.cards import SWEEP_DAYS, Card, Category, Hypothesis, Judged, Proposal, Recommendation, Task
from demur.workflows.retro.journal import to_yaml
from demur.workflows.retro.log import read_log
from demur.workflows.retro.measures import Metric
from demur.workflows.retro.text import card_line

_KINDS: dict[str, type[Card]] = {"hypothesis": Hypothesis, "proposal": Proposal, "task": Task}
_STATES = {state for kind in _KINDS.values() for start, ends in kind.MOVES.items() for state in (start, *ends)}

days_flag = click.option(
    "--days",
    type=click.IntRange(0, 36500),
    default=SWEEP_DAYS,
    show_default=True,
    metavar="N",
    help="A proposal is stale after this many days.",
)


def _one_of(literal: object) -> click.Choice[str]:
    return click.Choice(get_args(literal), case_sensitive=False)


@click.group
def backlog_command() -> None:
    """Keep hypotheses, proposals and tasks in .demur/backlog."""


@backlog_command.command("list")
@click.option("--kind", type=click.Choice(list(_KINDS), False), help="Only cards of this kind.")
@click.option("--state", type=click.Choice(sorted(_STATES), False), help="Only cards in this state.")
@json_flag
def list_cards(kind: str | None, state: str | None, as_json: bool) -> None:
    """List the cards."""
    with _opened() as (_, backlog):
        cards = backlog.of(_KINDS.get(kind or "", Card), state)
    _print_all(backlog, cards, as_json, "No cards. `demur backlog propose` files one, and `demur retro` drafts some.")


@backlog_command.command()
@click.argument("id", help="The card, such as PROP-001.")
@json_flag
def show(id: str, as_json: bool) -> None:
    """Print a card. A hypothesis with a metric is measured."""
    with _opened() as (repository, backlog):
        card = backlog.get(id, Card)
    shown = _shown(backlog, card)
    if isinstance(card, Hypothesis) and card.metric:
        found = verdict_on(card, read_log(state_folder(repository)))
        shown["measured"] = {"verdict": found.verdict, "evidence": found.evidence}
    _print(shown, as_json)


@backlog_command.command()
@click.option("--category", required=True, type=_one_of(Category), help="What kind of thing should change.")
@click.option("--target", required=True, help="What should change: a rule, a file, a habit.")
@click.option("--description", required=True, help="How it should change.")
@click.option("--rationale", default="", help="Why it should change.")
@click.option("--cost", default="", help="What it has cost: hours, broken tests, rounds. It then outlives a sweep.")
@case_flag
@json_flag
def propose(case: str | None, as_json: bool, **fields: Any) -> None:
    """File a proposal. If one has this category and target, vote for it."""
    _change(lambda repository: operations.Propose(**fields, cases=(case or _case(repository),)), as_json)


@backlog_command.command()
@click.argument("statement", help="What you believe the change will do.")
@click.option("--metric", type=_one_of(Metric), help="Have demur measure this, which should go down.")
@click.option("--window", default="30 days", show_default=True, help="How long to observe: N days or N cases.")
@click.option("--since", type=click.DateTime(), metavar="DATE", help="When things changed, in UTC.  [default: now]")
@click.option("--baseline", default="", help="How things are now.")
@click.option("--expected", default="", help="What should happen.")
@click.option("--success", default="", help="What would confirm it.")
@click.option("--rollback", default="", help="When to undo the change.")
@json_flag
def hypothesis(window: str, since: datetime | None, as_json: bool, **fields: Any) -> None:
    """State what a change to the process should achieve."""
    if not (match := re.fullmatch(r"([1-9]\d{0,3}) *(day|case)s?", window.strip().lower())):
        raise UsageError(f"{window!r} is not a window.", 'Give days or cases: `--window "30 days"`.')
    with _opened() as (_, backlog):
        card = Hypothesis(**fields, window=f"{match[1]} {match[2]}s", since=since and since.replace(tzinfo=UTC))
        backlog.add(card)
        backlog.commit()
    _print(_shown(backlog, card), as_json)


@backlog_command.command()
@click.argument("id", help="The hypothesis, such as HYP-001.")
@click.argument("verdict", type=_one_of(Judged), help="What the evidence says of it.")
@click.option("--evidence", required=True, help="What you saw.")
@click.option("--recommendation", type=_one_of(Recommendation), default="keep", show_default=True, help="What next.")
@case_flag
@json_flag
def verdict(case: str | None, as_json: bool, **fields: Any) -> None:
    """Append a verdict to a hypothesis. Its state stays."""
    _change(lambda repository: operations.AddVerdict(**fields, case=case or _case(repository)), as_json)


@backlog_command.command()
@click.argument("title", help="What is to be done, in one line.")
@click.option("--description", default="", help="The details.")
@click.option("--source", default="", help="Where it came from. A proposal's id links the two.")
@json_flag
def task(as_json: bool, **fields: str) -> None:
    """Create a task."""
    _change(lambda _: operations.AddTask(**fields), as_json)


@backlog_command.command()
@click.argument("id", help="The card, such as PROP-001.")
@click.argument("to", metavar="STATE", help="Its new state, such as accepted, rejected, deferred or done.")
@click.option("--reason", default="", help="Why, for the card's history.")
@json_flag
def move(as_json: bool, **fields: str) -> None:
    """Move a card to another state. An accepted proposal gets a task."""
    _change(lambda _: operations.Move(**fields), as_json)


@backlog_command.command()
@click.argument("id", metavar="PROPOSAL", help="Its id, such as PROP-001.")
@click.argument("task", help="Its id, such as TASK-001.")
@json_flag
def link(id: str, task: str, as_json: bool) -> None:
    """Link a proposal to a task that covers it."""
    _change(lambda _: operations.Link(id, task), as_json)


@backlog_command.command()
@days_flag
@json_flag
def sweep(days: int, as_json: bool) -> None:
    """Close stale cards. Those are old proposals with no cost, and thrice-refuted hypotheses."""
    with _opened() as (_, backlog):
        cards = operations.apply_all(backlog, list(operations.closings(backlog, days)))
        backlog.commit()
    _print_all(backlog, cards, as_json, "Nothing to sweep.")


@contextmanager
def _opened() -> Iterator[tuple[Repository, Backlog]]:
    with Repository(Path()) as repository, open_backlog(repository, person(repository)) as backlog:
        for line in backlog.renumbered:
            click.echo(line, err=True)
        yield repository, backlog


def _case(repository: Repository) -> str:
    return case_name(repository, repository.commit("HEAD") or "", None)


def _change(make: Callable[[Repository], operations.Operation], as_json: bool) -> None:
    with _opened() as (repository, backlog):
        [card] = operations.apply_all(backlog, [make(repository)])
        backlog.commit()
    _print(_shown(backlog, card), as_json)


def _shown(backlog: Backlog, card: Card) -> dict[str, Any]:
    shown = card.fields()
    if isinstance(card, Proposal):
        shown["tasks"] = [backlog.id_of(name) for name in card.tasks]
    elif isinstance(card, Task):
        shown["source"] = backlog.id_of(card.source)
    return shown


def _print(shown: dict[str, Any], as_json: bool) -> None:
    readable = {name: value for name, value in shown.items() if value and name not in ("schema", "key")}
    print_result(shown, inert(to_yaml(readable)).rstrip(), as_json, wrap=False)


def _print_all(backlog: Backlog, cards: list[Card], as_json: bool, otherwise: str) -> None:
    listing = "\n".join(card_line(backlog, card, terminal_width()) for card in cards) or otherwise
    print_result({"schema": 1, "cards": [_shown(backlog, card) for card in cards]}, listing, as_json)
