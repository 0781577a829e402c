"""Each runner, really run: its ids, statuses and files, and selection."""

import json

import pytest
from changes import needs, open_change
from harness import JS_TOOLS, PYTEST, PYTHON, Project

from demur.core import runs
from demur.core.policy import Check
from demur.experiments.compare import Tests
from demur.stacks.common.planning import runner_in


def run(tmp_path, files, command, only=(), cwd="."):
    project = Project(tmp_path, files)
    with open_change(project) as opened:
        return Tests(opened.runner, Check("tests", command, cwd)).only(only).on(opened.change.head)


def table(suite):
    assert suite.tests, suite.run
    return {test.id: (test.status, test.name, test.path) for test in suite.tests}


def case(id, path):
    return runs.TestCase(id, id.rpartition("::")[2], "failed", path)


SHOP = """import pytest
@pytest.fixture
def database(): raise OSError("down")
class TestTotal:
    @pytest.mark.parametrize("n", [1, "a.b::c"])
    def test_empty(self, n): assert n != 1
def test_stored(database): pass
@pytest.mark.xfail
def test_later(): assert False
"""
PYTHON_FILES = {"tests/v1.0/test_shop.py": SHOP, "tests/test_broken.py": "import nowhere\n"}


@pytest.mark.parametrize(
    "command",
    [PYTEST, f"{PYTHON} -m pytest -xq --import-mode=importlib 2>&1", "make test REPORT={junit}"],
    ids=["given", "added", "make"],
)
def test_pytest(tmp_path, command):
    make = {"Makefile": f"test:\n\t{PYTHON} -m pytest --junitxml=$(REPORT)\n", "pytest.ini": "[pytest]\naddopts = -x\n"}
    files = {
        name.replace("v1.0", "v1") if "importlib" in command else name: text for name, text in PYTHON_FILES.items()
    }
    path = next(iter(files))
    assert table(run(tmp_path, files | make, command)) == {
        "tests/test_broken.py": ("unloadable", "tests.test_broken", "tests/test_broken.py"),
        f"{path}::TestTotal::test_empty[1]": ("failed", "test_empty", path),
        f"{path}::TestTotal::test_empty[a.b::c]": ("passed", "test_empty", path),
        f"{path}::test_stored": ("error", "test_stored", path),
        f"{path}::test_later": ("skipped", "test_later", path),
    }


def test_pytest_selection_survives_what_is_gone(tmp_path):
    only = [case("api/test_shop.py::test_later", "api/test_shop.py"), case("api/test_x.py::test_x", "api/test_x.py")]
    suite = run(tmp_path, {"api/test_shop.py": SHOP, "test_shop.py": ""}, f"{PYTEST} test_shop.py", only, cwd="api")
    assert list(table(suite)) == ["api/test_shop.py::test_later"]


def scripts(header):
    return {
        "test/a.test.js": header
        + """test('twice', () => {}); test('twice', () => { throw new Error('second'); }); test.todo('later');
        describe('group', () => { test('inner', () => {}); test.skip('off', () => {}); });""",
        "test/b.test.js": header + "test('twice', () => {});",
        "test/c.test.js": "throw new Error('at load');",
    }


NODE_FILES = scripts("const { test, describe } = require('node:test');\n")
SCRIPT_RESULTS = {
    "test/a.test.js::twice": ("passed", "twice", "test/a.test.js"),
    "test/a.test.js::twice #2": ("failed", "twice", "test/a.test.js"),
    "test/a.test.js::later": ("skipped", "later", "test/a.test.js"),
    "test/a.test.js::group::inner": ("passed", "inner", "test/a.test.js"),
    "test/a.test.js::group::off": ("skipped", "off", "test/a.test.js"),
    "test/b.test.js::twice": ("passed", "twice", "test/b.test.js"),
    "test/c.test.js": ("unloadable", "test/c.test.js", "test/c.test.js"),
}
ONLY_B = [case("test/b.test.js::twice", "test/b.test.js"), case("test/gone.test.js::x", "test/gone.test.js")]


@needs("node")
@pytest.mark.parametrize(
    "command", ["node --test", "node --test --test-reporter=junit --test-reporter-destination={junit}", "npm test"]
)
def test_node(tmp_path, command):
    manifest = {"package.json": json.dumps({"scripts": {"test": "node --test --test-reporter=spec && true"}})}
    assert table(run(tmp_path, NODE_FILES | manifest | {"test/helper.js": ""}, command)) == SCRIPT_RESULTS


@needs("node")
@pytest.mark.parametrize("command", ["node --test", "npm test"])
def test_node_selection(tmp_path, command):
    files = NODE_FILES | {"package.json": json.dumps({"scripts": {"test": "node --test && tsc"}})}
    assert list(table(run(tmp_path, files, command, ONLY_B))) == ["test/b.test.js::twice"]


@needs("node")
@pytest.mark.parametrize("script", ["npm run unit", "npm run lint && npm run unit"])
def test_node_behind_another_script(tmp_path, script):
    manifest = {"scripts": {"test": script, "lint": "true", "unit": "node --test"}}
    assert table(run(tmp_path, NODE_FILES | {"package.json": json.dumps(manifest)}, "npm test")) == SCRIPT_RESULTS


@pytest.mark.slow
@pytest.mark.skipif(not JS_TOOLS.exists(), reason="run `npm ci` in tests/tools/js")
@pytest.mark.parametrize(
    ("script", "command"),
    [
        ("jest", "npm run outer"),
        ("jest", "npm test"),
        ("vitest --globals", "npm test"),
        ("", "vitest run --globals --reporter=junit --outputFile={junit}"),
    ],
)
def test_jest_and_vitest(tmp_path, script, command):
    manifest = {"scripts": {"test": f"{JS_TOOLS}/.bin/{script}", "outer": "npm test"}}
    files = scripts("") | {"package.json": json.dumps(manifest)}
    command = command.replace("vitest", f"{JS_TOOLS}/.bin/vitest")
    assert table(run(tmp_path / "all", files, command)) == SCRIPT_RESULTS
    assert list(table(run(tmp_path / "some", files, command, ONLY_B))) == ["test/b.test.js::twice"]


GO_FILES = {
    "go.mod": "module example.com/shop\ngo 1.19\n",
    "shop_test.go": """package shop
import "testing"
func TestRows(t *testing.T) { t.Run("a b", func(t *testing.T) { t.Fatal("wrong") }) }
func TestFine(t *testing.T) {}
func TestOff(t *testing.T) { t.Skip() }
""",
    "cart/cart_test.go": "package cart\nvar _ = missing\n",
}


@needs("go")
@pytest.mark.slow
def test_go(tmp_path):
    assert table(run(tmp_path / "all", GO_FILES, "go test ./...")) == {
        "example.com/shop/cart": ("unloadable", "example.com/shop/cart", "cart"),
        "example.com/shop::TestRows": ("failed", "TestRows", "shop_test.go"),
        "example.com/shop::TestRows/a_b": ("failed", "TestRows", "shop_test.go"),
        "example.com/shop::TestFine": ("passed", "TestFine", "shop_test.go"),
        "example.com/shop::TestOff": ("skipped", "TestOff", "shop_test.go"),
    }
    only = [case("example.com/shop::TestFine", "shop_test.go"), case("example.com/shop::TestGone", None)]
    assert list(table(run(tmp_path / "some", GO_FILES, "go test .", only))) == ["example.com/shop::TestFine"]


CARGO_FILES = {
    "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": "mod cart;\n/// ```\n/// assert!(false);\n/// ```\npub fn total() {}\n",
    "src/cart.rs": '#[test] fn bad() { println!("test fake ... ok"); panic!() }\n#[test] #[ignore] fn off() {}\n',
    "tests/api.rs": "#[test] #[should_panic] fn fine() { panic!() }\n",
}


@needs("cargo")
@pytest.mark.slow
def test_cargo(tmp_path):
    assert table(run(tmp_path / "all", CARGO_FILES, "cargo test")) == {
        "shop::src/lib.rs::cart::bad": ("failed", "bad", "src/cart.rs"),
        "shop::src/lib.rs::cart::off": ("skipped", "off", "src/cart.rs"),
        "api::tests/api.rs::fine": ("passed", "fine", "tests/api.rs"),
        "shop::src/lib.rs::total": ("failed", "total", "src/lib.rs"),
    }
    only = [case("api::tests/api.rs::fine", "tests/api.rs"), case("api::tests/api.rs::gone", None)]
    assert list(table(run(tmp_path / "some", CARGO_FILES, "cargo test", only))) == ["api::tests/api.rs::fine"]
    broken = run(tmp_path / "broken", CARGO_FILES | {"src/cart.rs": "fn"}, "cargo test")
    assert table(broken) == {"Cargo.toml": ("unloadable", "Cargo.toml", "Cargo.toml")}


SUREFIRE = """<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="com.acme.ShopTest" tests="3"><properties/>
  <testcase name="total(int)[1]" classname="com.acme.ShopTest"/>
  <testcase name="empty" classname="com.acme.ShopTest$Cart"><error message="null" type="Exception"/></testcase>
  <testcase name="" classname="com.acme.ShopTest"><error message="in BeforeAll"/></testcase>
</testsuite>"""


def test_surefire_reports_that_the_run_wrote(tmp_path):
    path, reports = "core/src/test/java/com/acme/ShopTest.java", "core/target/surefire-reports"
    files = {
        path: "",
        "report.xml": SUREFIRE,
        "mvnw.sh": f"#!/bin/sh\ncp report.xml {reports}/TEST-com.acme.ShopTest.xml\n",
        f"{reports}/TEST-committed.xml": '<testsuite><testcase name="planted" classname="X"/></testsuite>',
    }
    assert table(run(tmp_path, files, "cp mvnw.sh mvnw && ./mvnw test")) == {
        f"{path}::total(int)[1]": ("passed", "total", path),
        f"{path}::Cart::empty": ("failed", "empty", path),
        path: ("error", "com.acme.ShopTest", path),
    }


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("uv run --frozen pytest -m 'not slow; or so'", "pytest"),
        ("cd api && CI=1 .venv/bin/python -m coverage run -m pytest", "pytest"),
        ("node --import tsx --test src", "node"),
        ("npx --no-install vitest run", "vitest"),
        ("node --experimental-vm-modules node_modules/jest/bin/jest.js", "jest"),
        ("cargo +nightly test -- --nocapture", "cargo"),
        ("pip install pytest", None),
        ("eslint jest.config.js", None),
        ("sh -c 'pytest'", None),
        ("pytest a && pytest b", None),
        ("mvn compile", None),
    ],
)
def test_only_a_plain_command_is_taken_for_a_runner(command, name):
    found = runner_in(command)
    assert (found and found[0].name) == name


@pytest.mark.parametrize(("before", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("\n", "\n")])
def test_report_as_tools_save_it(tmp_path, before, newline):
    suite = run(tmp_path, {"report.xml": before + SUREFIRE.replace("\n", newline)}, "cp report.xml {junit}")
    assert [test.status for test in suite.tests] == ["passed", "failed", "failed"]
