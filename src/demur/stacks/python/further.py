"""The tests of a Python project that its usual command leaves out."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from demur.core.rules.paths import is_within
from demur.stacks.common.product import is_product
from demur.stacks.common.project import Project
from demur.stacks.common.stack import LeftOut
from demur.stacks.common.tasks import ToolTask
from demur.stacks.common.workflows import gating_lines
from demur.stacks.python.commands import TEST_FILE, command_for_tests, commands_in, has_features, has_tests
from demur.stacks.python.manifest import Manifest
from demur.stacks.python.runners import SETTINGS, added_options
from demur.stacks.python.tasks import (
    guides_of,
    nox_tasks_in_ci,
    other_tox_tasks,
    steps_of,
    tasks_for_tests,
    tasks_in_ci,
)

_TYPE_TESTS = r"^(tests?/(typing|type[-_]?check\w*|type[-_]?tests?|mypy)|(typing|type)[-_]tests?|tests?[-_]typing)/"
_MARKS = r"""(?<![\w-])-m["']?[ ,=]*(?:\\?["']([\w ()]*)\\?["']|(?!pytest\b)(\w+))"""


def left_out(project: Project, commands: str) -> Iterator[LeftOut]:
    if has_features(project) and "behave" not in commands:
        yield LeftOut(project.having(r"^features/.*\.feature$"), "behave")
    yield from _type_tests(project, commands)
    if runs := _arguments(commands):
        yield from _beside_pytest(project, commands, runs)
        yield from _deselected(project, commands)


def _type_tests(project: Project, commands: str) -> Iterator[LeftOut]:
    """Files that are never run. They pass if mypy accepts the way that they use the package."""
    files = project.having(rf"{_TYPE_TESTS}.*\.pyi?$")
    folders = sorted({found[0].rstrip("/") for path in files if (found := re.match(_TYPE_TESTS, path))})
    if folders and "mypy" not in commands:
        words = _own_words(project)
        is_run = "mypy" in words and all(folder in words for folder in folders)
        yield LeftOut(files, f"python3 -m mypy {' '.join(folders)}" * is_run)


def _own_words(project: Project) -> str:
    return steps_of(project) + project.text(*SETTINGS, "tox.toml", "noxfile.py", "mypy.ini")


def _beside_pytest(project: Project, commands: str, runs: list[list[str]]) -> Iterator[LeftOut]:
    package = Manifest(project)
    start = (command_for_tests(project) or "").partition("-m pytest")[0] + "-m pytest"
    own = [command for task in tasks_for_tests(package) for command in commands_in(task)]
    files = project.having(TEST_FILE)
    taken = [_under(files, run) for run in runs]
    if all(taken) and (rest := sorted(set(files).difference(*taken))):
        # What only CI left out is tried too.
        required = (_under(files, run) or files for run in _arguments("\n".join(_required_runs(project))))
        is_run = not own or not set(rest).difference(*required)
        yield LeftOut(rest, _running(start, rest) * is_run)
    elif rest := _passed_over(project, commands, files):
        yield LeftOut(rest, _running(start, rest))
    guides = ToolTask([line.strip().removeprefix("$ ") for line in guides_of(project).splitlines()], {})
    others = [*tasks_in_ci(project), *other_tox_tasks(package), *nox_tasks_in_ci(project), guides]
    elsewhere = [*own, *(command for task in others for command in commands_in(task))]
    named = _oddly_named(project, runs, _arguments("\n".join(elsewhere)))
    if named and "python_files" not in commands + project.text(*SETTINGS):
        yield LeftOut(named, _running(start, named))
    with_doctests = [command for command in elsewhere if re.search(r"-m pytest.* --doctest-(modules|glob)", command)]
    if not with_doctests and "--doctest-modules" in _own_words(project):  # in a form that could not be read
        with_doctests = _doctests_of(project, start)
    if with_doctests and "--doctest-" not in re.sub(r"(?m)^.*py\.?test .*", "", project.text(*SETTINGS)) + commands:
        yield LeftOut([], f"{with_doctests[0]} -o python_files=")  # with no pattern for files, no other test repeats


def _doctests_of(project: Project, start: str) -> list[str]:
    modules = [path for path in project.having(r"\.py$") if is_product(path) and ">>> " in project.text(path)]
    return [_running(f"{start} --doctest-modules", modules)] if modules else []


def _deselected(project: Project, commands: str) -> Iterator[LeftOut]:
    """The tests that a task or CI selects, and that the usual command passes over for their marks."""
    inherited, usual = added_options(project.text(*SETTINGS)), commands.splitlines()[0]
    if "pytest" not in usual or not (chosen := _marks(f"{inherited} {usual}")):
        return
    wanted = {_marks(f"{inherited} {run}") for run in _required_runs(project)} | ({_marks(inherited)} - {""})
    if wanted := wanted - {chosen}:
        among = "" if "" in wanted else f"({' or '.join(sorted(wanted))}) and "
        command = f"{usual} -m {shlex.quote(f'{among}not ({chosen})')}"
        if command not in commands:
            yield LeftOut([], command, f"`{command}`")


def _required_runs(project: Project) -> list[str]:
    tasks = (*tasks_for_tests(Manifest(project)), *nox_tasks_in_ci(project), ToolTask(list(gating_lines(project)), {}))
    return [command for task in tasks for command in commands_in(task) if "-m pytest" in command]


def _passed_over(project: Project, commands: str, files: list[str]) -> list[str]:
    """The files that a task or CI gives to pytest, though its settings or the usual command's options skip them."""
    given = {word for run in _arguments("\n".join(_required_runs(project))) for word in run} - {"."}
    given -= {word for run in _arguments(commands) for word in run}
    settings = project.text(*SETTINGS)
    skipped = re.findall(r"--(?:ignore|deselect)[= ]([\w./-]+)", f"{added_options(settings)} {commands}")
    skipped = [*map(posixpath.normpath, skipped), *_listed("norecursedirs", settings)]
    outside = _under(files, given) - _under(files, _listed("testpaths", settings) or ["."])
    return sorted(file for file in outside | _under(files, given.intersection(skipped)) if f"./{file}" not in commands)


def _under(files: list[str], paths: Collection[str]) -> set[str]:
    return {file for file in files if any(is_within(file, path) for path in paths)}


def _listed(key: str, settings: str) -> list[str]:
    value = " ".join(re.findall(rf"(?m)^{key} *=(.*(?:\n[ \t].*)*)", settings))
    return list(map(posixpath.normpath, re.findall(r"[\w./*-]+", re.sub("#.*", "", value))))


def _marks(options: str) -> str:
    """The expression of the last `-m`, which is the one that counts."""
    return "".join(["", *map("".join, re.findall(_MARKS, options))][-1:])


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
