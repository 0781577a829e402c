"""`demur retro`: learn from past reviews."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import click
from msgspec.structs import replace

from demur.cli.backlog import days_flag
from demur.cli.console import at_a_terminal, echo, print_result, showing_progress, terminal_width
from demur.cli.flags import config_flag, json_flag
from demur.cli.retro_walk import walk
from demur.core.errors import UsageError
from demur.pipeline.recorded import person
from demur.repo.files import read_given, text_of
from demur.repo.git import Repository
from demur.views.text import inert, one_line
from demur.workflows.retro.audit import audit, inventory, keep, latest_draft
from demur.workflows.retro.backlog import Backlog, open_backlog, read_backlog
from demur.workflows.retro.draft import RetroDraft, RetroJudgement, inbox_of
from demur.workflows.retro.journal import parse, to_yaml
from demur.workflows.retro.judgement import check_report, conclude
from demur.workflows.retro.text import card_line, draft_text

_PENDING = 4
_WAITING = "A person has to judge. Run this at a terminal, or edit `demur retro --template` and pass it to `--apply`."


@click.command
@click.argument("question", default="", required=False, help="Put this to a model, with the latest draft as context.")
@click.option("--audit", "audit_only", is_flag=True, help="Only draft: unattended, and read-only.")
@click.option("--inventory", "bare", is_flag=True, help="Judge the cards as they are, with no draft.")
@click.option("--template", is_flag=True, help="Print the draft's operations, to edit for --apply.")
@click.option("--apply", "file", type=Path, metavar="FILE", help="Carry out the operations in this file.")
@click.option("--check", "report", type=Path, metavar="REPORT", help="Check that a report keeps the rules.")
@click.option("--no-model", is_flag=True, help="Draft from counts and metrics alone.")
@days_flag
@config_flag
@json_flag
def retro_command(
    question: str,
    audit_only: bool,
    bare: bool,
    template: bool,
    file: Path | None,
    report: Path | None,
    no_model: bool,
    days: int,
    config: str | None,
    as_json: bool,
) -> int:
    """Learn from past reviews. An audit drafts, and you judge with one key a decision."""
    if sum(map(bool, (audit_only, template, file, report))) > 1 or (audit_only and (bare or question)):
        raise UsageError("Those are separate steps.", "First `--audit`, then `--template`, then `--apply FILE`.")
    if report:
        check_report(text_of(read_given(report, "--check"), report))
        return _done({"schema": 1, "report": str(report)}, "The report keeps the rules.", as_json)
    judgement = _read(file) if file else None
    with Repository(Path()) as repository:
        backlog = read_backlog(repository, person(repository))
        advise = partial(_advised, repository, backlog, config, no_model)
        draft = None if audit_only or bare else latest_draft(repository, backlog, days)
        if not (draft or bare or file):
            draft = audit(repository, backlog, days)
            draft = keep(repository, draft if question else advise(draft, ""))
        mode = _mode(bool(file), question, draft)
        draft = draft or inventory(repository, backlog, days)
        if question:
            draft = advise(draft, question)

        if audit_only:
            return _done(draft, f"{draft_text(draft)}\n\nNext: `demur retro`, to judge it.", as_json)
        if template:
            drafted = RetroJudgement(draft.mutations)
            print_result(drafted, to_yaml(drafted).rstrip(), as_json, wrap=False)
            return 0
        if not as_json:
            _show_inbox(backlog, draft, question, days)
        if judgement:
            return _commit(repository, draft, judgement, mode, days, as_json)
        if as_json or not at_a_terminal():
            print_result(replace(draft, inbox=inbox_of(backlog, days)), f"\n{_WAITING}", as_json)
            return _PENDING
        return _judge_by_key(repository, backlog, draft, mode, days)


def _judge_by_key(repository: Repository, backlog: Backlog, draft: RetroDraft, mode: str, days: int) -> int:
    judgement = None
    with suppress(KeyboardInterrupt, EOFError, click.Abort):
        judgement = walk(backlog, draft, days)
    if not judgement:
        echo("\nDiscarded. Nothing was changed.")
        return _PENDING
    seen = replace(draft, keys={id: card.key for id, card in backlog.cards.items()})
    return _commit(repository, seen, judgement, mode, days, as_json=False)


def _commit(
    repository: Repository, draft: RetroDraft, judgement: RetroJudgement, mode: str, days: int, as_json: bool
) -> int:
    with open_backlog(repository, person(repository)) as backlog:
        inbox = inbox_of(backlog, days)
        path = f".demur/{conclude(backlog, draft, judgement, mode, days)}"
    result = {"schema": 1, "report": path, "inbox": inbox, "applied": len(judgement.operations)}
    return _done(result, f"\nWrote {path}\nNext: `git add .demur`, and commit.", as_json)


def _mode(from_file: bool, question: str, draft: RetroDraft | None) -> str:
    start = f"the draft of {draft.at:%Y-%m-%d %H:%M} UTC" if draft else "an inventory"
    asked = f', on the question "{question}"' if question else ""
    return f"{'By a file of operations' if from_file else 'At a terminal'}, from {start}{asked}"


def _done(value: object, text: str, as_json: bool) -> int:
    print_result(value, text, as_json)
    return 0


def _read(file: Path) -> RetroJudgement:
    try:
        judgement: RetroJudgement = parse(read_given(file, "--apply"), RetroJudgement)
    except ValueError as error:
        remedy = "`demur retro --template` prints one to start from. Nothing was changed."
        raise UsageError(f"{file} is not a file of operations: {error}.", remedy) from None
    return judgement


def _advised(
    repository: Repository, backlog: Backlog, config: str | None, no_model: bool, draft: RetroDraft, question: str
) -> RetroDraft:
    if no_model:
        return draft
    from demur.workflows.retro.advice import advised

    with showing_progress() as progress:
        return advised(repository, backlog, draft, question, Path(config) if config else None, progress)


def _show_inbox(backlog: Backlog, draft: RetroDraft, question: str, days: int) -> None:
    inbox = inbox_of(backlog, days)
    echo(click.style(inbox.line, bold=True))
    for id in inbox.ids:
        echo(card_line(backlog, backlog.cards[id], terminal_width()))
    for line in (*backlog.renumbered, *draft.disagreement(inbox), *draft.notes):
        echo(click.style(inert(line), fg="yellow"))
    if question:
        words = {word.strip("?.,") for word in question.casefold().split() if len(word) > 4}
        lines = dict.fromkeys(line for line in draft_text(draft).splitlines() if line.startswith("- "))
        found = [line for line in lines if any(word in line.casefold() for word in words)]
        echo(f'\nIn the draft, on "{one_line(question)}":\n' + ("\n".join(found) or "(nothing)"))
