"""Python: its files, toolchain and runners. The rest is loaded only for a tree that has Python in it."""

import posixpath
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from pathlib import Path

from demur.core.rules.paths import folders_above
from demur.stacks.common.declared import Declared, Package
from demur.stacks.common.environment import Environment, Place, Recipe, Toolchain
from demur.stacks.common.junit import JunitCase
from demur.stacks.common.locator import Locator
from demur.stacks.common.project import Project
from demur.stacks.common.runner import RunPlan, Selection
from demur.stacks.common.stack import Commands, Files, LeftOut, Signs, Stack
from demur.stacks.python.interpreters import UV_PYTHONS, base_pythons, in_checkouts
from demur.stacks.python.runners import DRIVER, LINTERS, PYTEST, RUNNERS, amend_pytest, plan_script

_IMPORT = r"(?m)(?:^|[;:])[ \t]*(?:from +([\w.]+) +)?import\b *(\([^)]*\)|(?:\\\n|[\w., *])+)"
_IN_OTHER_VERSIONS = ("annotationlib", "compression", "distutils", "imp", "cgi", "pkg_resources")
_INDIRECT = r"""(?x) \b(?: importlib | __import__ | pkgutil | runpy | subprocess | pexpect | pytest_plugins | pytester
    | django | entry_points | ctypes | cffi | doctest | os\.(?:system|popen|exec\w+|spawn\w+) )\b | \bexec\("""


class Python(Stack):
    name = "python"
    programs = r"python[\d.]*|py\.?test|uv|poetry|pdm|pipenv|hatch|tox|nox|coverage|mypy|pyright|ruff|flake8"
    programs += r"|manage\.py"
    own_name = r"""(?m)^name *= *["']([^"']+)"""
    suites = ("pytest", "unittest", "tox")
    runners = RUNNERS
    driver = DRIVER
    linters = LINTERS
    own_options = r"""addoption\(\s*(?:["']-\w["'],\s*)?["']--([\w-]+)"""
    further_runners = (
        r"python3 -m doctest |(python3 -m )?(behave|robot|cram|prysk|xdoctest|sphinx\S* .*-[bM] doctest)\b"
    )
    launchers = {  # noqa: RUF012
        r"(uv|poetry|pdm|pipenv|hatch) run( --(frozen|locked|no-sync|all-\w+|dev)| --(group|extra|python)[ =]\S+)*": "",
        r"(python[\d.]* -m )?coverage run( -[ap]| --\S+)*|\{env_?python\}": "python3",
        r"(\.?venv/bin/)?python[\d.]*": "python3",
    }
    files = Files(
        source="py pyi pyx pxd ipynb",
        dotted="py",
        manifests=("pyproject.toml", "setup.py", "pytest.ini", "manage.py", "Pipfile", "requirements.txt"),
        requirements=r"(^|/)setup\.cfg$ requirements.*\.(txt|in)$",
        locks=r"^pylock.*\.toml$",
        config=r"^Pipfile\b (requirements|constraints).*\.txt$ \.typed$",
        tests=r"(^|/)(test_[^/]*|tests?|conftest)\.py$ \.ambr$",
        runner_settings=r"""(^|/)\.?(pytest|tox|mypy|ruff)\.(ini|toml)$ (^|/)(pyproject\.toml|setup\.cfg)$
            (^|/)(noxfile|sitecustomize|usercustomize)\.py$ (^|/)\.(coveragerc|pdbrc)$ ^((src|lib)/)?[^/]*\.pth$
            (site-packages|(site|user)customize)/ \.(dist|egg)-info/entry_points\.txt$""",
        stale_output=r"__pycache__/.*\.pyc$",
        litter=r"__pycache__ \.(\w+_cache|hypothesis|tox|nox|coverage) .*\.egg-info",
        test_modules=r"((^|/)test_[^/]*|_test)\.py$",
        shared_state=r"""(?x) ^\s*(?!self\.)[\w.]+(\.\w+|\[.*\])\ *=[^=] | ^[\w.]+\( | \.start\(\)
            | \b(setattr|exec|atexit|pytest_\w+|autouse|__dict__|modules)\b""",
        test_imports=r"^\s*(import|from) (pytest|unittest)\b",
        generated="py",
        builds={"native": "pyx pxd", "py": "py"},
        runner_keys={
            "pyproject.toml": """tool.pytest tool.coverage tool.tox tool.hatch.envs tool.poe
                project.entry-points.pytest11"""
        },
        interpreters={"py": "python3"},
        preparations={"migrate": {"alembic.ini": "alembic upgrade head"}},
    )
    toolchain = Toolchain(
        parts={
            "pyvenv.cfg": "pyvenv.cfg share src bin/activate*",
            "conda-meta": "conda-meta share ssl etc *-conda-linux-gnu",
        },
        managers={"PYENV_ROOT": ".pyenv"},
        prefixes=("CONDA_PREFIX", "VIRTUAL_ENV"),
        active=("CONDA_PREFIX", "VIRTUAL_ENV"),
        variables=("PYENV_VERSION",),
        installs=("lib/python*/*-packages", "versions/*/lib/python*/*-packages"),
        project_programs=(".venv/bin", "venv/bin"),
        stores={".local/lib": ("PYTHONUSERBASE/lib",), "Library/Python": (), UV_PYTHONS: ("UV_PYTHON_INSTALL_DIR",)},
        registry_variables=r"REQUESTS_CA_BUNDLE|PIP_((EXTRA_)?INDEX_URL|FIND_LINKS|NO_INDEX|TRUSTED_HOST|CERT)"
        r"|UV_((EXTRA_)?INDEX_URL|(DEFAULT_)?INDEX|NATIVE_TLS|SYSTEM_CERTS)",
        registry_files=(".netrc", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml"),
        always={"PIP_DISABLE_PIP_VERSION_CHECK": "1"},
        # Bytecode could land outside the snapshot or belong to another user, and pip in the user's own Python.
        by_sandbox={
            "none": {"PYTHONDONTWRITEBYTECODE": "1", "PIP_REQUIRE_VIRTUALENV": "1"},
            "wrapper": {"PYTHONDONTWRITEBYTECODE": "1"},
        },
        offline={"UV_OFFLINE": "1", "PIP_RETRIES": "1"},
    )
    signs = Signs(
        missing=r"No module named '?([\w-]+)",
        cut_short=r"^!+ (stopping after|Interrupted|KeyboardInterrupt|_pytest.outcomes.Exit|xdist.*Interrupted).*"
        r"|^INTERNALERROR>",
        no_program=r"^\S*python[\d.]*: No module named \S+$",
        remedies={
            "No module named pytest": "Install pytest beside the project, or set `tests.command` in demur.toml.",
            r"validation errors? for \w*Settings\b": (
                "Set those settings as variables or in an ignored `.env`, then run `demur doctor --fix` to grant them."
            ),
            r"\[Errno 18\]": (
                "The sandbox mounts the checkout and the temporary folder apart, so no file can be renamed from one to "
                "the other. Use `shutil.move`, or list the test in `tests.never_run`."
            ),
            r"cannot import name '\w+' from \S+ \(\S*/lib/python3|PluginValidationError": (
                "Python or a package is not of the version that the project expects. Install one that is, in `.venv`."
            ),
        },
        in_set_up=r"\Afailed on setup|^ +def (async)?[sS]etUp",
        # pytest numbers the lines of a docstring that lead to a failing example.
        frames=r'^ *File ".*", line \d+.*(?:\n {4}.*)*|^(?:\d{3,} .*\n){1,12}(?=Expected|UNEXPECTED|Differences)',
        heading=r"collection failure$|\d{3,}$",
        # What a linter's plugin for pytest reports is a finding, as a failed assertion is.
        assertion=r"\b(?:Ruff|Black|Flake8|Isort|Mypy|PyLint|PyCodeStyle)(?:Error|Exception): (?![Rr]uff [ft])",
        statement=r"^E {3,}(.*)",
        around_reason=r"""^\('.*', \d+, .Skipped: |['"]\)$""",
    )

    def imports(self, path: str, locator: Locator) -> set[str] | None:
        """Every file that an import could mean, wherever the search path starts, and the conftest files above it."""
        text = re.sub(r"(?m)#.*", "", locator.text(path))
        if re.search(_INDIRECT, text):
            return None
        # A module may also be named in a string, as for `patch` or `importorskip`.
        modules = re.findall(r"""(?:patch|setattr|importorskip)\(\s*["']([\w.]+)""", text)
        for package, names in re.findall(_IMPORT, text):
            modules += [f"{package}.{name}" for name in re.findall(r"[\w.*]+", names)]
        names = {name for module in modules for name in module.split(".")}
        found = {file for name in names for file in locator.named(f"{name}.py")}
        found |= {file for file in locator.named("__init__.py") if posixpath.basename(posixpath.dirname(file)) in names}
        above = (
            posixpath.normpath(f"{folder}/{name}")
            for folder in folders_above(posixpath.dirname(path) or ".")
            for name in ("conftest.py", "__init__.py")
        )
        return found | {file for file in above if file in locator.paths}

    def commands(self, project: Project) -> Commands:
        if not project.having(r"\.py$"):
            return iter(())
        from demur.stacks.python.commands import commands_of

        return commands_of(project)

    def left_out(self, project: Project, commands: str) -> Iterator[LeftOut]:
        from demur.stacks.python.further import left_out

        return left_out(project, commands)

    def without_packages(self, project: Project, linters: str) -> str:
        from demur.stacks.python.commands import without_packages

        return without_packages(project, linters)

    def tasks_for_tests(self, project: Project) -> Iterator[list[str]]:
        from demur.stacks.python.commands import lines_of_tasks

        return lines_of_tasks(project)

    def includes(self, outer: Project, inner: Project) -> bool:
        """A package may hold a list of requirements or a module named manage or setup, and is no project for that."""
        if inner.has("pytest.ini") and not Project.at(inner.sources, inner.folder).having(r"\.py$"):
            return outer.has(*self.files.manifests)  # only its settings are kept there
        is_script = "django" in inner.text("manage.py") or re.search("setuptools|distutils", inner.text("setup.py"))
        is_project = inner.has("pyproject.toml", "pytest.ini") or is_script
        return inner.has("__init__.py") and outer.has("pyproject.toml", "setup.py") and not is_project

    def plan(self, command: str, locator: Locator, only: Selection) -> RunPlan | None:
        return plan_script(command, locator, only)

    def hints(self, locator: Locator, only: Selection) -> dict[str, str]:
        """Options for a pytest that is behind make or a script."""
        are_python = all(not test.path or test.path.endswith(".py") for test in only)
        selection = PYTEST.selection(only, locator) if are_python else ()
        return {"PYTEST_ADDOPTS": shlex.join([*PYTEST.always, *selection])}

    def amend_junit(self, cases: Iterable[JunitCase], locator: Locator) -> Iterable[JunitCase]:
        return amend_pytest(cases, locator)

    def programs_behind(self, folder: Path) -> Iterator[Path]:
        return base_pythons(folder.parent)

    def workspace(self, project: Project) -> Project:
        if project.folder == ".":
            return project
        from demur.stacks.python.dependencies import workspace_of

        return workspace_of(project)

    def locked(self, name: str, text: str) -> Iterable[Package]:
        from demur.stacks.python.locks import LOCKS, packages_in

        return packages_in(name, text) if name in LOCKS or name.startswith("pylock.") else ()

    def installed(self, folder: Path, locked: Iterable[Package]) -> Iterator[tuple[Package, Path]]:
        for site in (folder, *folder.glob("lib/python*/site-packages")):
            for record in (*site.glob("*.dist-info"), *site.glob("*.egg-info")):
                name, _, version = record.stem.partition("-")
                yield Package(name, version.partition("-")[0]), site

    def environment(self, project: Project, places: Sequence[Place]) -> Environment:
        from demur.stacks.python.environment import checked

        return checked(project, places)

    def environment_as_found(self, project: Project, places: Sequence[Place], command: str) -> Environment | None:
        is_named, has_code = re.search(self.programs, command), project.having(r"\.py$")
        if not (is_named or has_code or any(in_checkouts(project, places))):
            return Environment()
        from demur.stacks.python.environment import for_command

        is_needed = has_code and (is_named or project.has(*self.files.manifests))
        return for_command(project, places, command, bool(is_needed))

    def declared(self, project: Project, command: str) -> Declared | None:
        from demur.stacks.python.declared import declared_by

        return declared_by(project, command)

    def package_of(self, module: str) -> str | None:
        name = module.partition(".")[0]
        return name if name[:1].isalpha() and name not in (*sys.stdlib_module_names, *_IN_OTHER_VERSIONS) else None

    def recipe(self, project: Project) -> Recipe | None:
        from demur.stacks.python.recipe import recipe_for

        return recipe_for(project)

    def older_recipe(self, project: Project, day: date, base: Project) -> Recipe | None:
        from demur.stacks.python.recipe import recipe_for

        return recipe_for(project, day, base)


STACK = Python()
