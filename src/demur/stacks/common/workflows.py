"""The shell steps of a project's CI jobs on Linux, and the lines with which the project itself runs a tool."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from demur.stacks.common.parsing import Parsed, parse_yaml
from demur.stacks.common.project import Project, Sources
from demur.stacks.common.targets import targets_in

_FILES = r"(\.github/workflows/[^/]+|\.gitlab-ci|\.travis|\.circleci/config)\.ya?ml"
_GUIDES = r"(?i)^(\.github/|docs/)?(readme|contributing|testing|develop)[^/]*$|^(scripts?/|hack/)?[^/]+\.sh$|^Taskfile"
# What such a line runs may count on programs that only its own environment has.
_ELSEWHERE = r"\b(nix-shell|nix develop|docker|podman) .*"


class CiStep(NamedTuple):
    script: str
    folder: str
    env: dict[str, str]


def jobs_of(sources: Sources) -> Iterator[list[CiStep]]:
    """The steps of each job in GitHub Actions, GitLab, Travis or CircleCI."""
    for path in sorted(filter(re.compile(_FILES).fullmatch, sources.paths)):
        workflow = parse_yaml(sources.text(path))
        jobs = [("", workflow)] if workflow["script"] else workflow["jobs"].items() or workflow.items()
        for _, job in jobs:
            if not re.match("(?i)windows|macos", job["runs-on"].text):
                yield list(_steps(workflow, job))


def lines_running(project: Project, program: str) -> Iterator[str]:
    """Each command that starts with the pattern: in the project's test target, then in CI's steps in its folder."""
    scripts = [
        line
        for targets in targets_in(project)
        if (name := targets.for_tests())
        for line in targets.plain_lines(name) or targets.by_name[name].lines
    ]
    return _starting(program, (re.sub(_ELSEWHERE, "", script) for script in chain(scripts, _in_ci(project))))


def lines_anywhere(project: Project, program: str) -> Iterator[str]:
    """The same for all that the project says: in any target, in CI, in its shell scripts and in its guides."""
    lines = (line for each in targets_in(project) for name in each.by_name for line in each.own_lines(name))
    return _starting(program, chain(lines, _in_ci(project), map(project.text, project.having(_GUIDES))))


def _in_ci(project: Project) -> Iterator[str]:
    steps = (step for job in jobs_of(project.sources) for step in job)
    return (step.script for step in steps if posixpath.normpath(step.folder) == project.folder)


def _starting(program: str, scripts: Iterable[str]) -> Iterator[str]:
    for script in scripts:
        yield from re.findall(rf"\b(?:{program})(?!\S)[^;&|`\n]*", re.sub("#.*", "", script))


def _steps(workflow: Parsed, job: Parsed) -> Iterator[CiStep]:
    for step in (*job["before_script"], *job["script"], *job["steps"]):
        script = step.text or step["run"].text or step["run.command"].text
        if script and not re.search(r"(?i)== *'(windows|macos)", step["if"].text):
            folders = (each["working-directory"].text for each in (step, job["defaults.run"], workflow["defaults.run"]))
            tables = (each[key].texts for each in (workflow, job, step) for key in ("env", "variables"))
            env = {name: value for table in tables for name, value in table.items()}
            yield CiStep(script.replace("\\\n", " "), next(filter(None, folders), "."), env)
