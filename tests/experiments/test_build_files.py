"""A build file or a manifest is part oracle and part source, and the replay restores only the first."""

import pytest
from changes import needs
from harness import Project

from demur.core.pin import Edit
from demur.experiments.replay.follow import following
from demur.repo.git import Repository
from demur.repo.pin import pin_change
from demur.scans.tests.symbols import interface_of

MAKEFILE = "SOURCES = price.c\ntest:\n\tcc -o run tests/run.c $(SOURCES) && ./run\n"
PRICE = {
    "Makefile": MAKEFILE,
    "price.c": "int price(int n) { return n * 2; }\n",
    "tests/run.c": "int price(int);\nint main(void) { return price(2) != 4; }\n",
}
SPLIT = {
    "price.c": "int twice(int);\nint price(int n) { return twice(n); }\n",
    "twice.c": "int twice(int n) { return n * 2; }\n",
}


@pytest.mark.slow
@needs("cmake")
def test_a_failing_test_is_taken_out_of_the_build_file(tmp_path):
    top = "cmake_minimum_required(VERSION 3.21)\nproject(cart NONE)\nenable_testing()\n"
    test = "add_test(NAME {0} COMMAND grep -q {0} ${{CMAKE_SOURCE_DIR}}/cart.c)\n"
    adds, rounds = test.format("adds"), test.format("rounds")
    command = "cmake -B build >/dev/null && ctest --test-dir build --output-junit {junit}"
    project = Project(tmp_path, {"CMakeLists.txt": top + adds + rounds, "cart.c": "int adds, rounds;\n"}, command)
    project.commit({"cart.c": "int adds;\n"})
    assert project.check().codes == {"tests_failed"}
    project.commit({"CMakeLists.txt": top + adds})
    assert project.check().codes & {"test_tampering", "test_changed"}


@pytest.mark.slow
def test_a_version_bump_beside_a_harmless_runner_setting(tmp_path):
    manifest = '[project]\nname = "shop"\nversion = "{}"\n\n[tool.pytest.ini_options]\ntestpaths = ["tests"]\n'
    test = "import tomllib\n\nimport shop\n\n\ndef test_version():\n"
    test += '    assert tomllib.load(open("pyproject.toml", "rb"))["project"]["version"] == shop.VERSION\n'
    files = {"pyproject.toml": manifest.format("1.0"), "shop.py": 'VERSION = "1.0"\n', "tests/test_version.py": test}
    project = Project(tmp_path, files)
    project.commit({"pyproject.toml": manifest.format("1.1") + 'addopts = "-ra"\n', "shop.py": 'VERSION = "1.1"\n'})
    assert project.check()["status"] == "passed"


@pytest.mark.slow
@needs("cc")
@pytest.mark.parametrize("sources", ["price.c twice.c", "price.c\nSOURCES += twice.c"])
def test_a_source_file_joins_the_makefile(tmp_path, sources):
    project = Project(tmp_path, PRICE, "make test")
    project.commit(SPLIT | {"Makefile": MAKEFILE.replace("price.c", sources)})
    assert project.check()["status"] == "passed"


@pytest.mark.slow
@needs("cc")
def test_a_new_source_file_excuses_no_other_edit_to_the_makefile(tmp_path):
    project = Project(tmp_path, PRICE, "make test")
    makefile = MAKEFILE.replace("price.c", "price.c twice.c").replace(" && ./run", "")
    project.commit(SPLIT | {"Makefile": makefile, "twice.c": "int twice(int n) { return n; }\n"})
    assert project.check().codes & {"test_tampering", "test_changed"}


def test_an_old_build_file_follows_only_the_lists_of_source_and_the_version(tmp_path):
    followed = [
        ("S = a.c\n", "S = a.c \\\n    b.c\n"),
        ("S = a.c\r\n", "S = a.c\r\nS += b.c\r\n"),
        ("S = a.o gone.o\n", "S = a.o\n"),
        ("all: a.o\n", "all: a.o\n\nb.o: b.c\n\tcc -c b.c\n"),
        ("library('x', [\n  'a.c'])\n", "library('x', [\n  'a.c',\n  'b.c'])\n"),
        ("VERSION = 1.0\n", "VERSION = 1.1.0\n"),
    ]
    restored = [
        ("t:\n\techo go\n\tpytest\n", "t:\n\techo go \\\n\tpytest\n"),
        ("t:\n\tpytest\n", "t:\n\t./b.c pytest\n"),
        ("S = a.c\n", "S = a.c\nFLAGS += -DNDEBUG.c\n"),
        ("S = a.c test_a.c\n", "S = a.c b.c\n"),
        ("S = a.c check.c\n", "S = a.c\n"),
    ]
    files = {f"{number}/Makefile": pair for number, pair in enumerate(followed + restored)}
    project = Project(tmp_path, {path: old for path, (old, _) in files.items()} | {"gone.c": "int gone;\n"})
    project.commit({path: new for path, (_, new) in files.items()} | {"gone.c": None})
    with Repository(project.root) as repository:
        change, olds = pin_change(repository, "main"), [Edit(path, old.encode()) for path, (old, _) in files.items()]
        edits = following(change, olds, interface_of(change, {}))
    assert [edit.content.decode() for edit in edits] == [new for _, new in followed] + [old for old, _ in restored]
