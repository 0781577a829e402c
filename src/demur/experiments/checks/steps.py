"""The steps of a command such as `a && b`, so that each can be judged though an earlier one fails."""

import re

from demur.core.policy import Check
from demur.core.runs import JUNIT
from demur.experiments.checks import is_suite
from demur.stacks import all_stacks
from demur.stacks.common.locator import Locator
from demur.stacks.common.planning import runner_in

_TOKEN = r"""(?s)\\.|'[^']*'|"(?:\\.|[^"\\])*"|`[^`]*`|&&|\|\||\d*[<>]&|&>|\$\{[^}]*\}|."""
_SETS_STATE = r"(cd|export|set|unset|source|\.|umask|ulimit)\s|\w+=\S*$"
_LINTS = r"(\S+ +)?[\w./-]*(lint|fmt|format) "  # as in `npx eslint test`
_DEEPEST_SCRIPT = 4


class CheckStep(Check, frozen=True):
    """One step of a check."""

    before: tuple[str, ...] = ()
    """The earlier steps that may leave something behind for it. They run first, and their results are ignored."""
    runs_tests: bool = False


def steps_of(check: Check, locator: Locator) -> list[CheckStep]:
    """Empty for a command that is a single step."""
    commands = _expanded(check.command.strip(), locator, _DEEPEST_SCRIPT)
    named = [is_suite(Check("", command)) and not re.match(_LINTS, command) for command in commands]
    # If no step of a suite says that it runs the tests, any may, and none is excused as a linter would be.
    any_may = is_suite(check) and not any(named)
    return [
        CheckStep(
            check.name,
            command,
            check.cwd,
            check.paths,
            before=tuple(earlier for earlier in commands[:number] if _may_prepare(earlier, command)),
            runs_tests=any_may or named[number],
        )
        for number, command in enumerate(commands)
        if len(commands) > 1
    ]


def after_earlier_steps(check: Check, command: str) -> str:
    if not isinstance(check, CheckStep) or not check.before:
        return command
    earlier = "".join(f"({step}\n) >/dev/null 2>&1\n" for step in check.before)
    return f"{earlier}rm -f {JUNIT}\n{command}"


def _may_prepare(earlier: str, step: str) -> bool:
    """A linter leaves nothing behind, and needs nothing that a test runner leaves."""
    if re.search(r"[;&|>\n]", earlier):
        return True
    return not _is_linter(earlier) and not (runner_in(earlier) and _is_linter(step))


def _is_linter(command: str) -> bool:
    return any(stack.linters and re.match(rf"(?:npx +)?(?:{stack.linters})(?!\S)", command) for stack in all_stacks())


def _expanded(command: str, locator: Locator, depth: int) -> list[str]:
    found = []
    for part in _split(command):
        inner = next(filter(None, (stack.steps(part, locator) for stack in all_stacks() if depth)), None)
        found += [step for each in inner for step in _expanded(each, locator, depth - 1)] if inner else [part]
    return found


def _split(command: str) -> list[str]:
    """At each outermost `&&`, unless another operator stands beside them. A `cd` goes before each later step."""
    parts, depth = [""], 0
    for token in re.findall(_TOKEN, command):
        depth += (token in "({") - (token in ")}")
        if not depth and token in ("||", ";", "&", "\n"):
            return [command]
        if not depth and token == "&&":
            parts.append("")
        else:
            parts[-1] += token
    steps, state = [], ""
    for part in map(str.strip, parts):
        if re.match(_SETS_STATE, part):
            state += f"{part} && "
        else:
            steps.append(state + part)
    return steps or [command]
