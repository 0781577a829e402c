"""Progress on standard error: live on a terminal, plain lines elsewhere."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from demur.sandbox.progress import Progress
from demur.views.text import inert, one_line


class PlainProgress(Progress):
    def say(self, line: str) -> None:
        click.echo(one_line(line), err=True)


class LiveProgress(Progress):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        columns = progress.SpinnerColumn(), progress.TextColumn("{task.description}", markup=False)
        self.display = progress.Progress(
            *columns, progress.TimeElapsedColumn(), console=Console(stderr=True), transient=True, redirect_stdout=False
        )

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
    def step(self, label: str) -> Iterator[None]:
        task = self.display.add_task(one_line(label))
        try:
            yield
        finally:
            self.display.remove_task(task)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield PlainProgress()
        return
    live = LiveProgress()
    with live.display:
        yield live
