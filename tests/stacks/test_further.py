"""What a project's tasks and CI run beside its usual command is run too."""

import json

import pytest
from changes import open_change
from harness import Project

from demur.core.pin import Tree
from demur.experiments.checks import checks_for
from demur.experiments.checks.detection import FURTHER, detect
from demur.repo.git import Repository
from demur.stacks.common.project import Sources

pytestmark = pytest.mark.slow

TEST = "def test_a(): pass\n"
FILES = {"tests/test_a.py": TEST, "smoke.py": "", "README.md": "", "scripts/build.sh": "", "checks/fee.py": TEST}
GO = {"go.mod": "module shop\n", "shop_test.go": "package shop\n", "e2e.sh": "./shop\n"}
FEATURES = {"features/fee.feature": "", "features/steps/fee.py": ""}
SMOKE, DOCTEST = "python3 smoke.py", "python3 -m doctest README.md"
NOX = "def tests(session):\n    session.run('pytest', *session.posargs)\n    session.run('python', 'smoke.py')\n"


OPTION = {"tests/conftest.py": 'def pytest_addoption(parser):\n    parser.addoption("--slow", action="store_true")\n'}
READS = {"tests/test_b.py": 'import os\nMODE = os.environ.get("MODE")\n'}
NOT_SLOW = {"pytest.ini": '[pytest]\naddopts = -m "not slow"\n'}
NOX_SLOW = {"noxfile.py": 'def slow(session):\n    session.run("pytest", "-m", "slow")\n'}
TYPED = {"tests/typing/api.py": "", "noxfile.py": 'def types(session):\n    session.run("mypy", "tests/typing")\n'}
PYTEST = "python3 -m pytest"


def ci(*steps, on="push", **job):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return {".github/workflows/ci.yml": json.dumps({"on": on, "jobs": {"test": {"steps": steps, **job}}})}


def package(**scripts):
    return {"package.json": json.dumps({"scripts": scripts}), "test/a.js": "process.env.MODE"}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"scripts/test.sh": 'cd "$(dirname "$0")/.."\nscripts/build.sh\npytest\nuv run python smoke.py\n'}, [SMOKE]),
        ({"scripts/test.sh": "pytest\npython smoke.py $PORT\n"}, []),
        ({"pyproject.toml": '[tool.poe.tasks]\nsmoke = "python smoke.py"\ntest = ["pytest", "smoke"]\n'}, [SMOKE]),
        ({"pyproject.toml": '[tool.pdm.scripts]\ntest = {shell = "mypy . && black . && pytest"}\n'}, ["mypy ."]),
        ({"noxfile.py": NOX}, [SMOKE]),
        (NOT_SLOW | NOX_SLOW | ci("nox -s lint slow"), [f"{PYTEST} -m '(slow) and not (not slow)'"]),
        (NOT_SLOW | NOX_SLOW | ci("nox -s lint"), []),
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
        (
            {"tox.ini": "[testenv]\nchangedir = .tox\ncommands = pytest --doctest-modules {envsitepackagesdir}/shop\n"}
            | {"shop/a.py": '"""\n>>> 1\n1\n"""\n', "shop/b.py": ""},
            [f"{PYTEST} --doctest-modules ./shop/a.py -o python_files="],
        ),
        (TYPED, ["python3 -m mypy tests/typing"]),
        ({"tests/typing/api.py": ""}, []),
        (package(test="eslint .", **{"test:unit": "tsx node_modules/uvu/bin.js test"}), ["npm run test:unit"]),
        (package(test="borp", ci="borp --check-coverage") | ci("npm run ci"), []),
        (ci("python smoke.py"), [SMOKE]),
        (ci("python smoke.py", on={"push": {"tags": ["v*"]}}), []),
        (ci("python -m shop &", "python smoke.py"), []),
        (GO | {"Makefile": "e2e: shop\n\t./e2e.sh\nshop:\n\tgo build\n"} | ci("make e2e"), ["make e2e"]),
        (OPTION | ci("uv run pytest -v --slow"), ["pytest -v --slow"]),
        (OPTION | ci("pytest --slow", on="schedule"), []),
        (OPTION | {"Makefile": "test:\n\tpytest --slow\n"} | ci("make test"), []),
        (READS | ci("pytest", {"run": "pytest", "env": {"MODE": "c", "UNREAD": "1"}}), ["MODE=c pytest"]),
        (READS | ci("export MODE=c\ntox"), [f"export MODE=c && {PYTEST}"]),
        (
            READS | ci("MODE=${{ matrix.m }} pytest", strategy={"matrix": {"m": ["a"], "include": [{"m": "b"}]}}),
            ["MODE=a pytest", "MODE=b pytest"],
        ),
        (NOT_SLOW | ci("pytest", "pytest -m slow"), [f"{PYTEST} -m '(slow) and not (not slow)'"]),
        (NOT_SLOW | ci("pytest -m slow"), [f"{PYTEST} -m slow -m '(not slow) and not (slow)'"]),
        (NOT_SLOW | ci("pytest"), []),
        ({"Makefile": "test:\n\tuv run --python 3.11 pytest\n\tuv run --python 3.12 pytest\n"}, []),
        (
            {"pytest.ini": "[pytest]\ntestpaths = tests\n", "e2e/test_b.py": TEST} | ci("pytest", "pytest e2e"),
            [f"{PYTEST} ./e2e/test_b.py"],
        ),
        (
            {"pytest.ini": "[pytest]\naddopts = --ignore=e2e\n", "e2e/test_b.py": TEST} | ci("pytest", "pytest e2e"),
            [f"{PYTEST} ./e2e/test_b.py"],
        ),
        ({"Makefile": "test:\n\tpytest tests\n", "e2e/test_b.py": TEST} | ci("pytest"), [f"{PYTEST} ./e2e/test_b.py"]),
        (GO | {"a_test.go": 'var a = flag.Bool("all", false, "")'} | ci("go test . -all"), ["go test . -all"]),
        (
            {"Cargo.toml": "[package]\n", "src/lib.rs": "#[test]\n#[ignore]\n"} | ci("cargo test -- --ignored"),
            ["cargo test -- --ignored"],
        ),
        (
            {"pom.xml": "", "src/test/java/ATest.java": 'Boolean.getBoolean("all")'} | ci("./mvnw test -Dall=true"),
            ["mvn test -Dall=true"],
        ),
        (package(test="mocha") | ci("MODE=c npm test"), ["MODE=c npm test"]),
        (package(test="mocha test/a.js", check="tsc && mocha e2e") | ci("npm run check"), ["npm run check"]),
        (package(test="mocha", check="tsc && mocha") | ci("npm run check"), []),
        (package(test="mocha", verify="node scripts/smoke.js") | ci("npm run verify"), ["npm run verify"]),
        (package(test="npm run test:a", **{"test:a": "mocha"}) | {"a.test.sh": ""} | ci("npm run test:a"), []),
        ({"e2e/a.spec.ts": ""} | ci("docker compose up", "npx playwright test"), []),
        (READS | ci("pytest", "MODE=c venv/bin/python -m pytest"), [f"MODE=c {PYTEST}"]),
        (package(test="vitest") | ci("npx vitest -c e2e.ts"), ["npx vitest -c e2e.ts"]),
        ({"Makefile": f"test:\n\tpytest\n\t{SMOKE}\n"} | ci({"run": "pytest && python smoke.py"}), ["make test"]),
        ({"Makefile": f"test: test-smoke\n\tpytest\ntest-smoke:\n\t{SMOKE}\n"}, ["make test-smoke"]),
        ({"Makefile": f"test: test-data\n\tpytest\ntest-data:\n\t{SMOKE}\n"}, ["make test"]),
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


@pytest.mark.parametrize("edit", [("rate: int", "rate: str"), ("LIMIT = 1", "LIMIT = ''"), ('"Fee",', '"fee",')])
def test_the_tests_of_types_run_for_any_edit(tmp_path, edit):
    source = '__all__ = [\n    "Fee",\n]\nclass Fee:\n    LIMIT = 1\n    rate: int\n'
    project = Project(tmp_path, FILES | TYPED | {"shop.py": source})
    del project.policy["tests"]
    project.commit({"shop.py": source.replace(*edit)})
    with open_change(project) as opened:
        assert len(checks_for(opened.change, opened.policy)) == 2


@pytest.mark.parametrize(
    ("step", "status"), [("sh tests/fee.sh", "passed"), ("find none -exec sh {} + || :", "incomplete")]
)
def test_a_suite_that_runs_nothing_does_not_pass(tmp_path, step, status):
    files = {"Makefile": f"test:\n\t{step}\n", "fee.sh": "FEE=1\n", "tests/fee.sh": ". ./fee.sh; [ $FEE = 1 ]\n"}
    project = Project(tmp_path, files)
    project.commit({"fee.sh": "FEE=1  # the same\n"})
    assert project.check(config=False)["status"] == status


@pytest.mark.parametrize(("rate", "status"), [("0 + 1", "passed"), ("2", "failed")])
def test_a_suite_that_hides_its_exit_code_does_not_pass_with_a_new_error(tmp_path, rate, status):
    test = "import runpy\nassert runpy.run_path('fee.py')['RATE'] == 1\nprint('done')\n"
    files = {
        "Makefile": "test:\n\tpython3 tests/run | cat\n",
        "fee.py": "RATE = 1\n",
        "tests/run": test,
        "tests/a.sh": "",
    }
    project = Project(tmp_path, files)
    project.commit({"fee.py": f"RATE = {rate}\n"})
    assert project.check(config=False)["status"] == status


def test_a_suite_whose_run_on_broken_code_times_out_does_not_pass(tmp_path):
    files = {"fee.sh": "FEE=1\n", "tests/fee.sh": "", "tests/run": "grep -q FEE fee.sh || sleep 600\n"}
    project = Project(tmp_path, files | {"Makefile": "test:\n\tsh tests/run\n"})
    project.policy["tests"] = {"timeout": 3}
    project.commit({"fee.sh": "FEE=2\n"})
    assert [project.check()["status"] for _ in range(2)] == ["incomplete", "incomplete"]


UNIT = "import os, unittest, shop\nclass A(unittest.TestCase):\n    def test_a(self): pass\n"
SWITCHED = f"{UNIT}    @unittest.skipUnless(os.getenv('ALL'), '')\n    def test_b(self): assert shop.RATE == 1\n"


@pytest.mark.parametrize(
    ("services", "status", "notes"), [({}, "failed", set()), ({"db": {}}, "passed", {"not_evaluated"})]
)
def test_tests_that_only_ci_switches_on_are_run_or_named(tmp_path, services, status, notes):
    job = ci("ALL=1 python -m unittest", **({"services": services} if services else {}))
    project = Project(tmp_path, {"shop.py": "RATE = 1\n", "tests.py": SWITCHED} | job)
    project.commit({"shop.py": "RATE = 2\n"})
    outcome = project.check(config=False)
    assert (outcome["status"], outcome.notes & {"not_evaluated"}) == (status, notes)


@pytest.mark.parametrize(("source", "status"), [("RATE = 1  # the same\n", "passed"), ("RATE = 2\n", "incomplete")])
def test_a_further_step_that_cannot_finish_excuses_no_earlier_failure(tmp_path, source, status):
    smoke = "import shop\nif shop.RATE != 1: raise ValueError('rate')\nimport absent\n"
    project = Project(tmp_path, {"shop.py": "RATE = 1\n", "tests.py": UNIT, "smoke.py": smoke} | ci("python smoke.py"))
    project.commit({"shop.py": source})
    assert project.check(config=False)["status"] == status


@pytest.mark.parametrize(("rate", "status"), [("1 + 0", "passed"), ("2", "failed")])
def test_a_suite_that_gives_up_under_ci_runs_without(tmp_path, rate, status):
    files = {
        "fonts.py": "import os\nif 'CI' in os.environ: raise OSError('no fonts')\n",
        "shop.py": "import fonts\nRATE = 1\n",
        "tests.py": UNIT.replace("pass", "assert shop.RATE == 1"),
    }
    project = Project(tmp_path, files)
    project.commit({"shop.py": f"import fonts\nRATE = {rate}\n"})
    assert project.check(config=False)["status"] == status
    assert project.run("doctor", "--fix", config=False).returncode == 0
