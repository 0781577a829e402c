"""Flags and output that several commands share."""

import os
import shutil
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click
import msgspec

from demur.records.outcome import Outcome
from demur.views.terminal import packet_text

F = TypeVar("F", bound=Callable[..., Any])

base_flag = click.option("--base", metavar="REV", help="Compare with its merge base.  [default: the default branch]")
head_flag = click.option("--head", metavar="REV", help="Take this commit.  [default: the working tree]")
config_flag = click.option("--config", metavar="FILE", help="Use this policy in place of the base's demur.toml.")
case_flag = click.option("--case", metavar="ID", help="The case.  [default: the branch]")
json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def change_flags(command: F) -> F:
    tests = click.option("--test-command", metavar="CMD", help="Run this as the tests; {junit} is its report's path.")
    probe = click.option("--probe", is_flag=True, help="Break the changed lines, and see whether a test notices.")
    contract = click.option("--contract", metavar="FILE", help="What the work must do. It is frozen for the case.")
    for flag in reversed((base_flag, head_flag, config_flag, contract, tests, probe, case_flag, json_flag)):
        command = flag(command)
    return command


def echo(text: str) -> None:
    click.echo(text, color=False if os.environ.get("NO_COLOR") else None)


def echo_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value), indent=2))


def terminal_width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def print_outcome(outcome: Outcome, as_json: bool) -> int:
    if as_json:
        echo_json(outcome)
    else:
        echo(packet_text(outcome, terminal_width()))
    return outcome.exit_code
