"""What a project's tasks for tests and its CI run beside the suites, such as a smoke test or a linter."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from demur.experiments.checks.scripts import bare, own_program, starts_a_suite, steps_in
from demur.stacks import all_stacks, any_of
from demur.stacks.common.project import Project
from demur.stacks.common.stack import Stack
from demur.stacks.common.targets import NOT_A_CHECK, targets_in
from demur.stacks.common.tasks import common_tasks
from demur.stacks.common.workflows import jobs_of

_NAMED_AS_TEST = r"(?i)(test|smoke|e2e|integration|spec\b)[^/]*$"
_PREPARES = r"(?i)cov|install|set-?up|bootstrap|build|gen|clean|wait|start|serve|download|fetch|bench|format|upload"
_NEEDS_ITS_SCRIPT = r"[$`{}<>]|^[-!(]"


class Steps(NamedTuple):
    tests: list[str]
    linters: list[str]


def steps_beyond(project: Project, stacks: Sequence[Stack], commands: str) -> Steps:
    """The steps that these commands lack. CI does much else, so only what is plainly a test counts there."""
    stacks = [*stacks, all_stacks()[-1]]
    linters, runners = any_of(each.linters for each in stacks), any_of(each.further_runners for each in stacks)
    tasks = [task.lines for task in common_tasks(project)]
    tasks += (lines for stack in stacks for lines in stack.tasks_for_tests(project))
    own, in_ci = list(_plain_steps(tasks, stacks)), list(_plain_steps(_jobs(project), stacks))
    called = "\n".join([commands, *_lines_of_targets(project, commands)])

    def is_further_test(step: str) -> bool:
        if not (path := own_program(project, step)):
            return bool(runners.match(bare(step))) and step not in called
        if path in called or re.search(_PREPARES, path) or any(map(starts_a_suite, steps_in(project.text(path)))):
            return False
        return not starts_a_suite(step) and (step in own or bool(re.search(_NAMED_AS_TEST, path)))

    def is_linter(step: str) -> bool:
        return bool(linters.match(re.sub(r"^\S+ -m ", "", step))) and not re.search(NOT_A_CHECK, step)

    tests = filter(is_further_test, dict.fromkeys([*own, *in_ci]))
    return Steps(list(tests), list(filter(is_linter, dict.fromkeys(own))))


def _jobs(project: Project) -> Iterator[list[str]]:
    for job in jobs_of(project.sources):
        here = (step.script for step in job if posixpath.normpath(step.folder) == project.folder)
        yield [script for script in here if not re.search(r"\b(cd|pushd) ", script)]


def _plain_steps(tasks: Iterable[list[str]], stacks: Sequence[Stack]) -> Iterator[str]:
    """The steps that can run alone, of the tasks that run tests."""
    runners = any_of(stack.further_runners for stack in stacks)
    for lines in tasks:
        steps = [_without_launcher(step, stacks) for step in steps_in("\n".join(lines))]
        if any(starts_a_suite(step) or runners.match(bare(step)) for step in steps):
            yield from (step for step in steps if not re.search(_NEEDS_ITS_SCRIPT, step))


def _without_launcher(step: str, stacks: Iterable[Stack]) -> str:
    step = re.sub(r"^(then|else|do|time|exec) ", "", re.sub("  +", " ", step))
    for pattern, replacement in (each for stack in stacks for each in stack.launchers.items()):
        step = re.sub(rf"^((?:\w+=\S* )*)(?:{pattern}) ", rf"\g<1>{replacement} ", step).strip()
    return step


def _lines_of_targets(project: Project, commands: str) -> Iterator[str]:
    for targets in targets_in(project):
        for name in re.findall(rf"(?m)^{targets.program} ([\w-]+)", commands):
            yield from (line for _, line in targets.likely_lines(name))
