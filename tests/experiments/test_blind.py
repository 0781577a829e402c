"""A test that saw nothing excuses nothing, and an ordinary skip stops nothing."""

import socket

import pytest
from changes import needs, open_change
from harness import PYTEST, PYTHON, Project
from sample import BASE, CHANGE, SOURCE

from demur.core import runs
from demur.core.policy import Check
from demur.experiments.compare import Tests
from demur.experiments.results import gather
from demur.experiments.results.blind import Reach, blind_tests, is_listed

pytestmark = pytest.mark.slow

TESTS = """import os, socket, sys
import pytest
from helpers import needs_database

TOKEN = os.environ.get("SHOP_TOKEN")


def is_up(port):
    return socket.socket().connect_ex(("127.0.0.1", port)) == 0


@needs_database
def test_marked_elsewhere(): pass

@pytest.mark.skipif(
    not TOKEN,
    reason="not logged in",
)
def test_by_a_constant(): pass

@pytest.mark.skipif(not os.path.exists("data/prices.json"), reason="no sample")
def test_skips_for_a_file(): pass

def test_skips_for_a_service():
    try:
        socket.create_connection(("127.0.0.1", OPEN_PORT))
    except OSError:
        pytest.skip("the queue is down")

def test_extension():
    pytest.importorskip("_fast")

def test_generated():
    pytest.importorskip("_version")

@pytest.mark.skip(reason="requires another version")
def test_other_version(): pass

def test_old_failure_about_a_path(): assert "no folder" == "/var"

def test_reads_a_file(): assert open("data/prices.json").read()

def test_reads_dotenv(): assert os.environ["SHOP_CURRENCY"]

def test_asserts_a_variable(): assert os.getenv("SHOP_TOKEN")

def test_raises_first():
    int("x")
    assert True

def test_old_failure(): assert 1 == 2

def test_raises_after_an_assertion():
    assert 1 == 1
    int("x")

@pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")
def test_platform(): assert os.environ["SHOP_TOKEN"]

@pytest.mark.skipif(not os.environ.get("SHOP_SLOW"), reason="set SHOP_SLOW to run it")
def test_unset_outside_too(): pass

@pytest.mark.skipif(not os.path.exists("data/huge.json"), reason="no huge sample")
def test_absent_outside_too(): pass

@pytest.mark.skip(reason="needs the network")
def test_always_skipped(): pass

def test_optional_package():
    pytest.importorskip("nowhere")

@pytest.mark.xfail(reason="todo")
def test_todo(): assert False
"""
HELPERS = (
    'import os, pytest\nneeds_database = pytest.mark.skipif("SHOP_DATABASE" not in os.environ, reason="no database")\n'
)
IGNORED = {".gitignore": "data/\n.env\n*.so\n_version.py\n"}


def causes_in(project, command):
    with open_change(project) as opened:
        check = Check("tests", command)
        found = blind_tests(
            opened.change, Tests(opened.runner, check), Tests(opened.runner, check).on(opened.change.head)
        )
    return {blind.test.name: blind.withheld and tuple(blind.withheld) for blind in found}


def test_what_each_blind_test_lacks(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "a")
    monkeypatch.setenv("SHOP_DATABASE", "b")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
        files = {"tests/test_all.py": TESTS.replace("OPEN_PORT", port), "tests/helpers.py": HELPERS}
        project = Project(tmp_path, IGNORED | files)
        project.write(
            {"data/prices.json": "[]", ".env": "SHOP_CURRENCY=EUR\r\n", "_fast.abi3.so": "", "_version.py": ""}
        )
        assert causes_in(project, PYTEST) == {
            "test_marked_elsewhere": ("variable", "SHOP_DATABASE"),
            "test_by_a_constant": ("variable", "SHOP_TOKEN"),
            "test_skips_for_a_file": ("file", "data/prices.json"),
            "test_skips_for_a_service": ("service", port),
            "test_extension": ("extension", "_fast.abi3.so"),
            "test_generated": ("file", "_version.py"),
            "test_reads_a_file": ("file", "data/prices.json"),
            "test_reads_dotenv": ("file", ".env"),
            "test_asserts_a_variable": ("variable", "SHOP_TOKEN"),
            "test_raises_first": None,
        }


@needs("node")
@needs("bwrap")
def test_a_test_of_the_machines_own_address_lacks_the_network(tmp_path):
    source = "exports.address = Object.values(require('os').networkInterfaces()).flat().find((each) => !each.internal);"
    tests = """const test = require('node:test'), assert = require('node:assert');
test('serves', () => assert.ok(require('./lan').address));
test('old failure', () => assert.equal(1, 2));"""
    project = Project(tmp_path, {"lan.js": source, "a.test.js": tests})
    assert causes_in(project, "node --test") == {"serves": ("network", "")}


NODE = """const { test, describe } = require('node:test');
const assert = require('node:assert');
const maybe = process.env.SHOP_TOKEN ? test : test.skip;
maybe('by an alias', () => {});
test('by an option', { skip: !process.env.SHOP_TOKEN }, () => {});
test('reads a file', () => require('fs').readFileSync('data/prices.json'));
test('raises', () => null.total);
test('old failure', () => assert.equal(1, 2));
test.skip('always skipped', () => {
  assert.ok(process.env.SHOP_TOKEN);
});
test('platform', { skip: process.platform !== 'win32' }, () => {});
"""
GO = """package shop

import (
\t"os"
\t"testing"
)

func token(t *testing.T) {
\tif os.Getenv("SHOP_TOKEN") == "" {
\t\tt.Skip("not logged in")
\t}
}

func TestToken(t *testing.T) { token(t) }

func TestFile(t *testing.T) {
\tif _, err := os.ReadFile("data/prices.json"); err != nil {
\t\tt.Fatal(err)
\t}
}

func TestOld(t *testing.T) { t.Errorf("got 1, want 2") }

func TestLater(t *testing.T) { t.Skip("not yet") }
"""
TOKEN, PRICES = ("variable", "SHOP_TOKEN"), ("file", "data/prices.json")


@pytest.mark.parametrize(
    ("files", "command", "expected"),
    [
        pytest.param(
            {"a.test.js": NODE},
            "node --test",
            {"by an alias": TOKEN, "by an option": TOKEN, "reads a file": PRICES, "raises": None},
            marks=needs("node"),
        ),
        pytest.param(
            {"go.mod": "module shop\n", "shop_test.go": GO},
            "go test ./...",
            {"TestToken": TOKEN, "TestFile": PRICES},
            marks=[needs("go"), pytest.mark.slow],
        ),
    ],
    ids=["node", "go"],
)
def test_other_runners(tmp_path, monkeypatch, files, command, expected):
    monkeypatch.setenv("SHOP_TOKEN", "a")
    project = Project(tmp_path, IGNORED | files)
    project.write({"data/prices.json": "[]"})
    assert causes_in(project, command) == expected


READS = "import {0}\ndef test_{0}(): assert open('data/prices.json').read()\n"


def objections_to(tmp_path, base, head, **policy):
    project = Project(tmp_path, BASE | IGNORED | {"tax.py": ""} | base)
    project.write({"data/prices.json": "[]"})
    project.commit(head)
    with open_change(project, PYTEST, **policy) as opened:
        return {each.code: each for each in gather(opened.change, opened.runner).objections}


def test_blind_tests_that_reach_the_change_are_one_objection_and_others_a_note(tmp_path):
    base = {"test_a.py": READS.format("shop"), "test_tax.py": READS.format("tax")}
    found = objections_to(tmp_path, base, CHANGE | {"test_new.py": READS.format("shop")})
    assert found.keys() == {"tests_not_run", "already_failing"}
    assert found["tests_not_run"].message.endswith("and 1 more: it fails without the ignored file data/prices.json")
    assert "demur doctor --fix" in found["tests_not_run"].action
    assert found["already_failing"].detail == "test_tax.py::test_tax"


def test_listed_tests_are_counted_and_still_may_not_break(tmp_path):
    bug = {"shop.py": SOURCE.replace("sum", "len")}
    found = objections_to(tmp_path, {"test_a.py": READS.format("shop")}, bug, never_run=("test_*.py",))
    assert found.keys() == {"tests_failed", "not_evaluated"}
    assert found["not_evaluated"].message == "1 listed in `tests.never_run`: test_a.py::test_shop"


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        *((entry, True) for entry in ("t/a.py::C::f[1]", "t/a.py::C::f", "t/a.py::C", "t/a.py", "t/", "*::f[*]")),
        *((entry, False) for entry in ("t/a.py::C::f[2]", "t/a.py::C::f1", "t/a", "a.py")),
    ],
)
def test_entries_of_never_run(entry, expected):
    assert is_listed(runs.TestCase("t/a.py::C::f[1]", "f", "skipped", "t/a.py"), [entry]) == expected


REACHING = {
    "py/test_direct.py": "from app.shop import total",
    "py/test_through.py": "from app import (\n    cart,\n)",
    "py/test_program.py": "import subprocess",
    "py/fixtures/test_fixture.py": "",
    "js/through.test.js": "import { a } from './cart.js'",
    "js/alias.test.js": "import { a } from '@/tax'",
    "go/shop/own_test.go": "package shop",
    "go/cart/cart_test.go": "package cart",
    "rs/tests/any.rs": "",
}
APART = {
    "py/test_tax.py": "import os\nfrom app.tax import rate",
    "js/tax.test.js": "require('node:test'); require('./tax')",
    "go/tax/tax_test.go": 'package tax\nimport "testing"',
}
SOURCES = {
    **dict.fromkeys(("py/app/__init__.py", "py/app/shop.py", "py/app/tax.py", "js/shop.ts", "js/tax/index.js"), ""),
    "py/app/cart.py": "from . import shop",
    "py/fixtures/conftest.py": "import app.shop",
    "js/cart.ts": "export * from './shop'",
    "go/go.mod": "module example.com/m",
    "go/cart/cart.go": 'package cart\nimport "example.com/m/shop"',
}


@pytest.mark.parametrize("changed", ["py/app/shop.py", "js/shop.ts", "go/shop/shop.go", "rs/src/lib.rs", "py/a.json"])
def test_which_tests_reach_a_change(tmp_path, changed):
    project = Project(tmp_path, REACHING | APART | SOURCES)
    project.commit({changed: "changed"})
    with open_change(project) as opened:
        reach = Reach(opened.change, ".")
        tests = {path for path in REACHING | APART if path[:3] == changed[:3]}
        assert set(filter(reach.meets_change, tests)) == tests - (set() if changed.endswith("json") else APART.keys())


def test_skipping_a_failing_test_is_tampering_under_a_runner_with_no_report(tmp_path):
    tests = "import shop, unittest\nclass T(unittest.TestCase):\n    def test_a(self): assert shop.total([5]) == 5\n"
    tests += "    def test_b(self): assert shop.total([]) == 0\nunittest.main()\n"
    project = Project(tmp_path, {"shop.py": SOURCE, "tests.py": tests}, f"{PYTHON} < tests.py")
    skipped = tests.replace("    def test_a", "    @unittest.skip('flaky')\n    def test_a")
    project.commit({"shop.py": SOURCE.replace("sum", "len"), "tests.py": skipped})
    assert project.check().codes == {"test_tampering"}
