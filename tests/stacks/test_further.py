"""What a project's tasks and CI run beside its usual command is run too."""

import json

import pytest
from harness import Project

from demur.core.pin import Tree
from demur.experiments.checks.detection import FURTHER, detect
from demur.repo.git import Repository
from demur.stacks.common.project import Sources

TEST = "def test_a(): pass\n"
FILES = {"tests/test_a.py": TEST, "smoke.py": "", "README.md": "", "scripts/build.sh": "", "checks/fee.py": TEST}
GO = {"go.mod": "module shop\n", "shop_test.go": "package shop\n", "e2e.sh": "./shop\n"}
FEATURES = {"features/fee.feature": "", "features/steps/fee.py": ""}
SMOKE, DOCTEST = "python3 smoke.py", "python3 -m doctest README.md"
NOX = "def tests(session):\n    session.run('pytest', *session.posargs)\n    session.run('python', 'smoke.py')\n"


def ci(*steps):
    return {".github/workflows/ci.yml": json.dumps({"jobs": {"test": {"steps": steps}}})}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"scripts/test.sh": 'cd "$(dirname "$0")/.."\nscripts/build.sh\npytest\nuv run python smoke.py\n'}, [SMOKE]),
        ({"scripts/test.sh": "pytest\npython smoke.py $PORT\n"}, []),
        ({"pyproject.toml": '[tool.poe.tasks]\nsmoke = "python smoke.py"\ntest = ["pytest", "smoke"]\n'}, [SMOKE]),
        ({"pyproject.toml": '[tool.pdm.scripts]\ntest = {shell = "mypy . && black . && pytest"}\n'}, ["mypy ."]),
        ({"noxfile.py": NOX}, [SMOKE]),
        (
            {
                "Makefile": "test:\n\tpytest\n\tflake8 .\n\tflake8 shop\n",
                ".flake8": "[flake8]\nextend-exclude =\n  old,\n",
            },
            ["flake8 --extend-exclude=old,.venv,venv . && flake8 shop"],
        ),
        ({"Taskfile.yml": "tasks:\n  test: {cmds: [pytest, {task: smoke}]}\n  smoke: python smoke.py\n"}, [SMOKE]),
        ({"tox.ini": f"[tox]\nenvlist = py, docs\n[testenv:docs]\ncommands = {DOCTEST}\n"}, [DOCTEST]),
        ({"tox.ini": f"[tox]\nenvlist = py\n[testenv:docs]\ncommands = {DOCTEST}\n"}, []),
        (
            {"tox.ini": "[testenv]\ncommands =\n  pytest tests\n  pytest checks/*.py\n"},
            ["python3 -m pytest ./checks/fee.py"],
        ),
        ({"README.md": "$ pytest --doctest-modules\n"}, ["python3 -m pytest --doctest-modules -o python_files="]),
        (
            ci({"run": "ruff check ."}, {"run": "pytest"}, {"run": "behave"}, {"run": "python smoke.py"}),
            ["behave", SMOKE],
        ),
        (ci({"run": "python smoke.py"}), []),
        ({"Makefile": f"test:\n\tpytest\n\t{SMOKE}\n"} | ci({"run": "pytest && python smoke.py"}), ["make test"]),
        (GO | {"hack/test.sh": "go test ./...\n./e2e.sh\n"}, ["./e2e.sh"]),
        (GO | ci({"run": "go test ./... && bats cli"}), ["bats cli"]),
        (FEATURES, ["behave"]),
        ({"start.test.sh": ""} | ci({"run": "hatch run test:live"}), ["hatch run test:live"]),
        ({"package.json": '{"scripts": {"test": "node --test", "spec": "mocha"}}'}, ["npm run spec"]),
    ],
)
def test_the_further_commands(tmp_path, files, expected, ending):
    project = Project(tmp_path, {name: text.replace("\n", ending) for name, text in (FILES | files).items()})
    with Repository(project.root) as repository:
        checks = detect(Sources(repository, Tree("HEAD")), ["tests", FURTHER])
    assert [check.command for check in checks if "further" in check.name or "lint" in check.name] == expected


@pytest.mark.parametrize(("files", "expected"), [(FEATURES, "behave"), (ci({"run": DOCTEST}), DOCTEST)])
def test_a_project_with_no_test_file_still_has_tests(tmp_path, files, expected):
    with Repository(Project(tmp_path, files | {"shop.py": "", "setup.py": ""}).root) as repository:
        assert [check.command for check in detect(Sources(repository, Tree("HEAD")))] == [expected]


@pytest.mark.parametrize(
    ("rule", "files", "start"),
    [("test: shop\n\tpytest\n", {}, "make shop && "), ("", {}, "make && "), ("", {"shop.py": ""}, "")],
)
def test_a_program_is_built_before_pytest_tries_it(tmp_path, rule, files, start):
    files = files | {"Makefile": f"shop: shop.c\n\t$(CC) -o $@ $^\n{rule}", "shop.c": "", "test_shop.py": TEST}
    with Repository(Project(tmp_path, files).root) as repository:
        checks = detect(Sources(repository, Tree("HEAD")), ["tests", FURTHER])
    assert [check.command for check in checks] == [f"{start}python3 -m pytest"]


def test_a_bug_that_only_a_step_of_the_test_script_catches(tmp_path):
    files = {
        "scripts/test.sh": "python3 -m unittest\npython smoke.py\n",
        "shop.py": "RATE = 1\n",
        "smoke.py": "import shop\nassert shop.RATE == 1\n",
        "tests.py": "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): import shop\n",
    }
    project = Project(tmp_path, files)
    project.commit({"shop.py": "RATE = 2\n"})
    outcome = project.check(config=False)
    assert outcome["status"] == "failed" and "further tests newly exits" in str(outcome["objections"])
