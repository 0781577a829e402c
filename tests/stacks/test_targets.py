"""The linters and other steps that a project's test target runs beside its tests."""

import pytest
from harness import Project as Checkout

from demur.core.pin import Tree
from demur.repo.git import Repository
from demur.stacks import go, python
from demur.stacks.common.project import Project, Sources
from demur.stacks.common.targets import linters_in_test_target


@pytest.mark.parametrize(
    ("stack", "makefile", "expected"),
    [
        (python, "test: lint\n\tpytest\nlint:\n\t@poetry run flake8 shop\n", "flake8 shop"),
        (python, "PY = python3  # any\r\ntest:\r\n\t$(PY) -m mypy . && pytest\r\n", "python3 -m mypy ."),
        (
            python,
            "test:\n\tcd lib && ruff check . && pytest\n\tblack --check .\n",
            "(cd lib && ruff check .) && black --check .",
        ),
        (python, "test:\n\tpip install flake8\n\tblack .\n\truff check --fix\n\t-mypy .\n\tpytest --flake8\n", ""),
        (python, "check:\n\tflake8\n", ""),
        (python, "lint:\n\tflake8\ntest:\n\tpytest\n", ""),
        (go, 'test: fmt\n\tgo vet ./...\n\tgo test\nfmt:\n\ttest -z "$$(gofmt -l .)"\n', "make fmt && go vet ./..."),
    ],
)
def test_the_linters_of_a_test_target(tmp_path, stack, makefile, expected):
    with Repository(Checkout(tmp_path, {"Makefile": makefile}).root) as repository:
        project = Project(Sources(repository, Tree("HEAD")), ".")
        assert linters_in_test_target(project, stack.STACK.linters) == expected


def test_a_change_that_a_linter_of_the_test_target_rejects_fails(tmp_path):
    files = {
        "Makefile": "test:\n\tpython3 -m pyflakes shop.py\n\tpython3 -m unittest\n",
        "pyproject.toml": '[project]\nname = "pyflakes"\nversion = "1"\n',
        "pyflakes.py": "import sys\nsys.exit('shop.py:1:1: os is unused' if 'os' in open(sys.argv[1]).read() else 0)\n",
        "shop.py": "RATE = 1\n",
        "tests.py": "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): import shop\n",
    }
    project = Checkout(tmp_path, files)
    project.commit({"shop.py": "import os\nRATE = 1\n"})
    outcome = project.check(config=False)
    assert outcome["status"] == "failed" and "os is unused" in str(outcome["objections"])


@pytest.mark.parametrize(
    ("step", "rate", "status", "said"),
    [
        ("grep -q 'RATE = 1' shop.py", 2, "failed", "further tests newly exits"),
        ("grep -q 'RATE = 1' $(wildcard *.py)\n\tfalse", 2, "incomplete", "fails on the base too"),
        ("absent-tool up", 1, "passed", "`make test` (`absent-tool up`) could not run"),
        ("absent-tool --run tests/*.http", 1, "incomplete", "could not run"),
    ],
)
def test_a_further_step_of_the_test_target_judges_the_change_or_is_named(tmp_path, step, rate, status, said):
    files = {
        "Makefile": f"test:\n\t{step}\n\tpython3 -m unittest\n",
        "shop.py": "RATE = 1\n",
        "tests/rates.http": "GET /rates\n",
        "test_shop.py": "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): import shop\n",
    }
    project = Checkout(tmp_path, files)
    project.commit({"shop.py": f"RATE = {rate}\nFEE = 0\n"})
    outcome = project.check(config=False)
    assert outcome["status"] == status and said in str(outcome["objections"]), outcome["objections"]
