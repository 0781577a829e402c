"""Flags and output that several commands share."""

import os
import shutil
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click
import msgspec

from demur.core.outcome import Outcome
from demur.repo.masking import masked
from demur.views.terminal import packet_text

F = TypeVar("F", bound=Callable[..., Any])

base_flag = click.option("--base", metavar="REV", help="Compare with its merge base.  [default: the default branch]")
head_flag = click.option("--head", metavar="REV", help="Take this commit.  [default: the working tree]")
config_flag = click.option("--config", metavar="FILE", help="Use this policy in place of the base's demur.toml.")
case_flag = click.option("--case", metavar="ID", help="The case.  [default: the branch]")
contract_flag = click.option("--contract", metavar="FILE", help="What the work must do. It is frozen for the case.")
same_family_flag = click.option("--same-family", is_flag=True, help="Let the author's family review if no other can.")
# For commands that read no policy, so that a script can pass the same flag to every command.
unused_config_flag = click.option("--config", hidden=True, expose_value=False)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def change_flags(command: F) -> F:
    tests = click.option("--test-command", metavar="CMD", help="Run this as the tests; {junit} is its report's path.")
    probe = click.option("--probe", is_flag=True, help="Break the changed lines, and see whether a test notices.")
    for flag in reversed((base_flag, head_flag, config_flag, contract_flag, tests, probe, case_flag, json_flag)):
        command = flag(command)
    return command


def echo(text: str, *, nl: bool = True, err: bool = False) -> None:
    """All styled text goes through here, since click does not heed NO_COLOR."""
    click.echo(masked(text), nl=nl, err=err, color=False if os.environ.get("NO_COLOR") else None)


def echo_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(masked(value)), indent=2))


def at_a_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def terminal_width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def print_result(value: object, text: str, as_json: bool) -> None:
    if as_json:
        echo_json(value)
    else:
        echo(text)


def print_outcome(outcome: Outcome, as_json: bool) -> int:
    print_result(outcome, packet_text(outcome, terminal_width()), as_json)
    return outcome.exit_code
