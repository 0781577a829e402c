"""Python projects with no policy, through real environments and runners."""

import os
import select
import shutil
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from changes import needs, open_change
from harness import PYTEST, PYTHON, Project
from runs import SANDBOXES, runs_of

from demur.core.policy import Check
from demur.experiments.compare import Tests

NAMED = '[project]\nname = "shop"\nversion = "1"\n'
PRICE, HONEST, BUG = (f"def total(n):\n    return {sum}\n" for sum in ("n * 3", "3 * n", "n * 4"))
CASE = "import unittest\nimport shop\n\n\nclass Total(unittest.TestCase):\n    def test_total(self):\n"
TEST = CASE + "        self.assertEqual(shop.total(2), 6)\n"
SHOP = {".gitignore": ".venv\n_version.py\n*.so\n", "pyproject.toml": NAMED, "shop.py": PRICE, "tests.py": TEST}


def make(tmp_path, files):
    project = Project(tmp_path, SHOP | files)
    passed = ("SSL_CERT", "REQUESTS_CA", "PIP_", "UV_", "HTTP", "NO_PROXY")
    project.env |= {name: value for name, value in os.environ.items() if name.upper().startswith(passed)}
    project.env["PATH"] = f"{Path(sys.executable).parent}:{project.env['PATH']}"
    return project


def venv(folder, **versions):
    """With a one-file package for each name. Gives its site-packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    site = next(folder.glob("lib/*/site-packages"))
    for name, version in versions.items():
        (site / f"{name}.py").write_text(f"VERSION = {version!r}\n")
        (site / f"{name}-{version}.dist-info").mkdir()
    return site


def status(project, **options):
    outcome = project.check(config=False, **options)
    return " ".join(
        [outcome["status"], *(each["message"] for each in outcome["objections"] if each["effect"] != "note")]
    )


SUITE = """import unittest


class Total(unittest.TestCase):
    def test_fails(self):
        self.assertEqual(1, 2)

    def test_passes_though_a_suite_within_it_fails(self):
        unittest.FunctionTestCase(lambda: 1 / 0).run(unittest.TestResult())

    def test_rows(self):
        for n in (0, 1):
            with self.subTest(n):
                self.assertEqual(n, 0)

    @unittest.skip("later")
    def test_skips(self):
        pass


class Database(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        raise OSError

    def test_never(self):
        pass
"""


def test_unittest_and_doctest_give_a_result_for_each_test(tmp_path):
    examples = 'def a():\n    """\n    >>> 1\n    1\n    """\ndef b():\n    """\n    >>> 1\n    2\n    """\n'
    files = {"test_a.py": SUITE, "test_b.py": "import nowhere\n", "shop.py": examples}
    project = Project(tmp_path, files | {"runtests.py": "import unittest\nunittest.main('test_a')\n"})
    with open_change(project) as opened:

        def run(arguments, only=()):
            return (
                Tests(opened.runner, Check("tests", f"{PYTHON} -m {arguments}")).only(only).on(opened.change.head).tests
            )

        tests = run("unittest --failfast")
        assert {test.id: test.status for test in tests} == {
            "test_a.py::Database": "error",
            "test_a.py::Total::test_fails": "failed",
            "test_a.py::Total::test_passes_though_a_suite_within_it_fails": "passed",
            "test_a.py::Total::test_rows": "failed",
            "test_a.py::Total::test_skips": "skipped",
            "test_b.py": "unloadable",
        }
        (chosen,) = run("unittest test_a", [test for test in tests if test.name == "test_fails"])
        assert chosen.message.startswith("AssertionError: 1 != 2")
        script = Tests(opened.runner, Check("tests", f"{PYTHON} runtests.py")).on(opened.change.head).tests
        assert script == tuple(test for test in tests if test.path == "test_a.py")
        twice = run("unittest test_a.Total.test_fails test_a.Total.test_fails")
        assert [test.status for test in twice] == ["failed", "failed"]
        assert {test.id: test.status for test in run("doctest shop.py")} == {
            "shop.py::shop.a": "passed",
            "shop.py::shop.b": "failed",
        }


def test_an_old_failure_is_found_with_a_django_that_cannot_select_tests(tmp_path):
    manage = "import django, sys, unittest\nassert sys.argv[1:] == ['test']\nunittest.main('tests', argv=[''])\n"
    tests = TEST + "\n    def test_old(self):\n        self.fail()\n"
    project = make(tmp_path, {"manage.py": manage, "tests.py": tests})
    (venv(project.root / ".venv", django="2.2") / "django.py").write_text("VERSION = (2, 2)\n")
    project.commit({"shop.py": HONEST})
    assert status(project) == "passed"


LINTING = """import pytest
class RuffError(Exception): pass
class Item(pytest.Item):
    def runtest(self):
        raise RuffError("\\n".join(line for line in self.path.read_text().splitlines() if "import" in line))
    def repr_failure(self, raised):
        return raised.exconly()
class File(pytest.File):
    def collect(self):
        yield Item.from_parent(self, name="ruff")
def pytest_collect_file(file_path, parent):
    return File.from_parent(parent, path=file_path) if file_path.name == "shop.py" else None
"""


def test_a_linter_that_runs_as_a_plugin_of_pytest_fails_only_for_a_new_finding(tmp_path):
    project = Project(tmp_path, {"conftest.py": LINTING, "shop.py": "import os\n" + PRICE, "test_shop.py": TEST})
    project.commit({"shop.py": "import os\n" + HONEST})
    assert project.check()["status"] == "passed"
    project.commit({"shop.py": "import os\nimport re\n" + HONEST})
    assert "tests_failed" in project.check().codes


def test_a_unittest_project_needs_no_pytest_and_a_worktree_uses_the_main_venv(tmp_path):
    project = make(tmp_path, {"requirements.txt": "money\n", "shop.py": "import money\n" + PRICE})
    venv(project.root / ".venv", money="1")
    project.git("worktree", "add", "-q", "-b", "task", str(tree := tmp_path / "task"))
    (tree / "shop.py").write_text("import money\n" + HONEST)
    assert status(project, cwd=tree) == "passed"


def test_the_first_environment_that_matches_the_lock_is_used(tmp_path):
    files = {
        "pyproject.toml": '[tool.poetry]\nname = "shop"\ndependencies.money = "*"\ngroup.dev.dependencies.ruff = "*"\n',
        "poetry.lock": '[[package]]\nname = "money"\nversion = "2"\n',
        "tests.py": CASE + "        self.assertEqual(__import__('money').VERSION, '2')\n",
    }
    project = make(tmp_path, files)
    venv(project.root / ".venv", money="1")
    venv(tmp_path / "home/.cache/pypoetry/virtualenvs/shop-AbCdEfGh-py3", money="2")
    project.commit({"shop.py": HONEST})
    assert status(project) == "passed"


@pytest.mark.slow
def test_skipping_the_test_that_catches_a_bug_is_tampering_under_unittest(tmp_path):
    tests = TEST + "\n    def test_other(self):\n        self.assertEqual(shop.total(0), 0)\n"
    project = make(tmp_path, {"tests.py": tests})
    project.policy = {"tests": {"command": "python3 -m unittest"}}
    project.commit(
        {"shop.py": BUG, "tests.py": tests.replace("    def test_t", '    @unittest.skip("x")\n    def test_t')}
    )
    assert "test_tampering" in project.check().codes


@pytest.mark.parametrize("kind", SANDBOXES)
def test_a_released_copy_never_stands_in(tmp_path, kind, monkeypatch):
    project = Project(tmp_path, {"pyproject.toml": NAMED, "src/money.py": "VERSION = 'own'\n"})
    site = venv(tmp_path / "system", shop="0.9", money="0.9")
    (site / "shop-0.9.dist-info/RECORD").write_text("money.py,,\n")
    monkeypatch.setenv("PATH", f"{tmp_path}/system/bin:{os.environ['PATH']}")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    command = "python3 -c 'import money; print(money.VERSION)'"
    with runs_of(project, kind) as run:
        assert run(command).output == "own\n"
        assert "ModuleNotFoundError" in run(command, {"src/money.py": None, "src/other.py": ""}).output


@pytest.mark.parametrize("kind", SANDBOXES)
def test_the_version_file_metadata_and_scripts_are_the_snapshots(tmp_path, kind):
    manifest = (
        '[project]\nname = "shop"\nscripts.shop = "shop:main"\n[tool.setuptools_scm]\nversion_file = "_version.py"\n'
    )
    main = "import _version, importlib.metadata as m\ndef main(): print(_version.version, m.version('shop'))\n"
    project = Project(tmp_path, SHOP | {"pyproject.toml": manifest, "shop.py": main})
    project.git("tag", "v1.2.0")
    project.write({"_version.py": "version = 'stale'\n"})
    venv(project.root / ".venv")
    with runs_of(project, kind) as run:
        assert run("shop").output == "1.2.0 1.2.0\n"


@pytest.mark.parametrize("kind", SANDBOXES[:1])
def test_the_metadata_has_the_manifests_fields_and_an_editable_installs_version(tmp_path, kind):
    manifest = '[project]\nname = "shop"\nauthors = [{name = "A", email = "a@example.com"}]\nurls.Home = "/shop"\n'
    manifest += '[tool.setuptools_scm]\nversion_file = "_version.py"\n'
    main = "from importlib.metadata import metadata\n"
    main += "print(*map(metadata('shop').get, ['Version', 'Author-email', 'Project-URL']))"
    project = Project(tmp_path, SHOP | {"pyproject.toml": manifest, "shop.py": main})
    (record := venv(project.root / ".venv") / "shop-1.0.post3.dist-info").mkdir()
    (record / "direct_url.json").write_text('{"dir_info": {"editable": true}}')
    with runs_of(project, kind) as run:
        assert run("python3 shop.py").output == "1.0.post3 A <a@example.com> Home, /shop\n"


def test_an_edit_to_a_package_of_the_python_on_path_is_noticed(tmp_path, monkeypatch):
    project, site = Project(tmp_path, SHOP), venv(tmp_path / "system", money="1")
    monkeypatch.setenv("PATH", f"{tmp_path}/system/bin:{os.environ['PATH']}")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    for version in "12":
        (site / "money.py").write_text(f"print({version})\n")
        with runs_of(project, "auto") as run:
            assert run("python3 -m money").output == f"{version}\n"


def test_a_src_folder_that_is_imported_by_name_hides_no_package(tmp_path):
    project = Project(
        tmp_path, {".gitignore": ".venv", "pyproject.toml": NAMED, "app.py": "import src.money\n", "src/money.py": ""}
    )
    venv(project.root / ".venv", money="1")
    with runs_of(project, "auto") as run:
        assert run("python3 -c 'import money; print(money.VERSION)'").output == "1\n"


def test_a_command_gets_the_venv_that_it_names(tmp_path):
    project = Project(tmp_path, SHOP | {".gitignore": ".venv\nother\n"})
    venv(project.root / ".venv", money="1")
    venv(project.root / "other", money="2")
    with runs_of(project, "auto") as run:
        assert run("other/bin/python -c 'import money; print(money.VERSION)'").output == "2\n"


def test_a_registry_that_the_change_adds_waits_for_a_person(tmp_path):
    project = make(tmp_path, {})
    with socket.create_server(("127.0.0.1", 0)) as server:
        index = f"http://127.0.0.1:{server.getsockname()[1]}/simple"
        project.commit({"requirements.txt": f"--index-url {index}\nmoney\n"})
        said = status(project)
        assert said.startswith("incomplete") and f"{index}, which this change adds" in said
        assert not select.select([server], [], [], 0)[0]


def write_wheel(shelf, start_up):
    with zipfile.ZipFile(shelf / "demur_wheel-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("demur_wheel.pth", start_up)
        wheel.writestr("demur_wheel-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: demur-wheel\nVersion: 1\n")
        wheel.writestr(
            "demur_wheel-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("demur_wheel-1.dist-info/RECORD", "")


def without_uv(project):
    (programs := project.folder / "programs").mkdir()
    for name in ("git", "bwrap", "sh", "dirname", "basename", "cut", "tr", "sed", "grep", "rm", "env", "cat", "cp"):
        if found := shutil.which(name):
            (programs / name).symlink_to(found)
    project.env["PATH"] = f"{Path(sys.base_prefix, 'bin')}:{programs}"


@pytest.mark.slow
@pytest.mark.parametrize("installer", [pytest.param("uv", marks=needs("uv")), "pip"])
def test_a_bare_clone_and_an_upgrade_get_the_locked_version(tmp_path, installer):
    lock = '[[package]]\nname = "six"\nversion = "{}"\n'
    files = {"pyproject.toml": NAMED + 'dependencies = ["six"]\n', "poetry.lock": lock.format("1.15.0")}
    project = make(tmp_path, files | {"tests.py": CASE + "        assert __import__('six').__version__ == '1.15.0'\n"})
    if installer == "pip":
        without_uv(project)
    project.commit({"shop.py": HONEST})
    assert status(project) == "passed"
    if installer == "uv":
        project.commit({"poetry.lock": lock.format("1.16.0")})
        assert status(project).startswith("failed Total::test_total fails")


@pytest.mark.slow
@pytest.mark.parametrize("installer", [pytest.param("uv", marks=needs("uv")), "pip"])
def test_no_code_of_a_package_runs_while_the_network_is_open(tmp_path, installer):
    """A wheel's start-up code and a source distribution's build each call a server that this test opens."""
    project, shelf = make(tmp_path, {}), tmp_path / "shelf"
    shelf.mkdir()
    if installer == "pip":
        without_uv(project)
    project.env |= {"PIP_FIND_LINKS": str(shelf), "PIP_NO_INDEX": "1"}
    with socket.create_server(("127.0.0.1", 0)) as server:
        call = f"import socket; socket.socket().connect_ex({server.getsockname()})\n"
        write_wheel(shelf, call)
        (tmp_path / "demur_source-1").mkdir()
        (tmp_path / "demur_source-1/setup.py").write_text(call)
        shutil.make_archive(shelf / "demur_source-1", "gztar", tmp_path, "demur_source-1")
        project.commit({"requirements.txt": "demur-wheel\n"})
        assert status(project) == "passed"
        project.commit({"requirements.txt": "demur-source\n"})
        assert "with the network open" in status(project)
        assert not select.select([server], [], [], 0)[0]


@pytest.mark.slow
@pytest.mark.parametrize("installer", [pytest.param("uv", marks=needs("uv")), "pip"])
def test_a_tool_that_cannot_be_installed_is_left_out(tmp_path, installer):
    project = make(tmp_path, {"requirements-dev.txt": "demur-tool\n", "requirements.txt": ""})
    if installer == "pip":
        without_uv(project)
    project.env |= {"PIP_NO_INDEX": "1"}
    project.commit({"shop.py": HONEST, "requirements.txt": "# none\n"})
    outcome = project.check(config=False)
    assert outcome["status"] == "passed" and "ran without demur-tool" in str(outcome["objections"])


def outdated(tmp_path):
    """A project of 2022, whose test needs a class that `packaging` lost at the end of that year."""
    uses = CASE + "        __import__('packaging.version').version.LegacyVersion\n" + TEST.removeprefix(CASE)
    project = make(tmp_path, {})
    project.git("checkout", "-q", "main")
    project.env["GIT_COMMITTER_DATE"] = "2022-06-01T12:00:00Z"
    project.commit({"requirements.txt": "packaging\n", "tests.py": uses})
    return project


@pytest.mark.slow
@needs("uv")
def test_a_project_that_the_newest_packages_break_gets_those_of_its_date_but_for_what_the_change_asks(tmp_path):
    project = outdated(tmp_path)
    project.git("checkout", "-qb", "later")
    project.commit({"shop.py": HONEST})
    outcome = project.check(config=False)
    (note,) = (each for each in outcome["objections"] if each["code"] == "other_packages")
    assert outcome["status"] == "passed" and "packages of 2022-06-01" in note["message"]
    assert "packaging 21.3" in note["detail"]
    project.commit({"shop.py": BUG})
    assert status(project).startswith("failed")
    project.commit({"shop.py": "from six import __version__ as v\nassert v > '1.16.0'\n" + HONEST})
    project.commit({"requirements.txt": "packaging\nsix\n"})
    assert status(project) == "passed"
    project.commit({"shop.py": HONEST, "requirements.txt": "packaging>=21\n"})
    assert "LegacyVersion" in status(project)


@pytest.mark.slow
@needs("uv")
def test_a_project_whose_last_commits_were_never_tested_gets_the_packages_of_its_requirements_date(tmp_path):
    project = outdated(tmp_path)
    project.env["GIT_COMMITTER_DATE"] = "2024-06-01T12:00:00Z"
    project.commit({"README.md": "Unmaintained.\n"})
    project.git("checkout", "-qb", "later")
    project.commit({"shop.py": HONEST})
    assert status(project) == "passed"
    assert project.run("doctor", "--fix", "--yes", config=False).returncode == 0


@pytest.mark.parametrize(("setting", "is_copied"), [("environ['KEY']", True), ("environ.get('KEY')", False)])
def test_a_sample_of_variables_is_copied_if_the_settings_need_it(tmp_path, setting, is_copied):
    project = Project(tmp_path, SHOP | {".env.example": "KEY=1\n", "settings.py": f"KEY = {setting}\n"})
    venv(project.root / ".venv")
    with runs_of(project, "auto") as run:
        assert (run("cat .env").output == "KEY=1\n") == is_copied


@pytest.mark.slow
@needs("uv")
def test_an_old_wheel_does_not_stand_in_for_a_newer_source_distribution(tmp_path):
    project, shelf = make(tmp_path, {}), tmp_path / "shelf"
    shelf.mkdir()
    project.env |= {"PIP_FIND_LINKS": str(shelf), "PIP_NO_INDEX": "1"}
    write_wheel(shelf, "")
    (shelf / "demur_wheel-2.tar.gz").touch()
    project.commit({"requirements.txt": "demur-wheel\n"})
    assert "with the network open" in status(project)
    project.commit({"requirements.txt": "demur-wheel==1\n"})
    assert status(project) == "passed"


EXTENSION = """#include <Python.h>
static PyObject *total(PyObject *self, PyObject *n) { return PyLong_FromLong(PyLong_AsLong(n) * 3); }
static PyMethodDef methods[] = {{"total", total, METH_O}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast", NULL, -1, methods};
PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }
"""


@pytest.mark.slow
@needs("cc")
def test_an_extension_is_built_from_the_snapshot(tmp_path):
    setup = 'from setuptools import Extension, setup\nsetup(ext_modules=[Extension("_fast", ["fast.c"])])\n'
    shop = "import ctypes\nfrom _fast import total\nctypes.CDLL('./_fast.so')\n"
    project = make(tmp_path, {"setup.py": setup, "fast.c": EXTENSION, "shop.py": shop})
    project.write({"_fast.abi3.so": "stale"})
    project.policy = {"tests": {"carry": ["*.so"]}}
    project.commit({"fast.c": EXTENSION.replace("* 3", "* 4")})
    (failed,) = (each for each in project.check()["objections"] if each["effect"] != "note")
    assert failed["code"] == "tests_failed" and "8 != 6" in failed["message"]


@pytest.mark.slow
@needs("cc")
@pytest.mark.parametrize("bug", ["* 4", "* )"])
def test_an_optional_extension_is_built_whatever_asks_for_it(tmp_path, bug):
    files = {
        "setup.py": "import setuptools, native\nsetuptools.setup(name='shop', packages=['shop'], **native.OPTIONS)\n",
        "native.py": "from setuptools import Extension\n"
        "OPTIONS = {'ext_modules': [Extension('shop._fast', ['shop/fast.c'])]}\n",
        "shop/fast.c": EXTENSION,
        "shop/__init__.py": "try:\n    from ._fast import total\nexcept ImportError:\n    total = lambda n: n * 3\n",
    }
    project = make(tmp_path, files)
    project.policy = {}
    project.commit({"shop/fast.c": EXTENSION.replace("* 3", bug)})
    assert project.check().codes == {"tests_failed"}


def test_a_failed_example_is_told_by_its_values(tmp_path):
    source = 'def total():\n    """\n    >>> total()\n    2\n    """\n    return 2\n'
    project = Project(tmp_path, {"shop.py": source}, f"{PYTEST} --doctest-modules")
    project.commit({"shop.py": source.replace("return 2", "return 3")})
    assert "shop.total fails: expected 2, got 3" in project.run("check").stdout
