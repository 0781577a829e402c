"""Read the simple commands of a shell script or a task, without running it."""

import re
from collections.abc import Iterable

from demur.stacks import declares_dependencies
from demur.stacks.common.planning import runner_in
from demur.stacks.common.project import Project
from demur.stacks.common.stack import Stack

_LEADING = r"""^(?:[\s@+({]+|(?:do|then|else|time|env|exec)\s|\w+=(?:"[^"]*"|'[^']*'|\S)*(?:\s|$))*"""
_STEP = r"""(?:"[^"\n]*"|'[^'\n]*'|\$\([^()\n]*\)|`[^`\n]*`|[<>]&|[^;&|\n])+"""
_INTERPRETER = r"(\S*/)?(python[\d.]*|(ba|z|da)?sh|node|ruby|perl|php|lua)"
# These start the same tests as a stack's own command does.
_STARTS_A_SUITE = r"\b(tox|nox|py\.?test|gotestsum|ctest|rspec|rake|(npm|pnpm|yarn|bun|hatch|\w+\.py)( run)? test)\b"


def steps_in(script: str) -> list[str]:
    steps = re.findall(_STEP, re.sub(r"(?m)^\s*#.*", "", script.replace("\\\n", " ")))
    return [step.strip() for step in steps if step.strip()]


def bare(step: str) -> str:
    """From its program on, without variables and the shell's keywords."""
    return re.sub(_LEADING, "", step)


def without_launcher(step: str, stacks: Iterable[Stack]) -> str:
    """A run has one environment, so what only chooses one is left out."""
    step = re.sub(r"^(then|else|do|time|exec) ", "", re.sub("  +", " ", step))
    for pattern, replacement in (each for stack in stacks for each in stack.launchers.items()):
        step = re.sub(rf"^((?:\w+=\S* )*)(?:{pattern}) ", rf"\g<1>{replacement} ", step).strip()
    return step


def variables_in(step: str) -> dict[str, str]:
    """Those that it sets for its program, or exports."""
    start = step if step.startswith("export ") else step.removesuffix(bare(step))
    return {name: value for name, _, value in re.findall(r"""(\w+)=(["']?)([^\s"']*)\2(?!\S)""", start)}


def words_in(step: str) -> list[str]:
    return [word.strip("'\"").removeprefix("./") for word in bare(step).split()]


def starts_a_suite(step: str) -> bool:
    return bool(runner_in(step) or re.search(_STARTS_A_SUITE, step))


def makes_environments(step: str) -> bool:
    """Whether it installs packages before it tests, which it cannot do in a run."""
    return bool(re.search(r"\b(tox|nox|hatch)\b", step))


def own_program(project: Project, step: str) -> str:
    """The project's file that the step starts, itself or with an interpreter. Empty if it starts none."""
    first, second, *_ = *words_in(step), "", ""
    path = second if re.fullmatch(_INTERPRETER, first) else first
    return path if path and project.has(path) and not declares_dependencies(path) else ""
