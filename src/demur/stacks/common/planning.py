"""Decide how to run a command so that it gives a result for each test."""

from demur.core.runs import JUNIT
from demur.stacks import all_stacks
from demur.stacks.common import junit
from demur.stacks.common.locator import Locator
from demur.stacks.common.runner import RunPlan, Selection, TestRunner


def runner_in(command: str) -> tuple[TestRunner, int] | None:
    """The one runner that a shell command plainly starts, and the place for further arguments."""
    found = [(runner, end) for stack in all_stacks() for runner in stack.runners for end in runner.find(command)]
    return found[0] if len(found) == 1 else None


def plan_for(command: str, locator: Locator, only: Selection) -> RunPlan:
    command = command.strip()
    if found := runner_in(command):
        return found[0].plan(command, found[1], locator, only)
    if plan := next(filter(None, (stack.plan(command, locator, only) for stack in all_stacks())), None):
        return plan
    return RunPlan(command, junit.read if JUNIT in command else None, all_hints(locator, only))


def all_hints(locator: Locator, only: Selection) -> dict[str, str]:
    return {name: value for stack in all_stacks() for name, value in stack.hints(locator, only).items()}
