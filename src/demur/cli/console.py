"""What commands print and ask. Results go to standard output, and progress to standard error."""

import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import click
import msgspec

from demur.core.outcome import Outcome
from demur.repo.masking import masked
from demur.sandbox.progress import Progress
from demur.views.packet import packet_text
from demur.views.text import duration, inert, one_line, width_of, wrapped

_REMINDER_SECONDS = 30


def echo(text: str, *, err: bool = False, wrap: bool = True) -> None:
    """Print with secrets masked, and wrapped to a terminal."""
    width = width_of(sys.stderr if err else sys.stdout) if wrap else None
    click.echo(wrapped(masked(text), width), err=err, color=_colour())


def page(text: str) -> None:
    """Like `echo`, but through the pager if it is longer than the terminal."""
    text = wrapped(masked(text), terminal_width())
    if at_a_terminal() and text.count("\n") + 2 >= shutil.get_terminal_size().lines:
        click.echo_via_pager(text, color=_colour())
    else:
        click.echo(text, color=_colour())


def _colour() -> bool | None:
    """All styled text is printed in this module, since click does not heed NO_COLOR."""
    return False if os.environ.get("NO_COLOR") else None


def echo_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(masked(value)), indent=2))


def at_a_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def terminal_width() -> int | None:
    return width_of(sys.stdout)


def print_result(value: object, text: str, as_json: bool, wrap: bool = True) -> None:
    if as_json:
        echo_json(value)
    else:
        echo(text, wrap=wrap)


def print_outcome(outcome: Outcome, as_json: bool) -> int:
    print_result(outcome, packet_text(outcome, terminal_width()), as_json)
    return outcome.exit_code


def ask_key(question: str, choices: Mapping[str, str]) -> str:
    """Ask a question that one key answers. `choices` has each key's label."""
    options = "  ".join(f"{click.style(f'[{key}]', bold=True)} {one_line(label)}" for key, label in choices.items())
    click.echo(masked(f"{question}  {options} "), nl=False, color=_colour())
    while (key := click.getchar().lower()) not in choices:
        pass
    echo(f"→ {one_line(choices[key])}")
    return key


class _PlainProgress(Progress):
    def say(self, line: str) -> None:
        click.echo(one_line(line), err=True)

    @contextmanager
    def step(self, label: str, last: float | None = None) -> Iterator[None]:
        started, ended = time.monotonic(), threading.Event()

        def remind() -> None:
            while not ended.wait(max(_REMINDER_SECONDS, (time.monotonic() - started) / 2)):
                self.say(f"{label}: {duration(time.monotonic() - started)} so far{_last_time(last)}")

        self.say(label + _last_time(last))
        threading.Thread(target=remind, daemon=True).start()
        try:
            yield
        finally:
            ended.set()


def _last_time(seconds: float | None) -> str:
    return f" ({duration(seconds)} last time)" if seconds else ""


class _LiveProgress(Progress):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        label, last = (
            progress.TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[last]}")
        )
        columns = progress.SpinnerColumn(), label, progress.TimeElapsedColumn(), last
        self.display = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)

    def say(self, line: str) -> None:
        self.display.console.print(one_line(line), style="dim", markup=False, highlight=False, emoji=False)

    def ask(self, question: str, choices: Sequence[str]) -> str | None:
        if not sys.stdin.isatty():
            return None
        self.display.stop()
        answer = click.prompt(inert(question), type=click.Choice(choices, case_sensitive=False), err=True)
        self.display.start()
        return str(answer)

    @contextmanager
    def step(self, label: str, last: float | None = None) -> Iterator[None]:
        task = self.display.add_task(one_line(label), last=_last_time(last).strip())
        try:
            yield
        finally:
            self.display.remove_task(task)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Live on a terminal, and as plain lines elsewhere."""
    if not sys.stderr.isatty():
        yield _PlainProgress()
        return
    live = _LiveProgress()
    with live.display:
        yield live
