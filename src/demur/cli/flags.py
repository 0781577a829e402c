"""The flags that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

base_flag = click.option("--base", metavar="REV", help="Compare with its merge base.  [default: the default branch]")
head_flag = click.option("--head", metavar="REV", help="Take this commit.  [default: the working tree]")
config_flag = click.option("--config", metavar="FILE", help="Use this policy in place of the base's demur.toml.")
case_flag = click.option("--case", metavar="ID", help="The case that holds the records.  [default: the branch]")
contract_flag = click.option("--contract", metavar="FILE", help="What the work must do. It is frozen for the case.")
same_family_flag = click.option("--same-family", is_flag=True, help="Let the author's family review if no other can.")
json_flag = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
# For commands that read no policy, so that a script can pass the same flag to a review and to what follows it.
ignored_config_flag = click.option("--config", hidden=True, expose_value=False)


def recorded_case_flags(command: F) -> F:
    """For a command that works on a case's records."""
    return ignored_config_flag(case_flag(json_flag(command)))


def change_flags(command: F) -> F:
    """For a command that examines a change."""
    tests = click.option("--test-command", metavar="CMD", help="Run this as the tests; {junit} is its report's path.")
    probe = click.option("--probe", is_flag=True, help="Break the changed lines, and see whether a test notices.")
    refactor = click.option("--refactor", is_flag=True, help="Behaviour must not change: a call that differs stops it.")
    flags = base_flag, head_flag, config_flag, contract_flag, tests, probe, refactor, case_flag, json_flag
    for flag in reversed(flags):
        command = flag(command)
    return command
