"""The tests of a Python project that its usual command leaves out."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase

from demur.core.rules.paths import is_within
from demur.stacks.common.project import Project
from demur.stacks.common.stack import LeftOut
from demur.stacks.common.tasks import ToolTask
from demur.stacks.python.commands import TEST_FILE, command_for_tests, commands_in, has_features, has_tests
from demur.stacks.python.manifest import Manifest
from demur.stacks.python.runners import SETTINGS
from demur.stacks.python.tasks import guides_of, other_tox_tasks, tasks_for_tests, tasks_in_ci


def left_out(project: Project, commands: str) -> Iterator[LeftOut]:
    if has_features(project) and "behave" not in commands:
        yield LeftOut(project.having(r"^features/.*\.feature$"), "behave")
    if runs := _arguments(commands):
        yield from _beside_pytest(project, commands, runs)


def _beside_pytest(project: Project, commands: str, runs: list[list[str]]) -> Iterator[LeftOut]:
    package = Manifest(project)
    start = (command_for_tests(project) or "").partition("-m pytest")[0] + "-m pytest"
    own = [command for task in tasks_for_tests(package) for command in commands_in(task)]
    files = project.having(TEST_FILE)
    taken = [{file for file in files if any(is_within(file, path) for path in run)} for run in runs]
    if all(taken) and (rest := sorted(set(files).difference(*taken))):
        # What only CI left out is tried too.
        yield LeftOut(rest, "" if own else _running(start, rest))
    guides = ToolTask([line.strip().removeprefix("$ ") for line in guides_of(project).splitlines()], {})
    others = [*tasks_in_ci(project), *other_tox_tasks(package), guides]
    elsewhere = [*own, *(command for task in others for command in commands_in(task))]
    named = _oddly_named(project, runs, _arguments("\n".join(elsewhere)))
    if named and "python_files" not in commands + project.text(*SETTINGS):
        yield LeftOut(named, _running(start, named))
    with_doctests = [command for command in elsewhere if re.search(r"-m pytest.* --doctest-(modules|glob)", command)]
    if with_doctests and "--doctest-" not in re.sub(r"(?m)^.*py\.?test .*", "", project.text(*SETTINGS)) + commands:
        yield LeftOut([], f"{with_doctests[0]} -o python_files=")  # with no pattern for files, no other test repeats


def _arguments(commands: str) -> list[list[str]]:
    """For each start of pytest, the words that may be paths."""
    runs = re.findall(r"pytest((?: [^;&|\n]*)?)", commands)
    words = (re.sub(r" (--ignore|--deselect|--rootdir|-[ckmop]) +\S+", "", run).split() for run in runs)
    return [[posixpath.normpath(word) for word in run] for run in words]


def _oddly_named(project: Project, runs: list[list[str]], other_runs: list[list[str]]) -> list[str]:
    """The files of tests that pytest finds only if it is given them, and that only the other runs give it."""

    def given(among: list[list[str]]) -> set[str]:
        patterns = {word for run in among for word in run if word.endswith(".py")}
        return {path for pattern in patterns for path in project.files if fnmatchcase(path, pattern)}

    odd = given(other_runs) - given(runs) - set(project.having(TEST_FILE))
    return sorted(path for path in odd if has_tests(project.text(path)))


def _running(start: str, files: list[str]) -> str:
    return f"{start} {shlex.join(f'./{file}' for file in files)}"
