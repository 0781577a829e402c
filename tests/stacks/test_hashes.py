"""What is downloaded is checked against the hashes that the project commits."""

import hashlib
import json
import os
import sys
import zipfile
from pathlib import Path

import pytest
from changes import needs
from harness import Project
from runs import run_once

pytestmark = pytest.mark.slow

YARN = (
    "yarn@1.22.22+sha512.a6b2f7906b721bba3d67d4aff083df04dad64c399707841b7acf00f6b133b7ac"
    "24255f2652fa22ae3534329dc6180534e98d17432037ff6fd140556e2bb3137e"
)


def wheel(shelf, name):
    """Writes one, and gives its hash."""
    path = shelf / f"{name}-1-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", "")
        archive.writestr(f"{name}-1.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        archive.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{name}-1.dist-info/RECORD", "")
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("is_right", [True, False])
@pytest.mark.parametrize("installer", [pytest.param("uv", marks=needs("uv")), "pip"])
def test_a_python_package_must_have_its_locked_hash(tmp_path, installer, is_right):
    (shelf := tmp_path / "shelf").mkdir()
    right, other = wheel(shelf, "demur_locked"), wheel(shelf, "demur_unlocked")
    files = {
        "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\ndependencies = ["demur-locked", "demur-unlocked"]',
        "poetry.lock": '[[package]]\nname = "demur-locked"\nversion = "1"\n'
        f'files = [{{hash = "sha256:{right if is_right else other}"}}]\n',
        "tests.py": "import unittest, demur_locked\nclass A(unittest.TestCase):\n    def test_a(self): pass\n",
    }
    project = Project(tmp_path, files)
    project.env |= {"PIP_FIND_LINKS": str(shelf), "PIP_NO_INDEX": "1"}
    project.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{project.env['PATH']}"
    if installer == "pip":  # uv is passed over where pip has an index of its own
        project.env["PIP_INDEX_URL"] = shelf.as_uri()
    project.commit({"shop.py": "RATE = 1\n"})
    outcome = project.check(config=False)
    assert (outcome["status"] == "passed") == is_right, outcome["objections"]
    assert is_right or right in str(outcome["objections"])


@needs("npm")
@pytest.mark.parametrize(("manager", "is_right"), [(YARN, True), (f"{YARN[:-1]}0", False)])
def test_a_package_manager_must_have_the_hash_that_names_it(tmp_path, manager, is_right):
    manifest = json.dumps({"packageManager": manager, "dependencies": {"ms": "2.1.3"}})
    run = run_once(Project(tmp_path, {"package.json": manifest}), "auto", "yarn --version")
    assert (run.exit_code == 0) == is_right, run
    assert is_right or "does not have the hash" in run.output


@needs("npm")
def test_a_pnpm_that_needs_a_newer_node_still_installs(tmp_path):
    manifest = json.dumps({"packageManager": "pnpm@11.3.0", "dependencies": {"ms": "2.1.3"}})
    run = run_once(Project(tmp_path, {"package.json": manifest}), "auto", """pnpm exec node -p 'require("ms")("1s")'""")
    assert run.output.strip().endswith("1000"), run
