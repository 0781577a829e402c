"""`demur doctor`: print a diagnosis, or with `--fix` ask for grants and report on them."""

from collections.abc import Collection, Iterator
from pathlib import Path

import click
from click import style

from demur.cli.console import print_result, showing_progress, terminal_width
from demur.cli.flags import base_flag, config_flag, json_flag
from demur.cli.onboarding.doctor import Diagnosis, examine
from demur.cli.onboarding.fix import Answered, FixReport, Offer, Tally, fix
from demur.cli.onboarding.fix.blindness import AGAIN, Obstacle
from demur.core.errors import UsageError
from demur.views.text import count, inert, one_line, paragraph, wrapped

_COLOURS = {"ok": "green", "note": "yellow", "fail": "red"}
_HEADINGS = {"agreed": ("Granted", "green"), "declined": ("Not granted", "yellow"), "waiting": ("Proposed", "yellow")}


@click.command
@base_flag
@config_flag
@click.option("--fix", "fixing", is_flag=True, help="Find what the base's tests lack in the sandbox, and offer it.")
@click.option("--yes", is_flag=True, help="With --fix, agree to all but a file or variable that holds a secret.")
@json_flag
def doctor_command(base: str | None, config: str | None, fixing: bool, yes: bool, as_json: bool) -> int:
    """Test git, the policy, the sandbox, the checks and the logins.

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
    print_result({"schema": 1, "ok": healthy, "diagnoses": found}, "\n".join(_rows(found)), as_json)
    return 0 if healthy else 1


def _fix(base: str | None, policy: Path | None, yes: bool, as_json: bool) -> int:
    asked: set[str] = set()

    def ask(offer: Offer) -> bool | None:
        if yes and not offer.secret:
            return True
        question = [f"\nThe tests need {one_line(offer.what)}.", *_details(offer, terminal_width()), "Grant it?"]
        if answer := progress.ask("\n".join(question), ("no", "yes")):
            asked.add(offer.what)
            return answer == "yes"
        return False if yes else None

    with showing_progress() as progress:
        report = fix(Path(), base, policy, ask, progress)
    print_result({"schema": 1, "ok": report.ok, **vars(report)}, _report_text(report, asked, terminal_width()), as_json)
    return 0 if report.ok else 1


def _rows(found: list[Diagnosis]) -> Iterator[str]:
    column, width = max(len(each.subject) for each in found), terminal_width()
    room = max(width - column - 8, 30) if width else None
    for each in found:
        status = style(each.status.ljust(4), fg=_COLOURS[each.status], bold=True)
        rows = [*paragraph(each.message, room), *(style(row, fg="cyan") for row in paragraph(each.remedy, room))]
        yield f"{status}  {one_line(each.subject).ljust(column)}  " + f"\n{' ' * (column + 8)}".join(rows)


def _report_text(report: FixReport, asked: Collection[str], width: int | None) -> str:
    """What was `asked` is on the screen already, and is only named."""
    blocks = [[*_offer(each, each.offer.what in asked, width)] for each in report.offers]
    is_proposed = any(each.answer == "waiting" for each in report.offers)
    heading = "On the base, with what is proposed:" if is_proposed else "On the base:"
    blocks += [[style(heading, bold=True), *(_indented(_tally(each), width) for each in report.checks)]]
    blocks += [[*_cause(each, width)] for each in report.causes]
    if is_proposed:
        advice = f"Nothing that is proposed was saved. Run `{AGAIN}` at a terminal, or add `--yes`."
        blocks += [paragraph(advice, width)]
    if report.saved_in:
        blocks += [["Your answers, for this repository and its worktrees, are in", f"  {one_line(report.saved_in)}"]]
    if report.to_share:
        blocks += [["To share the grants, commit these lines in demur.toml:", "", *_code(report.to_share)]]
    if report.never_run:
        advice = "If the blind tests will never run here, commit these lines in the base's demur.toml."
        blocks += [[*paragraph(f"{advice} Every verdict then counts them.", width), "", *_code(report.never_run)]]
    if report.ok and not report.offers:
        blocks += [["Nothing more is needed."]]
    return "\n" * bool(asked) + "\n\n".join("\n".join(block) for block in blocks)


def _offer(answered: Answered, was_asked: bool, width: int | None) -> Iterator[str]:
    offer, (heading, colour) = answered.offer, _HEADINGS[answered.answer]
    yield wrapped(f"{style(f'{heading}:', fg=colour, bold=True)} {one_line(offer.what)}", width)
    if not was_asked:
        yield from _details(offer, width)
        if offer.secret and answered.answer == "declined":
            yield _indented(f"`--yes` agrees to no secret. Run `{AGAIN}` at a terminal.", width, "cyan")


def _details(offer: Offer, width: int | None) -> list[str]:
    return [_indented(text, width) for text in (offer.effect, offer.exposes) if text]


def _tally(tally: Tally) -> str:
    if tally.by_exit_code:
        return f"{tally.check}: {'passes' if tally.passed else 'fails'}"
    passed = f"{tally.passed:,} passed" + f" ({tally.passed_before:,} before)" * (tally.passed != tally.passed_before)
    others = (f"{number:,} {word}" for number, word in ((tally.failed, "failed"), (tally.blind, "blind")) if number)
    return f"{tally.check}: {', '.join([passed, *others])}"


def _cause(cause: Obstacle, width: int | None) -> Iterator[str]:
    heading = f"Blind in {cause.check}:" if cause.tests else f"Cannot run {cause.check}:"
    yield wrapped(f"{style(one_line(heading), fg='red', bold=True)} {one_line(cause.cause, 600)}", width)
    if cause.tests:
        more = f" and {count(len(cause.tests) - 1, 'other')}" * (len(cause.tests) > 1)
        yield _indented(cause.tests[0] + more, width)
    yield _indented(cause.remedy, width, "cyan")


def _indented(text: str, width: int | None, colour: str | None = None) -> str:
    return "\n".join(f"  {style(row, fg=colour) if colour else row}" for row in paragraph(text, width and width - 2))


def _code(text: str) -> list[str]:
    """Never wrapped, so that it can be pasted."""
    return [f"  {line}" for line in inert(text).splitlines()]
