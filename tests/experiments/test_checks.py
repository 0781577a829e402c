"""Which commands a project's own files imply."""

import json

import pytest
from changes import open_change
from harness import Project

from demur.experiments.checks import checks_for
from demur.experiments.checks.detection import detect
from demur.stacks.common.project import Sources


def package(name="web", **fields):
    return json.dumps({"name": name, **fields})


def detected(tmp_path, base, head):
    project = Project(tmp_path, base)
    project.commit(head)
    with open_change(project) as opened:
        return [(check.cwd, check.command) for check in checks_for(opened.change, opened.policy)]


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"tests/test_a.py": ""}, "python3 -m pytest"),
        ({"tests/test_a.py": "", "Makefile": "test:\n\tcd tests/ && py.test -q\n"}, "python3 -m pytest tests -q"),
        ({"tests.py": "class A(TestCase): pass"}, "python3 -m unittest"),
        ({"package.json": package(scripts={"test": "mocha"})}, "npm test"),
        ({"package.json": "\ufeff" + package(scripts={"test": "mocha"}) + "\r\n"}, "npm test"),
        ({"package.json": package(devDependencies={"vitest": "3"}), "a.test.ts": ""}, "npx --no-install vitest run"),
        ({"a.test.mjs": "import test from 'node:test'"}, "node --test"),
        ({"go.mod": "module a", "a_test.go": ""}, "go test ./..."),
        ({"Cargo.toml": "", "core/Cargo.toml": "", "core/src/lib.rs": "#[test]"}, "cargo test --workspace"),
        (
            {"pom.xml": "<module>core</module>", "core/pom.xml": "", "core/src/test/com/example/ATest.java": ""},
            "mvn --batch-mode --offline test",
        ),
        ({"package.json": package(scripts={"test": 'echo "Error: no test specified" && exit 1'})}, None),
        ({"package.json": "[", "go.mod": "module a", "examples/test_a.py": ""}, None),
    ],
)
def test_detection(tmp_path, files, command):
    assert detected(tmp_path, files, {"settings.toml": ""}) == ([(".", command)] if command else [])


def test_the_head_is_asked_only_when_the_base_has_no_tests(tmp_path):
    head = {"package.json": package(scripts={"test": "true"}), "a.py": ""}
    assert detected(tmp_path / "1", {"test_a.py": ""}, head | {"test_a.py": None}) == [(".", "python3 -m pytest")]
    assert detected(tmp_path / "2", {"a.js": ""}, head) == [(".", "npm test")]


WORKSPACE = {
    "pyproject.toml": "[tool.ruff]\n[tool.mypy]\n",
    "tests/test_a.py": "",
    "package.json": package("all", scripts={"test": "npm test --workspaces"}),
    "packages/core/package.json": package("@acme/core", scripts={"test": "jest", "lint": "eslint ."}),
    "packages/web/package.json": package(
        scripts={"test": "vitest", "typecheck": "tsc"}, dependencies={"@acme/core": "*"}
    ),
}


@pytest.mark.parametrize(
    ("head", "folders"),
    [
        ({"a.py": ""}, ["."]),
        ({"packages/web/a.ts": ""}, ["packages/web"]),
        ({"packages/core/a.ts": ""}, ["packages/core", "packages/web"]),
        ({"packages/web/package.json": None}, []),
        ({"packages/web/README.md": ""}, []),
    ],
)
def test_only_the_packages_concerned_run(tmp_path, head, folders):
    assert [folder for folder, _ in detected(tmp_path, WORKSPACE, head)] == folders


def test_proposal_has_every_package_with_its_type_and_lint_commands(tmp_path):
    with open_change(Project(tmp_path, WORKSPACE)) as opened:
        checks = detect(Sources(opened.change.repository, opened.change.base))
    assert {check.name: check.command for check in checks} == {
        "tests": "python3 -m pytest",
        "types": "python3 -m mypy .",
        "lint": "ruff check .",
        "packages/core tests": "npm test",
        "packages/core lint": "npm run lint",
        "packages/web tests": "npm test",
        "packages/web types": "npm run typecheck",
    }
