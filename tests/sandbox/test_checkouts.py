"""A run's snapshot is what `git clone` would give, and holds nothing else of the user's repository."""

import errno
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from changes import needs
from harness import PYTHON, Project
from runs import KINDS, SANDBOXES, run_once, runs_of

from demur.repo.git import Repository
from demur.sandbox import checkouts, isolation

CLEAN = "git status --porcelain; git diff --exit-code; git diff-index --quiet HEAD"
OWN_PYTHON = [sys.prefix, sys.base_prefix]


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, {"a.txt": "one\n", "b/c.txt": "c\n"})
    project.git("tag", "-a", "-m", "First", "v1.0")
    project.commit({"a.txt": "two\n"}, "Second")
    return project


@pytest.fixture(params=["copied", "shared"])
def objects(request, monkeypatch):
    if request.param == "shared":
        monkeypatch.setattr(checkouts, "_SHARED_FROM_KILOBYTES", 0)


def clone(project, *options):
    origin, project.root = project.root, project.folder / "clone"
    subprocess.run(["git", "clone", "-q", *options, f"file://{origin}", project.root], env=project.env, check=True)
    project.git("branch", "main", "HEAD")


@pytest.mark.parametrize("kind", SANDBOXES)
def test_git_knows_the_pinned_history_and_nothing_else(project, kind, objects):
    project.git("checkout", "-q", "-b", "other")
    project.commit({"private": "made-up"})
    project.git("tag", "v9")
    project.git("remote", "add", "origin", "https://me:made-up@example.com/shop")
    private = project.git("rev-parse", "HEAD:private")
    project.git("checkout", "-q", "work")
    project.git("gc", "-q")
    command = f"git rev-parse HEAD; git describe --dirty; git log --format=%s; git tag; git remote; {CLEAN}"
    command += f"; git cat-file -e {private} || git commit -q --allow-empty -m Third && git fsck --no-dangling"
    expected = [project.git("rev-parse", "HEAD"), project.git("describe"), "Second", "Start", "v1.0"]
    done = run_once(project, kind, f"{command} && git rev-list --count HEAD")
    assert done.output.split() == [*expected, "3"] and project.git("log", "-1", "--format=%s") == "Second"


def test_edits_are_a_clean_commit_with_a_steady_hash(project):
    project.write({'new "é"': ""})
    command = f"{CLEAN} && git ls-files -z && git log --format=%s,%H"
    first, second = (run_once(project, "none", command, {"b/c.txt": None, "d/e f": "e"}).output for _ in range(2))
    assert first == second and first.startswith('a.txt\0d/e f\0new "é"\0Changes under test,')


@pytest.mark.slow
def test_a_cache_that_has_become_read_only_stops_no_run(project, monkeypatch):
    def refuse(path, *_):
        if path.suffix == ".json":
            raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(checkouts, "_SHARED_FROM_KILOBYTES", 0)
    first = run_once(project, "none", "git log --format=%s")
    monkeypatch.setattr(Path, "touch", refuse)
    assert run_once(project, "none", "git log --format=%s").output == first.output == "Second\nStart\n"


def test_only_a_run_that_asks_git_is_repeated_for_a_new_history(project):
    def steps():
        with runs_of(project, "none") as run:
            return run("cat a.txt").output, run("git describe --tags").output.strip(), len(run.steps)

    assert [steps()[2], steps()[2]] == [2, 0]
    project.git("tag", "v2")
    assert steps() == ("two\n", "v2", 1)


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none", "--filter=tree:0"])
@pytest.mark.slow
def test_shallow_and_partial_clones(project, option, objects):
    project.commit({f"many/{number}": str(number) for number in range(20)})
    project.git("config", "uploadpack.allowFilter", "true")
    clone(project, "--sparse", option)
    done = run_once(project, "none", f"cat many/7; git log --format=%s; git show HEAD:many/8; {CLEAN}")
    assert done.output == ("7Change\n8" if "depth" in option else "7Change\nSecond\nStart\n8")
    assert len(list(project.root.glob(".git/objects/pack/*.pack"))) < 8


@pytest.mark.slow
def test_sha256_in_a_linked_worktree(project):
    shutil.rmtree(project.root / ".git")
    project.git("init", "-q", "-b", "main", "--object-format=sha256")
    project.commit({})
    project.git("worktree", "add", "-q", "../linked")
    project.root = project.folder / "linked"
    done = run_once(project, "none", f"{CLEAN}; git rev-parse HEAD~; touch b/c.txt; echo 2 > a.txt", {"a.txt": "1\n"})
    assert (done.output.strip(), done.edited) == (project.git("rev-parse", "HEAD"), ("a.txt",))


def test_line_endings_are_those_of_the_bases_attributes(tmp_path):
    project = Project(tmp_path, {".gitattributes": "*.eml text eol=crlf\n", "a b.eml": "a\r\n", "b.txt": "b\n"})
    project.write({".gitattributes": "*.txt text eol=crlf\n", "a b.eml": "a\n"})
    done = run_once(project, "none", f"cat *.eml b.txt; touch *; {CLEAN.rpartition(';')[0]}")
    assert (done.output, done.edited) == ("a\r\nb\n", ())


@needs("git-lfs")
@pytest.mark.slow
def test_lfs_content_comes_from_the_store_or_its_remote(project):
    project.git("lfs", "install", "--local")
    project.commit({".gitattributes": "*.dat filter=lfs -text\n", "prices.dat": "10 20\n"})
    assert run_once(project, "none", f"cat prices.dat; {CLEAN}").output == "10 20\n"
    clone(project)
    assert run_once(project, "none", "cat prices.dat").output == "10 20\n"
    shutil.rmtree(project.root / ".git/lfs")
    project.commit({".lfsconfig": f"[lfs]\nurl = file://{project.folder}/repo\n"})
    done = run_once(project, "none", "true")
    assert "LFS content of prices.dat" in done.problem and "git lfs fetch origin" in done.remedy


@pytest.fixture
def app(tmp_path, project):
    app = Project(tmp_path / "app", {"check.sh": "cat lib/a.txt\n"}, "sh check.sh")
    app.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(project.root), "lib")
    app.commit({})
    app.git("branch", "-f", "main")
    return app


@pytest.mark.slow
def test_a_linked_worktree_gets_the_main_checkouts_submodules(app):
    app.git("worktree", "add", "-q", "../linked")
    app.root = app.folder / "linked"
    assert run_once(app, "none", f"cat lib/a.txt; git -C lib tag; {CLEAN}").output == "two\nv1.0\n"


@pytest.mark.slow
def test_a_submodule_that_is_not_checked_out_is_named_with_its_remedy(app):
    clone(app)
    app.write({"check.sh": "cat ./lib/a.txt\n"})
    outcome = app.check("--base", "main")
    assert outcome["status"] == "incomplete" and "git submodule update --init" in str(outcome["objections"])


@pytest.mark.parametrize(("source", "status"), [("import os\nA = 2\n", "failed"), ("A = 2\n", "passed")])
@pytest.mark.slow
def test_a_check_that_repairs_the_change_has_not_passed(tmp_path, source, status):
    project = Project(tmp_path, {"shop.py": "A = 1\n", "report.txt": ""}, "true")
    command = "echo ran > report.txt; grep -v '^import os' shop.py > mended && mv mended shop.py"
    project.policy["[checks]"] = {"name": "lint", "command": command}
    project.commit({"shop.py": source})
    outcome = project.check()
    assert outcome["status"] == status and "report.txt" not in str([o["message"] for o in outcome["objections"]])


@pytest.mark.parametrize("kind", KINDS)
def test_tmpdir_has_room_for_a_socket(project, kind, monkeypatch):
    (long := project.folder / ("long" * 20)).mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    code = f"import os, socket; name = os.path.realpath(os.environ['TMPDIR']) + '/{'s' * 75}'; "
    code += "own = socket.create_server(name, family=socket.AF_UNIX); socket.socket(socket.AF_UNIX).connect(name)"
    done = run_once(project, kind, f'{PYTHON} -c "{code}"', read=OWN_PYTHON)
    assert (done.exit_code, done.output) == (0, "")


def test_a_run_is_stopped_before_the_disk_is_full(project, monkeypatch):
    real = shutil.disk_usage

    def small_disk(folder):
        used = sum(file.stat().st_size for file in folder.glob("tree/big"))
        return real(folder)._replace(free=4_000_000 - used)

    monkeypatch.setattr(isolation.shutil, "disk_usage", small_disk)
    assert "almost full" in run_once(project, "none", "head -c 3500000 /dev/zero > big; sleep 50").problem


def test_safe_directory_is_the_one_setting_taken_from_variables(project, monkeypatch):
    settings = {"COUNT": "2", "KEY_0": "core.abbrev", "VALUE_0": "5", "KEY_1": "safe.directory", "VALUE_1": "/srv"}
    for name, value in settings.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    with Repository(project.root) as repository:
        assert [repository.ask("config", key) for key in ("core.abbrev", "safe.directory")] == [None, "/srv"]


@pytest.mark.parametrize("command", ["check", "doctor"])
@pytest.mark.slow
def test_a_git_that_is_too_old_is_named(project, command):
    old = (
        f'case "$*" in *version) echo git version 2.30.2; exit;; esac; echo --path-format=absolute; echo {project.root}'
    )
    project.write({"../old/git": f"#!/bin/sh\n{old}\n"})
    (project.folder / "old/git").chmod(0o755)
    project.env["PATH"] = f"{project.folder}/old:{project.env['PATH']}"
    done = project.run(command)
    assert done.returncode and "git 2.31 or later, and this is git version 2.30.2" in done.stdout + done.stderr
