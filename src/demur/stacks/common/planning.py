"""Decide how to run a command so that it gives a result for each test."""

import posixpath
import re
from collections.abc import Mapping

from demur.core.rules.paths import is_within
from demur.core.runs import JUNIT
from demur.stacks import all_stacks
from demur.stacks.common import junit
from demur.stacks.common.locator import Locator
from demur.stacks.common.runner import RunPlan, Selection, TestRunner

_PLAIN_PATH = r"[\w.][\w./-]*"  # which means nothing else to a shell or to a runner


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


def following_moves(command: str, locator: Locator, moved: Mapping[str, str]) -> str:
    """With the new name for each file or folder that it names, and that has moved as a whole."""

    def followed(word: re.Match[str]) -> str:
        path = locator.under_cwd(word[0])
        places = {new.removesuffix(old[len(path) :]) for old, new in moved.items() if is_within(old, path)}
        if len(places) != 1 or any(is_within(each, path) for each in locator.paths):
            return word[0]
        new = posixpath.relpath(f"/{places.pop()}", posixpath.join("/", locator.cwd))
        return "./" * word[0].startswith("./") + new if re.fullmatch(_PLAIN_PATH, new) else word[0]

    return re.sub(rf"(?<=[ =]){_PLAIN_PATH}(?!\S)", followed, command) if moved else command


def all_hints(locator: Locator, only: Selection) -> dict[str, str]:
    return {name: value for stack in all_stacks() for name, value in stack.hints(locator, only).items()}
