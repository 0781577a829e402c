"""What the tests of a workspace need installed, and whether an environment has it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from demur.stacks import kind_of
from demur.stacks.common.discovery import projects_of
from demur.stacks.common.parsing import parse_ini, parse_toml, read_file
from demur.stacks.common.project import Project
from demur.stacks.common.targets import linters_in_test_target
from demur.stacks.python import STACK
from demur.stacks.python.commands import command_for_tests, settings_of
from demur.stacks.python.dependencies import Dependencies, NeededTo, imports_in, workspace_of
from demur.stacks.python.manifest import canonical, name_in
from demur.stacks.python.runners import LINTER_NAMES, LINTERS, added_options

if TYPE_CHECKING:  # slow to load, and a project with no dependencies does without it
    from packaging.requirements import Requirement

_CHECKERS = (
    r"mypy.*|ruff|flake8.*|pylint.*|pyright|ty|black|isort|types-.*|.*-stubs|coverage|pytest-(cov|xdist|sugar|github.*)"
)
_CHORES = (
    r"pre-commit.*|prek|tox.*|nox.*|sphinx.*|.*-sphinx.*|furo|mkdocs.*|twine|ipython|ipdb|jupyter.*|notebook|coveralls"
    r"|codecov|zizmor|towncrier|bump.*|pip-tools|commitizen|python-semantic-release"
)
_PLUGIN_OPTIONS = {
    "pytest-cov": r"--cov\b",
    "pytest-xdist": r"""(^|[\s"'])(-n|--numprocesses|--dist)""",
    "pytest-django": r"--(ds|reuse-db|no-?migrations)\b",
    "pytest-asyncio": "--asyncio-mode",
    "pytest-timeout": r"--timeout\b",
}
_PLUGIN_KEYS = {"django_settings_module": "pytest-django", "asyncio_mode": "pytest-asyncio", "env": "pytest-env"}
# What tests use without importing it.
_USES = {
    "pytest-asyncio": r"mark\.asyncio\b",
    "pytest-django": r"mark\.django_db\b",
    "pytest-mock": r"[(,]\s*mocker[,:)]",
    "httpx": r"from (fastapi|starlette)\.testclient",
}
_MODULES = {
    "pillow": "pil",
    "beautifulsoup4": "bs4",
    "scikit-learn": "sklearn",
    "djangorestframework": "rest-framework",
    "factory-boy": "factory",
    "attrs": "attr",
}


class Installed:
    """The distributions in some folders of packages."""

    def __init__(self, sites: Sequence[Path]) -> None:
        self.entries = {name: site / name for site in reversed(sites) for name in os.listdir(site)}  # noqa: PTH208
        records = (name for name in self.entries if name.endswith((".dist-info", ".egg-info")))
        self.records = {canonical(name.rpartition(".")[0].partition("-")[0]): self.entries[name] for name in records}

    def has(self, name: str) -> bool:
        return name in self.records or any(name.replace("-", "_") + end in self.entries for end in ("", ".py"))

    def version(self, name: str) -> str:
        return "".join(self.records[name].stem.split("-")[1:2]) if name in self.records else ""

    def text(self, name: str, file: str) -> str:
        return read_file(self.records[name] / file) if name in self.records else ""


class Needs:
    """What a workspace declares, and what the commands of the projects in it add to that."""

    def __init__(self, workspace: Project) -> None:
        projects = projects_of(STACK, workspace.sources)
        self._tested = [project for project in projects if workspace_of(project).folder == workspace.folder]
        self.project = next((project for project in self._tested if project.folder == workspace.folder), workspace)
        self.declared = Dependencies(self.project)
        self.own = {package.name for package in self.declared.packages.values()}
        self.to_build = [line for package in self.declared.packages.values() for line in package.build_requirements]

    @cached_property
    def runners(self) -> list[str]:
        """The runners and linters that the commands start, with the plugins without which they do not."""
        commands = " ".join(filter(None, map(command_for_tests, self._tested)))
        options = " ".join(added_options(project.text(*settings_of(project))) for project in self._tested)
        plugins = [name for name, option in _PLUGIN_OPTIONS.items() if re.search(option, options)]
        runners = ["pytest", *plugins] * ("-m pytest" in commands) + ["django"] * ("manage.py test" in commands)
        steps = " ".join(linters_in_test_target(project, LINTERS) for project in self._tested)
        linters = dict.fromkeys(re.findall(rf"(?<![\w/.-])({LINTER_NAMES})(?![\w./-])", steps))
        runners += (name for name in linters if f"-m {name}" in steps or not self.project.sources.which(name))
        return [name for name in runners if name not in self.own]

    @cached_property
    def _wanted(self) -> dict[NeededTo, list[str]]:
        """The declared requirements, with what only CI or nox installs as far as the tests use it."""
        known = {*map(name_in, self.declared.all), *self.own}
        unknown = [name for name in self.declared.mentioned if name not in known]
        used = [name for name in unknown if name.startswith("pytest-") or self._is_imported(name)]
        return self.declared.wanted | {"develop": [*self.declared.wanted["develop"], *used]}

    @cached_property
    def _implied(self) -> list[str]:
        """What nothing asks for, though the tests or pytest's settings are written for it."""
        offered = {name_in(line): line for line in reversed(self.declared.offered)}
        lines = [line for name, line in offered.items() if self._is_imported(name)]
        used = (name for name, use in _USES.items() if any(re.search(use, text) for text in self._tests))
        lines += (offered.get(name, name) for name in used)
        lines += (name for project in self._tested for name in _implied_plugins(project) if "pytest" in self.runners)
        known = {*(name_in(line) for each in self._wanted.values() for line in each), *self.own}
        return [line for line in lines if name_in(line) not in known]

    def is_dispensable(self, name: str) -> bool:
        """Whether it is only a contributor's tool, for all that the tests show."""
        needed = (*self._wanted["run"], *self._wanted["test"], *self.runners, *self._implied)
        if name.startswith("pytest") or name in map(name_in, needed):
            return False
        return self._named_modules.isdisjoint(_modules_of(name))

    def to_install(self, python: str) -> list["Requirement"]:
        wanted = self._wanted
        tools = (*wanted["test"], *wanted["develop"])
        useful = (line for line in tools if not re.fullmatch(_CHORES, name := name_in(line)) or self._is_imported(name))
        return list(applying((*wanted["run"], *useful, *self.runners, *self._implied), python))

    def lack(self, installed: Installed, python: str, is_own: bool) -> str:
        """The first thing that keeps an environment from judging this tree; empty if there is none.

        One that was installed for this project may leave out what its tests do not plainly use.
        """
        if missing := next((name for name in self.runners if not installed.has(name)), ""):
            return f"{missing} is not installed"
        if not allows(self.declared.python, python):
            return f"Python {self.declared.python} is needed, and the environment has {python}"
        waiting = [*applying((*self.declared.wanted["run"], *self.runners * bool(self.declared.constraints)), python)]
        waiting += applying(() if is_own else self._implied, python)
        for purpose in ("test", "develop"):
            for wanted in applying(self._wanted[purpose], python):
                name = canonical(wanted.name)
                if re.fullmatch(f"{_CHECKERS}|{_CHORES}", name):
                    continue
                is_optional = is_own and purpose == "develop" and not name.startswith("pytest")
                if not is_optional or installed.has(name) or self._is_imported(name):
                    waiting.append(wanted)
        unbuildable = (_lack(wanted, installed) for wanted in applying(self.to_build, python))
        return next(filter(None, (*self._lacks(waiting, installed, python), *unbuildable)), "")

    def _lacks(self, direct: list["Requirement"], installed: Installed, python: str) -> Iterator[str]:
        """What is wrong with each requirement, and with what it needs in turn. Empty strings stand for nothing."""
        overridden = set(map(name_in, self.declared.overrides))
        locked = {canonical(pin.name): pin for pin in applying(self.declared.constraints, python)}
        yield from (_lack(wanted, installed) for wanted in direct if canonical(wanted.name) not in overridden)
        waiting, seen = [(wanted, False) for wanted in direct if locked or wanted.extras], set()
        for wanted, is_for_extra in waiting:
            name = canonical(wanted.name)
            if name in self.own or (key := (name, *sorted(wanted.extras))) in seen:
                continue
            seen.add(key)
            if not installed.has(name):
                yield f"{name} is not installed" * (is_for_extra or name in locked)
            elif name in locked and name not in ("pip", "setuptools", "wheel"):  # a venv comes with its own
                yield _lack(locked[name], installed)
            lines = re.findall(r"(?m)^Requires-Dist: *(.+)", installed.text(name, "METADATA").partition("\n\n")[0])
            optional = [line for line in lines if "extra" in line.partition(";")[2]]
            waiting += ((each, False) for each in applying((line for line in lines if line not in optional), python))
            waiting += ((each, True) for extra in wanted.extras for each in applying(optional, python, extra))

    def _is_imported(self, name: str) -> bool:
        return not self._imports.isdisjoint(_modules_of(name))

    @cached_property
    def _tests(self) -> list[str]:
        return [each.text(path) for each in self._tested for path in each.having(r"\.py$") if kind_of(path) == "test"]

    @cached_property
    def _imports(self) -> set[str]:
        return imports_in(self._tests)

    @cached_property
    def _named_modules(self) -> set[str]:
        """Those too that tests import late or name in a string, as when they skip without one."""
        pattern = r"""(?:\b(?:import|from) |["'])(\w+)"""
        return {canonical(name) for text in self._tests for name in set(re.findall(pattern, text))}


def _modules_of(name: str) -> set[str]:
    """The names by which a package may be imported."""
    shorter = (re.sub(r"^(python-|django-|py)|-(binary|python)$", "", name), re.sub(r"-binary$", "", name))
    return {name, _MODULES.get(name, name), *shorter}


def _implied_plugins(project: Project) -> list[str]:
    """The plugins that pytest's settings are written for. It starts without them, and the tests then fail."""
    sections = [parse_toml(project.text("pyproject.toml"))[key] for key in ("tool.pytest", "tool.pytest.ini_options")]
    files = (parse_ini(project.text(name)) for name in settings_of(project))
    sections += (file[key] for file in files for key in ("pytest", "tool:pytest"))
    keys = {key.lower() for section in sections for key, _ in section.items()}
    required = [name for section in sections for line in section["required_plugins"].lines for name in line.split()]
    return [*required, *(plugin for key, plugin in _PLUGIN_KEYS.items() if key in keys)]


def _lack(wanted: "Requirement", installed: Installed) -> str:
    name = canonical(wanted.name)
    if not installed.has(name):
        return f"{name}{wanted.specifier} is not installed"
    version, commit = installed.version(name), re.search(r"@([0-9a-f]{40})\b", wanted.url or "")
    if commit and commit[1] not in installed.text(name, "direct_url.json"):
        return f"{name} is not installed from commit {commit[1][:12]}"
    if version and not wanted.specifier.contains(version, prereleases=True):
        return f"{name}{wanted.specifier} is needed, and {version} is installed"
    return ""


def applying(lines: Iterable[str], python: str, extra: str = "") -> Iterator["Requirement"]:
    """Those requirements that hold for a version of Python on this machine."""
    return filter(None, (_parsed(line, python, extra) for line in lines))


@cache
def _parsed(line: str, python: str, extra: str) -> "Requirement | None":
    from packaging.requirements import Requirement

    machine = {"python_version": python, "python_full_version": f"{python}.99", "extra": extra}
    try:
        wanted = Requirement(line)
        holds = not wanted.marker or wanted.marker.evaluate(machine)
    except (ValueError, KeyError, RecursionError):
        return None
    return wanted if holds and re.fullmatch(r"\S*", wanted.url or "") else None


def allows(specifier: str, python: str) -> bool:
    """Whether some release of a version of Python, such as 3.12, fits."""
    wanted = _parsed(f"python{specifier}", python, "") if specifier else None
    return not wanted or any(wanted.specifier.contains(f"{python}.{patch}") for patch in range(30))
