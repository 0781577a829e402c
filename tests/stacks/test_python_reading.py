"""What demur reads from a Python project's files: its command, its dependencies and its locked versions."""

import json
import random

import pytest

from demur.core.pin import Tree
from demur.experiments.checks.detection import detect
from demur.stacks.common.discovery import projects_of
from demur.stacks.common.project import Project, Sources
from demur.stacks.python import STACK

PYTEST = {"tests/test_a.py": "def test_a(): pass\n"}
CASE = "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): pass\n"
DJANGO = {"manage.py": "import django\n", "shop/tests.py": CASE}
TEST_SETTINGS = {"site/settings/test.py": "from .base import *\n"}
NAMED = '[project]\nname = "shop"\nversion = "1"\n'
APART = PYTEST | {"pyproject.toml": NAMED, "config/pytest.ini": "[pytest]\naddopts = --cov\nasyncio_mode = auto\n"}


class Files(dict):
    def modes(self, tree):
        return dict.fromkeys(self, "100644")

    def text(self, tree, path):
        return self[path]

    def which(self, program):
        return None


def sources(files):
    return Sources(Files(files), Tree("0" * 40))


def command(files):
    found = [dict(STACK.commands(project)).get("tests") for project in projects_of(STACK, sources(files))]
    return next(filter(None, found), None)


def recipe(files, folder="."):
    return STACK.recipe(STACK.workspace(Project.at(sources(files), folder)))


def listed(files, name="wanted", folder="."):
    return recipe(files, folder).files[f"~/install/{name}.txt"].splitlines()


def ci(*steps):
    return {".github/workflows/ci.yml": json.dumps({"jobs": {"test": {"steps": steps}}})}


COMMANDS = [
    (
        PYTEST | ci({"run": "uv run pytest --cov=shop tests -m 'not live'", "env": {"KEY": "x", "B": "${{ a }}"}}),
        "KEY=x python3 -m pytest tests -m 'not live'",
    ),
    (PYTEST | ci({"run": "pytest tests/a"}, {"run": "pytest tests/b"}), "python3 -m pytest"),
    (PYTEST | ci({"run": "pytest --live tests"}), "python3 -m pytest"),
    (APART, "python3 -m pytest -c config/pytest.ini --rootdir=."),
    (APART | {"pyproject.toml": "[tool.pytest.ini_options]\n"}, "python3 -m pytest"),
    (PYTEST | {"tests/pytest.ini": "[pytest]\n"}, "python3 -m pytest -c tests/pytest.ini"),
    (PYTEST | {"tests/pytest.ini": "[pytest]\n", "test_b.py": CASE}, "python3 -m pytest"),
    ({"tests.py": CASE}, "python3 -m unittest"),
    ({"tests/test_a.py": CASE}, "python3 -m unittest discover -s tests"),
    ({"tests/test_a.py": CASE, "tests/deep/test_b.py": CASE}, "python3 -m pytest"),
    ({"tests/test_a.py": CASE, "requirements-dev.txt": "pytest\n"}, "python3 -m pytest"),
    (DJANGO, "python3 manage.py test"),
    (DJANGO | {"requirements.txt": "pytest_django\n"}, "python3 -m pytest -o 'python_files=test*.py *_test.py'"),
    (
        PYTEST
        | {
            "tox.ini": "[testenv]\nsetenv =\n  TZ=UTC\n  COVERAGE_FILE={envdir}/c\ncommands =\n  pypy: pytest -x\n"
            "  coverage run -m pytest --cov shop --cov-branch \\\n    --doctest-modules {posargs:tests shop}\n"
        },
        "TZ=UTC python3 -m pytest --doctest-modules tests shop",
    ),
    (
        PYTEST
        | {
            "pyproject.toml": '[tool.tox.env_run_base]\ncommands = [["pytest", "--basetemp={env_tmp_dir}",'
            ' "-m", "not slow",'
            ' {replace = "posargs", default = ["tests"]}]]\n'
        },
        "python3 -m pytest -m 'not slow' tests",
    ),
    (PYTEST | {"tox.ini": "[testenv]\ncommands = pytest {envsitepackagesdir}/shop\n"}, "python3 -m pytest"),
    (PYTEST | {"tox.ini": "[testenv]\ncommands =\n pytest tests/a\n pytest tests/b\n"}, "python3 -m pytest"),
    (
        PYTEST
        | {"pyproject.toml": '[tool.hatch.envs.test]\nenv-vars.A = "b c"\nscripts.test = ["pytest -q {args}"]\n'},
        "A='b c' python3 -m pytest -q",
    ),
    (
        PYTEST
        | {"pyproject.toml": '[tool.pdm.scripts]\nunit = {cmd = "pytest -n auto"}\ntest.composite = ["unit tests"]\n'},
        "python3 -m pytest tests",
    ),
    (
        PYTEST
        | {
            "Makefile": "RUN := uv run\nexport MODE = test\n"
            "test: lint\n\t@$(RUN) python -W error -m unittest -v $(ARGS)\n"
        },
        "MODE=test python3 -W error -m unittest -v",
    ),
    (PYTEST | {"Makefile": "test: unit\n\tpytest tests/web\nunit:\n\tcd lib && pytest\n"}, "python3 -m pytest"),
    (
        {"pytest.ini": "[pytest]\npython_files = tests.py\n", "tool.py": ""}
        | {f"web/{name}": text for name, text in DJANGO.items()},
        "python3 manage.py test",
    ),
    ({"runtests.py": "import django\n", "tests/test_a.py": CASE}, "python3 runtests.py"),
    (PYTEST | {"Makefile": "test:\n\tdocker compose run web pytest web\n"}, "python3 -m pytest"),
    (PYTEST | {"Makefile": "test:\n\tpython -m pip install pytest mock\n\tpytest tests\n"}, "python3 -m pytest tests"),
    (
        PYTEST | {"justfile": 'export A := "b"\nexport C := `pwd`\ntest *args:\n  uv run pytest -m fast {{args}}\n'},
        "A=b python3 -m pytest -m fast",
    ),
    (PYTEST | {"scripts/test.sh": 'set -e\nexport A="b"\npytest tests "$@"\n'}, "A=b python3 -m pytest tests"),
    (PYTEST | {"scripts/test.sh": "cd web\npytest tests\n"}, "python3 -m pytest"),
    (PYTEST | {"shop/test.py": 'TEMPLATE = """\ndef test_a(): pass\n"""\n'}, "python3 -m pytest"),
    (
        PYTEST | {"shop/test.py": "", "shop/tests.py": CASE},
        "python3 -m pytest -o 'python_files=test_*.py shop/tests.py *_test.py'",
    ),
    (
        {"tests/test_a.py": "from django import test\n" + CASE, "test_settings.py": "DATABASES = django"},
        "DJANGO_SETTINGS_MODULE=test_settings python3 -m django test",
    ),
    (DJANGO | TEST_SETTINGS, "python3 manage.py test"),
    (
        DJANGO | TEST_SETTINGS | {"README.md": "./manage.py test --settings=site.settings.test"},
        "DJANGO_SETTINGS_MODULE=site.settings.test python3 manage.py test",
    ),
    (
        PYTEST | {"manage.py": 'default("DJANGO_SETTINGS_MODULE", "a") # django', "requirements.txt": "pytest-django"},
        "DJANGO_SETTINGS_MODULE=a python3 -m pytest",
    ),
    (
        {"tests/test_a.py": CASE, "tests/modes.py": "TextTestRunner", ".travis.yml": "- python -m tests.modes all\n"},
        "python3 -m tests.modes all",
    ),
    (
        {"tests/test_a.py": CASE + "unittest.main()", ".travis.yml": "- python -m tests.test_a\n"},
        "python3 -m unittest discover -s tests",
    ),
]


@pytest.mark.parametrize(("files", "expected"), COMMANDS)
def test_the_command(files, expected):
    assert command(files) == command({name: text.replace("\n", "\r\n") for name, text in files.items()}) == expected


@pytest.mark.parametrize(
    ("test", "step"), [("src/deps/fast/test/test_b.cc", "./run_tests.sh"), ("tests/test_b.cc", "python tests/bench.py")]
)
def test_a_benchmark_or_a_copied_projects_tests_make_no_second_suite(test, step):
    files = PYTEST | {"setup.py": "", test: ""} | ci({"run": step})
    assert [check.command for check in detect(sources(files), ["tests"])] == ["python3 -m pytest"]


@pytest.mark.parametrize("name", ["manage", "setup"])
def test_a_package_with_a_module_named_like_a_script_is_no_project(name):
    files = {"setup.py": "", "shop/__init__.py": "", f"shop/{name}.py": "import flask"}
    assert [project.folder for project in projects_of(STACK, sources(files))] == ["."]


@pytest.mark.parametrize(
    ("arguments", "expected"), [("tests/", ["live/test_b.py"]), ("-q", []), ("--ignore live", []), (". -v", [])]
)
def test_files_outside_the_given_paths_are_named(arguments, expected):
    project = Project.at(sources(PYTEST | {"live/test_b.py": ""}), ".")
    assert [
        file for each in STACK.left_out(project, f"python3 -m pytest {arguments}") for file in each.files
    ] == expected


WANTED = [
    ({"pyproject.toml": NAMED + 'dependencies = ["a>=2"]\n', "Pipfile": '[packages]\na = "<1"\nb = "*"\n'}, "a>=2 b"),
    (
        {
            "pyproject.toml": NAMED + 'dependencies = ["A_b[x]>=1", "old; python_version < \'3\'"]\n'
            '[project.optional-dependencies]\ntest = ["shop[fast]"]\nfast = ["c"]\ndocs = ["d"]\n'
            '[dependency-groups]\ndev = ["pre-commit", {include-group = "more"}]\nmore = ["e"]\nother = ["f"]\n'
        },
        "a-b[x]>=1 c e",
    ),
    (
        {
            "pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.8"\na = "^0.2.1"\n'
            'b = {version = "~1.4", extras = ["x"]}\n'
            'c = {version = "*", optional = true}\nd = {version = "1", python = "<3.0"}\n'
            '[tool.poetry.group.qa.dependencies]\ne = "2.0"\n'
            '[tool.poetry.group.more]\noptional = true\ndependencies.f = "*"\n'
        },
        "a<0.3,>=0.2.1 b[x]<1.5,>=1.4 e==2.0",
    ),
    ({"Pipfile": '[packages]\na = "*"\n[dev-packages]\nb = {version = "==2"}\n'}, "a b==2"),
    ({"Pipfile": '[dev-packages]\nb = "*"\n', "Pipfile.lock": "{}", "requirements/dev.txt": "b==1\n"}, "b"),
    (
        {
            "requirements.txt": "# For the host\n-r requirements/production.txt\n",
            "requirements/production.txt": "-r base.txt\nserver\n",
            "requirements/base.txt": "a\n",
            "requirements/local.txt": "-r base.txt\nb\n",
        },
        "a b",
    ),
    ({"setup.py": 'BASE = ["a"]\nsetup(install_requires=BASE + ["b"], extras_require={"tests": ["c"]})\n'}, "a b c"),
    ({"setup.cfg": "[options]\ninstall_requires =\n  a\n[options.extras_require]\ntesting = b\n"}, "a b"),
    (
        {
            "requirements/base.txt": "a==1 \\\n  --hash=sha256:00\n# b\n--no-binary :all:\n-e ./lib\n",
            "requirements/local.txt": "-r base.txt\nc  # why\n",
            "requirements/docs.txt": "d\n",
            "lib/pyproject.toml": '[project]\nname = "lib"\ndependencies = ["e"]\n',
        },
        "a==1 c e",
    ),
    ({"pyproject.toml": NAMED, "tox.ini": "[testenv]\ndeps =\n  a\n  old: b<1\n"} | PYTEST, "a pytest"),
    (
        {
            ".github/workflows/ci.yml": "run: pip install -U pip pytest-mock 'a>=1' b -r ci/extra.txt\nrun: pytest\n",
            "noxfile.py": 'def tests(session):\n    session.install("c", "-e", ".")\n',
            "ci/extra.txt": "d\n",
            "tests/test_a.py": "import a\nfrom c import e\n",
        },
        "a c d pytest pytest-mock",
    ),
    ({"pytest.ini": "[pytest]\naddopts =\n  --cov=shop\n  -n 2\n"} | PYTEST, "pytest pytest-cov pytest-xdist"),
    (APART, "pytest pytest-asyncio pytest-cov"),
    ({"pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = settings\n"} | PYTEST, "pytest pytest-django"),
    ({"tox.ini": "[testenv]\nsetenv =\n  DJANGO_SETTINGS_MODULE = settings\n"} | PYTEST, "pytest"),
    (
        {"pyproject.toml": '[tool.pytest.ini_options]\nasyncio_mode = "auto"\nrequired_plugins = ["a>=1"]\n'} | PYTEST,
        "a>=1 pytest pytest-asyncio",
    ),
    (
        {
            "pyproject.toml": NAMED + 'optional-dependencies = {yaml = ["PyYAML>=6"], other = ["b"]}\n',
            "requirements-oldest.txt": "c==1\nd==1\n",
            "requirements-private.txt": "--extra-index-url https://wheels.example\ng\n",
            "tox.ini": "[testenv]\ndeps =\n  new: e>=2\n  new: f\n",
            "tests/test_a.py": "import yaml\nimport c\nimport e\nimport g\ndef test_a(mocker): pass\n",
        },
        "c e pytest pytest-mock pyyaml>=6",
    ),
    (
        {"requirements.txt": "a\n", "tests/test_a.py": "import core\ndef test_a(): pass\n", "lib/core.py": ""}
        | {"lib/requirements.txt": "b\n", "other/requirements.txt": "c\n"},
        "a b pytest",
    ),
]


@pytest.mark.parametrize(("files", "expected"), WANTED)
def test_what_is_installed(files, expected):
    assert (
        listed(files) == listed({name: text.replace("\n", "\r\n") for name, text in files.items()}) == expected.split()
    )


def test_a_workspace_is_installed_as_one_and_never_from_a_registry():
    files = {
        "pyproject.toml": '[tool.uv.workspace]\nmembers = ["packages/*"]\n',
        "packages/web/pyproject.toml": '[project]\nname = "web"\ndependencies = ["core[fast]", "a"]\n',
        "packages/core/pyproject.toml": '[project]\nname = "core"\noptional-dependencies.fast = ["b"]\n',
    }
    assert listed(files, folder="packages/web") == ["a", "b"]


def test_a_package_of_the_tree_is_not_taken_from_a_registry():
    files = {"web/setup.py": 'setup(install_requires=["shop"])', "lib/pyproject.toml": NAMED + 'dependencies = ["a"]'}
    assert listed(files, folder="web") == ["a"]


def test_a_list_for_development_covers_the_folder_that_it_includes():
    files = {"pyproject.toml": "", "requirements-dev.txt": "-r web/requirements.txt\nb\n", "web/requirements.txt": "a"}
    assert listed(files, folder="web") == ["a", "b"]


def test_only_a_tool_that_no_test_names_can_be_left_out():
    files = {"requirements.txt": "a\n", "requirements-dev.txt": "b\nPillow\npytest-c\n"}
    assert listed(files | {"tests/test_a.py": 'importorskip("PIL")'}, "dispensable") == ["b"]


@pytest.mark.parametrize(
    ("image", "requirement", "expected"),
    [("3", "a==1", "3.11"), ("3.13-slim", "a", "3.13"), ("3.7", "a==1", "3.9"), ("3.7", "a", "3.11")],
)
def test_the_python_is_one_that_the_project_uses(image, requirement, expected, tmp_path, monkeypatch):
    for name in ("python3.9", "python3.11", "python3.13"):
        (tmp_path / name).touch(0o755)
    (tmp_path / "python3").symlink_to("python3.11")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("UV_PYTHON_INSTALL_DIR", str(tmp_path))
    made = recipe({"Dockerfile": f"FROM python:{image}\n", "requirements.txt": requirement})
    assert made.build.endswith(f"/python{expected} build")


LOCKS = {
    "uv.lock": '[[package]]\nname = "a"\nversion = "1"\nresolution-markers = ["python_full_version < \'3\'"]\n'
    '[[package]]\nname = "a"\nversion = "2"\nresolution-markers = ["python_full_version >= \'3\'"]\n'
    '[[package]]\nname = "lib"\nversion = "2"\nsource = {editable = "lib"}\n',
    "poetry.lock": '[[package]]\nname = "A"\nversion = "2"\n',
    "pdm.lock": '[[package]]\nname = "a"\nversion = "2"\n[[package]]\nname = "a"\nversion = "2"\nextras = ["x"]\n',
    "pylock.toml": '[[packages]]\nname = "a"\nversion = "2"\n',
    "Pipfile.lock": json.dumps({"_meta": {"hash": {}}, "default": {"a": {"version": "==2"}}}),
}


@pytest.mark.parametrize("name", LOCKS)
def test_locked_versions(name):
    assert listed({"pyproject.toml": NAMED, name: LOCKS[name]}, "locked") == ["a==2"]


PACKAGE = 'name = "A"\nversion = "2"\n'
HASHED = [
    ("uv.lock", f'[[package]]\n{PACKAGE}sdist.hash = "sha256:aa"\nwheels = [{{hash = "sha256:bb"}}]\n'),
    ("pdm.lock", f'[[package]]\n{PACKAGE}files = [{{hash = "sha256:aa"}}, {{hash = "sha256:bb"}}]\n'),
    ("poetry.lock", f'[[package]]\n{PACKAGE}[metadata.files]\na = [{{hash = "sha256:aa"}}, {{hash = "sha256:bb"}}]\n'),
    ("pylock.toml", f'[[packages]]\n{PACKAGE}sdist.hashes.sha256 = "aa"\nwheels = [{{hashes.sha256 = "bb"}}]\n'),
    ("Pipfile.lock", json.dumps({"default": {"a": {"version": "==2", "hashes": ["sha256:aa", "sha256:bb"]}}})),
    ("requirements.txt", "A[x]==2 ; os_name == 'posix' \\\r\n --hash=sha256:aa \\\r\n --hash sha256:bb  # via b\r\n"),
]


@pytest.mark.parametrize(("name", "text"), HASHED)
def test_locked_hashes(name, text):
    (line,) = listed({"pyproject.toml": NAMED, name: text}, "hashes")
    assert sorted(line.split()) == ["--hash=sha256:aa", "--hash=sha256:bb", "a==2"]


def test_requirements_that_powershell_wrote_keep_their_first_line():
    text = "\ufeffa==1\r\nb==2\r\n".encode("utf-16-le").decode("utf-8", "backslashreplace")
    assert listed({"requirements.txt": text}) == ["a==1", "b==2"]


def test_a_linter_of_the_test_target_is_installed():
    assert listed(PYTEST | {"Makefile": "test:\n\tflake8 shop\n\tpytest\n"}) == ["flake8", "pytest"]


def test_registries_and_urls_are_reported_and_a_repository_is_code():
    lines = "--extra-index-url https://wheels.example/simple\n-e git+https://code.example/a.git@v1#egg=a\n"
    lines += "git+https://code.example/team/b.git@fix/all\n"
    made = recipe({"requirements.txt": lines})
    repositories = ("git+https://code.example/a.git", "git+https://code.example/team/b.git")
    assert made.registries == (*repositories, "https://wheels.example/simple")
    assert not made.download and made.download_running_code


def test_a_build_from_source_gets_the_users_index_without_its_login(tmp_path, monkeypatch):
    (tmp_path / ".pip").mkdir()
    (tmp_path / ".pip/pip.conf").write_text("[global]\nindex-url = https://me:made-up@wheels.example/simple\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "PIP_INDEX_URL=https://wheels.example/simple;" in recipe({"requirements.txt": "a\n"}).download_running_code


def test_an_edit_that_changes_no_dependency_keeps_the_environment():
    assert recipe({"pyproject.toml": NAMED}) == recipe({"pyproject.toml": NAMED.replace("1", "2") + "[tool.ruff]\n"})


def test_no_damage_to_a_file_raises():
    chance = random.Random(1)
    samples = [files for files, _ in COMMANDS + WANTED] + [{name: text} for name, text in LOCKS.items()]
    for files in samples * 4:
        name = chance.choice(sorted(filter(files.get, files)))
        start, piece = chance.randrange(len(files[name])), chance.choice(["", "[", "1", '"', "=[1]\n", "{}", "\0"])
        damaged = files | {name: files[name][:start] + piece + files[name][start + chance.randrange(9) :]}
        command(damaged)
        assert not any(line.startswith("-") for line in listed(damaged))
