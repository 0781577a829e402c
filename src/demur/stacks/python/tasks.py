"""What a project tells make, just, Poe, PDM, Pipenv, Hatch, nox, tox, its scripts and its CI about its tests."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from demur.stacks.common.parsing import Parsed, parse_ini, parse_toml
from demur.stacks.common.project import Project
from demur.stacks.common.targets import targets_in
from demur.stacks.common.tasks import TEST_SCRIPT, ToolTask, common_tasks
from demur.stacks.common.workflows import gating_lines, jobs_of
from demur.stacks.python.manifest import Manifest, canonical

_NAMES = ("test", "tests")
_NOX_SESSION = r"(?m)^def (?:test|unit)\w*\(.*\n((?:[ \t].*\n|\s*\n)*)"
_MAX_REFERENCES = 3
_QUOTED = r"""(["'])[^"']*\1"""
_CI = r"\.github/(workflows|actions)/.*|\.circleci/config\.yml|\.(gitlab-ci|travis)\.yml|azure-pipelines\.yml"


class TestInstalls(NamedTuple):
    """What tox, Hatch, nox and CI install before they run the tests."""

    requirements: list[str]
    names: list[str]
    """The names of extras and groups."""
    files: list[str]
    packages: list[str]
    """Like `files`, these are from steps and from tox's factors, and not all of them are for the tests."""


def tasks_for_tests(package: Manifest) -> Iterator[ToolTask]:
    """Each tool's task for the tests, the likeliest to be what a contributor types first. tox's is last."""
    for targets in targets_in(package.project):
        name = next(filter(targets.by_name.__contains__, _NAMES), "")
        exported = targets.exported() if targets.program == "make" else _quoted(targets.exported())
        yield ToolTask([line for _, line in targets.likely_lines(name)], exported)
    yield from tasks_of_tools(package)


def tasks_of_tools(package: Manifest) -> Iterator[ToolTask]:
    """The same without make's and just's."""
    tool = package.tool
    yield _script(tool["poe.tasks"], tool["poe.env"])
    yield _script(tool["pdm.scripts"], tool["pdm.scripts._.env"])
    yield _script(tool["taskipy.tasks"], Parsed())
    yield _script(package.pipfile["scripts"], Parsed())
    for environment in _hatch(package):
        yield _script(environment["scripts"], environment["env-vars"], (*_NAMES, "run"))
    yield from common_tasks(package.project)
    yield ToolTask(list(_nox_lines(package.project, "tests?")), {})
    yield _tox_task(_tox(package))


def other_tox_tasks(package: Manifest) -> Iterator[ToolTask]:
    """Those of the environments that tox runs by default, and that have commands of their own."""
    sections = parse_ini(package.project.text("tox.ini"))
    listed = re.findall(r"[\w.-]+", sections["tox.envlist"].text + " " + sections["tox.env_list"].text)
    return (_tox_task(section) for name, section in sections.items() if name.removeprefix("testenv:") in listed)


def nox_tasks_in_ci(project: Project) -> Iterator[ToolTask]:
    """Those of the sessions that CI names."""
    for line in gating_lines(project) if project.has("noxfile.py") else ():
        for name in re.findall(r"\w+", " ".join(re.findall(r"\bnox\b.* (?:-[se]|--sessions?)[ =](.*)", line))):
            yield ToolTask(list(_nox_lines(project, name)), {})


def _nox_lines(project: Project, name: str) -> Iterator[str]:
    """What a session runs. An argument that is computed stands as `{}`, as a template's would."""
    session = re.search(rf"(?m)^def {name}\(.*\n((?:[ \t].*\n|\s*\n)*)", project.text("noxfile.py") + "\n")
    if session and not re.search(r"\.(chdir|cd)\(|\benv\b", session[1]):
        for call in re.findall(r"\.run\(([^)]*)", session[1]):
            words = [
                word.strip() for word in call.split(",") if not re.fullmatch(r"\s*(\*\w+\.posargs|\w+=.*)?\s*", word)
            ]
            yield " ".join(shlex.quote(word[1:-1]) if re.fullmatch(_QUOTED, word) else "{}" for word in words)


def _tox_task(tox: Parsed) -> ToolTask:
    lines = [line for command in tox["commands"] for line in _unconditional(command) or [_joined(command)]]
    pairs = (line.partition("=") for line in _unconditional(tox["setenv"]) + _unconditional(tox["set_env"]))
    env = tox["set_env"].texts | {name.strip(): value.strip() for name, _, value in pairs}
    return ToolTask([] if tox["changedir"] or tox["change_dir"] else lines, env)


def tasks_in_ci(project: Project) -> Iterator[ToolTask]:
    """None if CI starts services, since its commands and variables then lead to those."""
    if not re.search(r"(?m)^ *services:", steps_of(project)):
        for step in (step for job in jobs_of(project.sources) for step in job.steps):
            if posixpath.normpath(step.folder) == project.folder and not re.search(r"\bcd ", step.script):
                yield ToolTask(step.script.splitlines(), step.env)


def _quoted(values: dict[str, str]) -> dict[str, str]:
    """Those of just's values that are plain text, and no expression."""
    return {name: value[1:-1] for name, value in values.items() if re.fullmatch(_QUOTED, value)}


def steps_of(project: Project) -> str:
    """The text of the CI settings, task files and shell scripts that speak of tests."""
    texts = [project.sources.text(path) for path in project.sources.paths if re.fullmatch(_CI, path)]
    texts += map(project.text, project.having(rf"^(Makefile|[jJ]ustfile|(scripts?/)?[^/]*\.sh)$|{TEST_SCRIPT}"))
    return "\n".join(text for text in texts if re.search(r"pytest|unittest|\btests?\b", text))


def guides_of(project: Project) -> str:
    """What it tells its contributors."""
    return project.text(*project.having(r"(?i)^(\.github/)?(readme|contributing)[^/]*$"))


def installed_for_tests(package: Manifest) -> TestInstalls:
    tox, hatch = _tox(package), _hatch(package)
    requirements = [re.sub(r"\{tox_?(inidir|root)\}/", "", line) for line in _unconditional(tox["deps"])]
    requirements += (line for at in hatch for key in ("dependencies", "extra-dependencies") for line in at[key].lines)
    requirements += ["pytest-mock", "pytest-rerunfailures"] * bool(package.tool["hatch.envs.hatch-test"])  # its own
    names = re.findall(
        r"[\w.-]+", " ".join([*_unconditional(tox["extras"]), *_unconditional(tox["dependency_groups"])])
    )
    names += (name for at in hatch for key in ("features", "dependency-groups") for name in at[key].lines)
    steps = "\n".join([steps_of(package.project), *tox["commands_pre"].lines, *tox["commands"].lines])
    for name in re.findall(r"(?m)^[\w{}!,.-]+: +([\w-]+)(?![\w:+-])", "\n".join(tox["deps"].lines)):
        steps += f"\npip install {name}"
    for session in re.findall(_NOX_SESSION, package.project.text("noxfile.py")):
        calls = re.findall(r"\.install\(([^)]*)", session)
        steps += "".join("\npip install " + " ".join(re.findall(r"""["']([^"']+)["']""", call)) for call in calls)
    lists = re.findall(r"""(?:[ "']\.\[|(?:--extras?|--group|--with|-E|-G)[ =]["']?)([\w,-]+)""", steps)
    names += [*" ".join(lists).replace(",", " ").split(), *re.findall("--all-extras", steps)]
    by_hand = " " + " ".join(re.findall(r"pip3? install ([^\n#;&|`]*)", f"{steps}\n{guides_of(package.project)}"))
    return TestInstalls(
        [line for line in requirements if "{" not in line.replace("{root:uri}", "")],
        names,
        re.findall(r" -r *([\w./-]+\.txt)", by_hand),
        [canonical(name) for name in re.findall(r"""(?<!-[rce]) ["']?([A-Za-z][\w-]*)(?![\w./:+-])""", by_hand)],
    )


def _hatch(package: Manifest) -> list[Parsed]:
    """The environment that is meant for tests, and the one that it inherits from."""
    environments = (parse_toml(package.project.text("hatch.toml"))["envs"], package.tool["hatch.envs"])
    return [table[name] for name in ("hatch-test", *_NAMES, "default") for table in environments if table[name]]


def _tox(package: Manifest) -> Parsed:
    project, tool = package.project, package.tool["tox"]
    legacy = parse_ini(project.text("tox.ini") or tool["legacy_tox_ini"].text)["testenv"] or package.config["testenv"]
    return legacy or parse_toml(project.text("tox.toml"))["env_run_base"] or tool["env_run_base"]


def _unconditional(setting: Parsed) -> list[str]:
    """Of tox's lines, those that hold for an environment with no special factor."""
    lines = [] if isinstance(setting.value, list) and not all(at.text for at in setting) else setting.lines
    lines = [re.sub(r"^(![\w.]+-?)+: +", "", line) for line in lines]
    return [line for line in lines if not re.match(r"[\w{}!,.-]+: ", line)]


def _joined(words: Parsed) -> str:
    """A command that is given as a list, in which a table stands for arguments with a default."""
    return shlex.join(word for each in words for word in each.lines or each["default"].lines)


def _script(scripts: Parsed, env: Parsed, names: tuple[str, ...] = _NAMES) -> ToolTask:
    """The first of the named scripts, with the lines of those that it calls."""
    variables = env.texts

    def lines_of(script: Parsed, depth: int) -> Iterator[str]:
        variables.update(script["env"].texts)
        command = script["cmd"]
        own = [_joined(command) if isinstance(command.value, list) else " ".join(command.lines)] if command else []
        further = (line for key in ("shell", "composite", "sequence") for line in script[key].lines)
        for line in (*script.lines, *own, *further):
            name, _, rest = line.partition(" ")
            if depth and scripts[name] and scripts[name].value != script.value:
                yield from (f"{inner} {rest}" for inner in lines_of(scripts[name], depth - 1))
            else:
                yield line

    first = next(filter(None, (scripts[name] for name in names)), Parsed())
    return ToolTask(list(lines_of(first, _MAX_REFERENCES)), variables)
