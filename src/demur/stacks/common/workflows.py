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
_STARTS_A_SERVICE = r"(?m)\b(docker|podman)\b| & *$"
_ON_A_CHANGE = {"push", "pull_request", "merge_group", "workflow_call"}
_OF_MATRIX = r"\$\{\{ *matrix\.([\w-]+) *\}\}"


class CiStep(NamedTuple):
    script: str
    folder: str
    env: dict[str, str]


class CiJob(NamedTuple):
    steps: list[CiStep]
    has_services: bool


def jobs_of(sources: Sources) -> Iterator[CiJob]:
    """Each job in GitHub Actions, GitLab, Travis or CircleCI."""
    return (_job(workflow, job, list(_steps(workflow, job))) for workflow, job in _jobs(sources))


def gating_jobs(sources: Sources) -> Iterator[CiJob]:
    """Those that run for every change, unlike a nightly one or a release. A step stands once for each matrix entry."""
    for workflow, job in _jobs(sources):
        events = {*workflow["on"].lines, *dict(workflow["on"].items())}
        if workflow["on.push.tags"] and not workflow["on.push.branches"]:
            events.remove("push")
        if (not workflow["on"] or events & _ON_A_CHANGE) and job["when"].text != "manual":
            steps = [each for step in _steps(workflow, job) for each in _for_each_entry(step, job["strategy.matrix"])]
            yield _job(workflow, job, steps)


def _job(workflow: Parsed, job: Parsed, steps: list[CiStep]) -> CiJob:
    starts_one = any(re.search(_STARTS_A_SERVICE, step.script) for step in steps)
    return CiJob(steps, starts_one or bool(job["services"] or workflow["services"]))


def gating_lines(project: Project) -> Iterator[str]:
    """What those of them that need no service run in the project's folder, with the lines of the targets they make."""
    steps = (step for job in gating_jobs(project.sources) if not job.has_services for step in job.steps)
    for script in (step.script for step in steps if posixpath.normpath(step.folder) == project.folder):
        if not re.search(r"\b(cd|pushd) ", script):
            yield from script.splitlines()
            for targets in targets_in(project):
                names = re.findall(rf"\b{targets.program} ([\w-]+)", script)
                yield from (line for name in names for _, line in targets.likely_lines(name))


def _for_each_entry(step: CiStep, matrix: Parsed) -> Iterator[CiStep]:
    """Each value is used once, and not each combination. A key that only some entries have is empty in the others."""
    keys = set(re.findall(_OF_MATRIX, " ".join([step.script, *step.env.values()])))
    values = {key: matrix[key].lines or [""] for key in keys}
    rows = range(max(map(len, values.values()), default=1))
    entries = [{key: each[row % len(each)] for key, each in values.items()} for row in rows]
    entries += (entries[0] | more.texts for more in list(matrix["include"]) if keys & more.texts.keys())

    def filled(text: str, entry: dict[str, str]) -> str:
        return re.sub(_OF_MATRIX, lambda use: entry[use[1]], text)

    for entry in entries:
        yield CiStep(filled(step.script, entry), step.folder, {name: filled(v, entry) for name, v in step.env.items()})


def _jobs(sources: Sources) -> Iterator[tuple[Parsed, Parsed]]:
    for path in sorted(filter(re.compile(_FILES).fullmatch, sources.paths)):
        workflow = parse_yaml(sources.text(path))
        jobs = [("", workflow)] if workflow["script"] else workflow["jobs"].items() or workflow.items()
        yield from ((workflow, job) for _, job in jobs if not re.match("(?i)windows|macos", job["runs-on"].text))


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
    steps = (step for job in jobs_of(project.sources) for step in job.steps)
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
