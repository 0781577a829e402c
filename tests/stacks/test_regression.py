"""A reproduction, written as a test that the project's own runner collects."""

import subprocess
import sys

import pytest

from demur.core.finding import Finding
from demur.core.report import NewFile, Reproduction
from demur.stacks.common.regression import as_tests

PYTEST = {"shop.py": "FEE = 5\n", "tests/test_shop.py": "def test_a():\n    pass\n"}
UNITTEST = {"shop.py": "FEE = 5\n", "shop_test.py": "import unittest\n\nclass A(unittest.TestCase): ...\n"}
COMMONJS = {"shop.js": "exports.fee = 5;\n", "test/shop.test.js": "require('node:test');\n"}
MODULES = {"shop.mjs": "export const fee = 5;\n", "test/shop.test.mjs": "import { test } from 'node:test';\n"}
BY_PYTEST = [sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider"]
BY_UNITTEST = [sys.executable, "-B", "-m", "unittest", "discover", "-p", "*_test.py"]
BY_NODE = ["node", "--test"]
ASSERTS = "import shop\n\nfee = shop.FEE\nassert fee == 0\n"
REQUIRES = "const assert = require('assert');\nconst { fee } = require('./shop');\nassert.equal(fee, 0);\n"
IMPORTS = "import assert from 'assert';\nimport { fee } from './shop.mjs';\nassert.equal(fee, 0);\n"


def kept(project, command, script):
    reproduction = Reproduction(command, (NewFile(command.split()[-1], script),))
    stated = {"title": 'Fee "is" due', "path": next(iter(project)), "expected": "", "actual": ""}
    finding = Finding(id="R1-F1", claimed_severity="P1", reproduction=reproduction, **stated)
    return {file.path: file.content for file in next(as_tests(finding, project, project.get))}


def test_a_plain_script_becomes_the_body_of_a_test():
    test = "import shop\n\n\ndef test_fee_is_due():\n    fee = shop.FEE\n    assert fee == 0\n"
    assert kept(PYTEST, "/venv/bin/python3 r.py", ASSERTS) == {"tests/test_fee_is_due.py": test}


@pytest.mark.parametrize(
    ("project", "command", "script"),
    [
        (PYTEST, "pytest tests/test_fee.py", "def test_fee(): ...\n"),
        ({"shop.go": "", "shop_test.go": ""}, "go test fee_test.go", "package shop\n"),
    ],
)
def test_a_test_stays_as_it_is(project, command, script):
    assert kept(project, command, script) == {command.split()[-1]: script}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("project", "runner", "command", "script", "files"),
    [
        (PYTEST, BY_PYTEST, "python3 r.py", "import shop, sys\nsys.exit(shop.FEE)\n", 2),
        (PYTEST, BY_PYTEST, "pytest r.py", "import shop\ndef test_fee():\n    assert not shop.FEE\n", 1),
        (UNITTEST, BY_UNITTEST, "python3 r.py", ASSERTS, 1),
        (UNITTEST, BY_UNITTEST, "sh r.sh", "grep -q 0 shop.py\n", 2),
        (COMMONJS, BY_NODE, "node r.js", REQUIRES, 1),
        (MODULES, BY_NODE, "node r.mjs", IMPORTS, 1),
        (MODULES, BY_NODE, "node r.mjs", "import { fee } from './shop.mjs';\nprocess.exit(fee);\n", 2),
    ],
)
def test_it_fails_until_the_bug_is_mended(tmp_path, project, runner, command, script, files):
    added, source = kept(project, command, script), tmp_path / next(iter(project))
    for path, text in (project | added).items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    before = subprocess.run(runner, cwd=tmp_path, capture_output=True)
    source.write_text(source.read_text().replace("5", "0 "))
    after = subprocess.run(runner, cwd=tmp_path, capture_output=True)
    assert (len(added), before.returncode, after.returncode) == (files, 1, 0), after.stdout
