"""The questions and the report of `doctor --fix`, as text."""

from collections.abc import Collection, Iterator

from click import style

from demur.cli.doctor.fix import Answered, FixReport, Offer, Tally
from demur.cli.doctor.fix.blindness import AGAIN, Obstacle
from demur.views.text import count, inert, one_line, paragraph, wrapped

_HEADINGS = {"agreed": ("Granted", "green"), "declined": ("Not granted", "yellow"), "waiting": ("Proposed", "yellow")}


def question_text(offer: Offer, width: int | None) -> str:
    return "\n".join([f"\nThe tests need {one_line(offer.what)}.", *_details(offer, width), "Grant it?"])


def report_text(report: FixReport, asked: Collection[str], width: int | None) -> str:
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
    return ("\n" if asked else "") + "\n\n".join("\n".join(block) for block in blocks)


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
    before = f" ({tally.passed_before:,} before)" if tally.passed != tally.passed_before else ""
    passed = f"{tally.passed:,} passed{before}"
    others = (f"{number:,} {word}" for number, word in ((tally.failed, "failed"), (tally.blind, "blind")) if number)
    return f"{tally.check}: {', '.join([passed, *others])}"


def _cause(cause: Obstacle, width: int | None) -> Iterator[str]:
    heading = f"Blind in {cause.check}:" if cause.tests else f"Cannot run {cause.check}:"
    yield wrapped(f"{style(one_line(heading), fg='red', bold=True)} {one_line(cause.cause, 600)}", width)
    if cause.tests:
        more = f" and {count(len(cause.tests) - 1, 'other')}" if len(cause.tests) > 1 else ""
        yield _indented(cause.tests[0] + more, width)
    yield _indented(cause.remedy, width, "cyan")


def _indented(text: str, width: int | None, colour: str | None = None) -> str:
    return "\n".join(f"  {style(row, fg=colour) if colour else row}" for row in paragraph(text, width and width - 2))


def _code(text: str) -> list[str]:
    """Never wrapped, so that it can be pasted."""
    return [f"  {line}" for line in inert(text).splitlines()]
