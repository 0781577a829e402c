"""What a project's tasks for tests and its CI run beside the suites, such as a smoke test or a linter."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from demur.experiments.checks.scripts import (
    bare,
    makes_environments,
    own_program,
    starts_a_suite,
    steps_in,
    variables_in,
    without_launcher,
)
from demur.experiments.checks.switches import Switches
from demur.stacks import all_stacks, any_of
from demur.stacks.common.project import Project
from demur.stacks.common.stack import Stack
from demur.stacks.common.targets import NOT_A_CHECK, targets_in
from demur.stacks.common.tasks import common_tasks
from demur.stacks.common.workflows import CiJob, gating_jobs

_NAMED_AS_TEST = r"(?i)(test|smoke|e2e|integration|spec\b)[^/]*$"
_PREPARES = r"(?i)cov|install|set-?up|bootstrap|build|gen|clean|wait|start|serve|download|fetch|bench|format|upload"
_NEEDS_ITS_SCRIPT = r"[$`{}<>]|^[-!(]"


class Steps(NamedTuple):
    tests: list[str]
    linters: list[str]
    only_in_ci: list[str]
    """Tests that are only named."""


class _Step(NamedTuple):
    text: str
    target: str = ""
    """The command for the target that holds it, which also makes what it needs."""
    env: Mapping[str, str] = {}
    job: CiJob | None = None


def steps_beyond(project: Project, stacks: Sequence[Stack], commands: Sequence[str]) -> Steps:
    """The steps that these commands lack, of which the first is the usual one.

    CI does much else, so only what is plainly a test counts there.
    """
    stacks = [*stacks, all_stacks()[-1]]
    linters, runners = any_of(each.linters for each in stacks), any_of(each.further_runners for each in stacks)
    own = list(_of_tasks(project, stacks))
    called = "\n".join([*commands, *(step.text for each in commands for step in _of_targets(project, each))])
    switches = Switches(project, stacks, called)

    def further_test(step: _Step) -> str:
        text, command, path = step.text, step.target or step.text, own_program(project, step.text)
        if not path and runners.match(bare(text)):
            return "" if text in called else command
        if starts_a_suite(text) or text in commands:
            variables = switches.variables(text, step.env)
            if makes_environments(text):
                return variables and f"export {variables}&& {commands[0]}"
            return variables + bare(text) if variables or switches.has_option(text) else ""
        if not path or path in called or re.search(_PREPARES, path):
            return ""
        if any(map(starts_a_suite, steps_in(project.text(path)))):
            return ""
        return command if not step.job or re.search(_NAMED_AS_TEST, path) else ""

    def is_linter(step: str) -> bool:
        return bool(linters.match(re.sub(r"^\S+ -m ", "", step))) and not re.search(NOT_A_CHECK, step)

    steps = (*own, *_of_ci(project, stacks))
    found = [(test, step) for step in steps if (test := further_test(step)) and test not in commands]
    tests = [test for test, step in found if _is_affordable(step) or runners.match(test)]
    rest = (test for test, _ in found if test not in tests)
    lint_steps = filter(is_linter, (step.text for step in own))
    return Steps(*(list(dict.fromkeys(each)) for each in (tests, lint_steps, rest)))


def _is_affordable(step: _Step) -> bool:
    """Not if it would wait for a service here, or needs a second, optimised build."""
    return not (step.job and (step.job.has_services or " --release" in step.text))


def _of_tasks(project: Project, stacks: Sequence[Stack]) -> Iterator[_Step]:
    """The steps of the tasks that run tests."""
    runners = any_of(stack.further_runners for stack in stacks)
    tasks = [task.lines for task in common_tasks(project)]
    for lines in (*tasks, *(lines for stack in stacks for lines in stack.tasks_for_tests(project))):
        steps = [without_launcher(step, stacks) for step in steps_in("\n".join(lines))]
        if any(starts_a_suite(step) or runners.match(bare(step)) for step in steps):
            yield from (_Step(step) for step in steps if not re.search(_NEEDS_ITS_SCRIPT, step))


def _of_ci(project: Project, stacks: Sequence[Stack]) -> Iterator[_Step]:
    for job in gating_jobs(project.sources):
        for script, folder, env in job.steps:
            if posixpath.normpath(folder) == project.folder and not re.search(r"\b(cd|pushd) ", script):
                steps = (
                    step._replace(text=without_launcher(step.text, stacks)) for step in _of_script(script, env, project)
                )
                plain = (step for step in steps if not re.search(_NEEDS_ITS_SCRIPT, step.text))
                yield from (step._replace(job=job) for step in plain)


def _of_script(script: str, env: dict[str, str], project: Project) -> Iterator[_Step]:
    """A script's own steps, and those of the targets that it makes."""
    for text in steps_in(script):
        given = env | variables_in(text)
        yield from (step._replace(env=given) for step in (_Step(text), *_of_targets(project, text)))
        if text.startswith("export "):
            env = given


def _of_targets(project: Project, command: str) -> Iterator[_Step]:
    for targets in targets_in(project):
        for name in re.findall(rf"^{targets.program} ([\w-]+)", bare(command)):
            for target, line in targets.likely_lines(name):
                if re.fullmatch(r"[\w./-]+", target) and not re.search(r"\b(cd|pushd|docker|podman) ", line):
                    yield from (_Step(step, f"{targets.program} {target}") for step in steps_in(line))
