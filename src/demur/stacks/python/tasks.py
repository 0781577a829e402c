"""What a project tells make, Poe, PDM, Pipenv, Hatch, tox and its CI about running its tests."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from demur.stacks.common.parsing import Parsed, parse_ini, parse_toml
from demur.stacks.common.targets import Targets
from demur.stacks.python.manifest import Manifest, canonical

_NAMES = ("test", "tests")
_NOX_SESSION = r"(?m)^def (?:test|unit)\w*\(.*\n((?:[ \t].*\n|\s*\n)*)"
_MAX_REFERENCES = 3


class ToolTask(NamedTuple):
    """The command lines that a tool runs for the tests, and the variables that it sets."""

    lines: list[str]
    env: dict[str, str]


class TestInstalls(NamedTuple):
    """What tox, Hatch, nox and CI install before they run the tests."""

    requirements: list[str]
    names: list[str]
    """The names of extras and groups."""
    files: list[str]
    packages: list[str]
    """Like `files`, these are from the steps of CI and nox, and not all of them are for the tests."""


def tasks_for_tests(package: Manifest) -> Iterator[ToolTask]:
    """Each tool's task for the tests, the likeliest to be what a contributor types first. tox's is last."""
    tool = package.tool
    make = Targets(package.project, "make")
    name = next(filter(make.by_name.__contains__, _NAMES), "")
    yield ToolTask([line for _, line in make.likely_lines(name)], make.exported())
    yield _script(tool["poe.tasks"], tool["poe.env"])
    yield _script(tool["pdm.scripts"], tool["pdm.scripts._.env"])
    yield _script(tool["taskipy.tasks"], Parsed())
    yield _script(package.pipfile["scripts"], Parsed())
    for environment in _hatch(package):
        yield _script(environment["scripts"], environment["env-vars"], (*_NAMES, "run"))
    tox = _tox(package)
    lines = [line for command in tox["commands"] for line in _unconditional(command) or [_joined(command)]]
    pairs = (line.partition("=") for line in _unconditional(tox["setenv"]) + _unconditional(tox["set_env"]))
    env = tox["set_env"].texts | {name.strip(): value.strip() for name, _, value in pairs}
    yield ToolTask([] if tox["changedir"] or tox["change_dir"] else lines, env)


def installed_for_tests(package: Manifest) -> TestInstalls:
    tox, hatch = _tox(package), _hatch(package)
    requirements = [re.sub(r"\{tox_?(inidir|root)\}/", "", line) for line in _unconditional(tox["deps"])]
    requirements += (line for at in hatch for key in ("dependencies", "extra-dependencies") for line in at[key].lines)
    requirements += ["pytest-mock", "pytest-rerunfailures"] * bool(package.tool["hatch.envs.hatch-test"])  # its own
    names = re.findall(
        r"[\w.-]+", " ".join([*_unconditional(tox["extras"]), *_unconditional(tox["dependency_groups"])])
    )
    names += (name for at in hatch for key in ("features", "dependency-groups") for name in at[key].lines)
    sources = package.project.sources
    workflows = [sources.text(path) for path in sources.paths if path.startswith(".github/workflows/")]
    steps = "\n".join(text for text in workflows if re.search(r"pytest|unittest|\btest\b", text))
    for session in re.findall(_NOX_SESSION, package.project.text("noxfile.py")):
        calls = re.findall(r"\.install\(([^)]*)", session)
        steps += "".join("\npip install " + " ".join(re.findall(r"""["']([^"']+)["']""", call)) for call in calls)
    lists = re.findall(r"""(?:[ "']\.\[|(?:--extras?|--group|--with|-E|-G)[ =]["']?)([\w,-]+)""", steps)
    names += [*" ".join(lists).replace(",", " ").split(), *re.findall("--all-extras", steps)]
    by_hand = " " + " ".join(re.findall(r"pip3? install ([^\n#;&|]*)", steps))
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
