"""What `tests.setup` writes, and what `tests.carry` brings, is tested only with the sources that it came from."""

import os

import pytest
from harness import Project
from runs import SANDBOXES, run_once, runs_of

from demur.sandbox import access
from demur.stacks.common.preparation import built_from

SOURCES = {
    "install.sh": "cp price.py made; cat parts/* > all; sh extra.sh || :\n",
    "price.py": "1\n",
    "parts/a.py": "a\n",
}


def set_ups(run):
    return run.steps.count("Installing dependencies")


@pytest.mark.parametrize("pattern", ["gen/**.json", "**/a.json", "gen/***"])
def test_two_stars_are_read_as_a_shell_does(tmp_path, pattern):
    project = Project(tmp_path, {".gitignore": "gen\n"})
    project.write({"gen/a.json": "1"})
    assert run_once(project, "none", "cat gen/a.json", tests={"carry": [pattern]}).output == "1"


@pytest.mark.parametrize("kind", SANDBOXES)
def test_what_setup_writes_reaches_the_tests(tmp_path, kind):
    project = Project(tmp_path, {"src/a": "old\n", "gone": "", ".gitignore": "_version\n"})
    project.write({"src/_version": "carried\n"})
    setup = "echo made > src/_version; echo new > src/a; rm gone; mkdir -p out ~/.data; seq 20000 > ~/.data/big"
    setup += '; ln -s "$PWD/src/a" out/link; echo "cat $PWD/out/link" > out/show'
    with runs_of(project, kind, {"setup": setup, "carry": ["src/_version"]}) as run:
        done = run("cat src/_version; sh out/show; tail -n 1 ~/.data/big; touch out/x ~/.data/x; ls")
    assert (done.output.split(), done.edited) == (["made", "new", "20000", "out", "src"], ())


@pytest.mark.slow
def test_setup_runs_again_only_for_a_tree_in_which_it_could_come_out_differently(tmp_path):
    project = Project(tmp_path, SOURCES | {"other.py": ""})
    with runs_of(project, "none", {"setup": "sh install.sh"}) as run:

        def made(edits, **job):
            return run("cat made all", edits, **job).output.split(), set_ups(run)

        assert made({}) == made({"other.py": "edited"}) == made({"tests/test_new.py": ""}) == (["1", "a"], 1)
        assert made({"price.py": "2\n"}) == (["2", "a"], 2)
        assert made({"parts/b.py": "b\n"}) == (["1", "a", "b"], 3)
        assert made({"extra.sh": "echo patched >> made"}) == (["1", "patched", "a"], 4)
        assert made({"other.py": "again"}) == (["1", "a"], 4)
        assert made({"price.py": "3\n"}, untrusted=True) == (["3", "a"], 5)


@pytest.mark.slow
def test_without_access_times_setup_depends_on_the_whole_tree(tmp_path, monkeypatch):
    monkeypatch.setattr(access, "_keeps_access_times", lambda folder: False)
    with runs_of(Project(tmp_path, {"other.py": ""}), "none", {"setup": "true"}) as run:
        assert [run("true", edits) and set_ups(run) for edits in ({}, {"other.py": "edited"})] == [1, 2]


@pytest.mark.slow
def test_a_setup_that_asks_git_runs_again_for_a_new_tag(tmp_path):
    project = Project(tmp_path, {"a": ""})
    for tag in ("v1", "v2"):
        project.commit({})
        project.git("tag", tag)
        with runs_of(project, "none", {"setup": "git describe --tags > version"}) as run:
            assert run("cat version").output == f"{tag}\n"


@pytest.mark.parametrize("settings", [{"tests": {"carry": ["bin"]}}, {"read": ["bin"]}], ids=["carry", "read"])
@pytest.mark.parametrize(
    ("source", "built", "content"),
    [("main.c", "tool", "\x7fELF"), ("tool.src", "tool", ""), ("rates.py", "table", "")],
    ids=["format", "stem", "rule"],
)
@pytest.mark.slow
def test_a_file_built_from_another_version_of_its_source_is_not_tested(tmp_path, settings, source, built, content):
    files = {".gitignore": "bin\n", "Makefile": "bin/table: rates.py\n", source: "old", "other.py": ""}
    project = Project(tmp_path, files)
    project.write({f"bin/{built}": content, "bin/data": "data"})
    os.utime(project.root / source, (1, 1))
    with runs_of(project, "none", **settings) as run:
        assert run(f"cat bin/{built}", {"other.py": "edited"}).exit_code == 0
        assert f"built from another version of {source}" in run(f"cat bin/{built}", {source: "new"}).problem
        assert run("cat bin/data", {source: "new"}).output == "data"
        assert run(f"cp {source} bin/{built}; cat bin/{built}", {source: "new"}).output == "new"


@pytest.mark.parametrize("kind", SANDBOXES)
def test_a_link_left_by_setup_is_not_followed(tmp_path, kind):
    project = Project(tmp_path, {".gitignore": "node_modules\n"})
    project.outside("home/private", "made-up")
    setup = f"mkdir ~/.cargo; ln -s {tmp_path}/home node_modules; ln -s {tmp_path}/home ~/.cargo/git"
    done = run_once(project, kind, "cat node_modules/private ~/.cargo/git/private", tests={"setup": setup})
    assert done.exit_code == 1 and "made-up" not in done.output


@pytest.mark.parametrize(
    ("path", "header", "sources"),
    [
        ("web/dist/bundle.js", b"", ["web/src/app.ts"]),
        ("gen/users_pb2.py", b"", ["users.proto"]),
        ("gen/client.py", b"# Generated from api.yaml", ["api.yaml"]),
        ("data/users.json", b"", []),
        ("local/users.yaml", b"# See api.yaml", []),
    ],
)
def test_which_sources_a_file_is_built_from(path, header, sources):
    assert (
        built_from(path, header, ["web/src/app.ts", "tools/app.ts", "users.proto", "users.py", "api.yaml"]) == sources
    )
