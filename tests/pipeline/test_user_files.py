"""Files and folders that demur did not make: none is lost, and none makes it hang or break."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import Project
from sample import BASE, CHANGE

from demur.core.errors import UsageError
from demur.repo import files
from demur.repo.commits import move_branch
from demur.repo.git import Repository

CHECK = ("check", "--base", "main")
REVIEW = ("review", "--author", "anthropic")
# Without these, root is bound by a file's mode as an ordinary user is.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.getuid() == 0)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, BASE, "true")
    project.commit(CHANGE)
    return project


def refusal(project, *args, config=True, prefix=()):
    command = [*prefix, *project.command(*args, config=config)]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2, done.stdout + done.stderr
    return done.stderr


@pytest.mark.parametrize("flag", ["--contract", "--handoff", "--artifact", "tracked"])
def test_a_huge_file_is_refused_before_it_is_read(project, flag):
    huge = project.root / "shop.py" if flag == "tracked" else project.folder / "dump.md"
    with huge.open("ab") as file:
        file.truncate(100 << 30)
    limited = ["sh", "-c", 'ulimit -v 1500000; exec "$@"', "sh"]
    assert huge.name in refusal(project, *REVIEW, *[flag, str(huge)] * (flag != "tracked"), prefix=limited)
    huge.unlink()


@pytest.mark.parametrize("flag", ["--contract", "--artifact"])
def test_a_device_is_refused(project, flag):
    assert "/dev/zero" in refusal(project, *REVIEW, flag, "/dev/zero")


def test_a_pipe_is_read_within_the_limit_and_only_if_it_has_a_writer(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_WRITER_SECONDS", 0.05)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UsageError, match="nothing writes"):
        files.read_file(tmp_path / "pipe")
    with subprocess.Popen(["sh", "-c", "sleep 0.2; echo late"], stdout=subprocess.PIPE) as slow:
        assert files.read_file(Path(f"/dev/fd/{slow.stdout.fileno()}")) == b"late\n"
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless, pytest.raises(UsageError, match="over 1,000"):
        files.read_file(Path(f"/dev/fd/{endless.stdout.fileno()}"), 1000)


@pytest.mark.parametrize(
    ("variable", "args"),
    [("DEMUR_STATE_DIR", CHECK), ("DEMUR_STATE_DIR", ("retro", "--audit", "--no-model")), ("TMPDIR", CHECK)],
)
def test_a_folder_that_cannot_be_written_is_named_with_its_setting(project, variable, args):
    (closed := project.folder / "closed").mkdir(0o500)
    project.env[variable] = str(closed)
    said = refusal(project, *args, config=args == CHECK, prefix=AS_A_USER)
    assert str(closed) in said and variable in said


@pytest.mark.parametrize("folder", [".git", ".git/demur/jobs"])
def test_a_closed_folder_of_the_repository_is_the_users_error(project, folder):
    (project.root / folder).mkdir(parents=True, exist_ok=True)
    (project.root / folder).chmod(0o500)
    assert "writable" in refusal(project, *CHECK, prefix=AS_A_USER)


def test_a_state_folder_of_the_users_keeps_their_files(project):
    theirs = {".gitignore": "*.log\n", "setups/office/plan.txt": "Desks.\n", "dashboard.html": "<p>Sales"}
    project.write({f"../shared/{name}": text for name, text in theirs.items()})
    project.env["DEMUR_STATE_DIR"] = str(project.folder / "shared")
    project.policy["tests"]["setup"] = "true"
    assert project.check()["status"] == "passed"
    assert project.run("retro", "--audit", "--no-model", config=False).returncode == 0
    assert "did not write" in refusal(project, "dashboard", config=False)
    assert {name: (project.folder / "shared" / name).read_text() for name in theirs} == theirs


@pytest.mark.parametrize("args", [("dashboard", "--output", "verify.json"), ("case", "export", "--as", "verify")])
def test_an_output_replaces_only_its_own_kind(project, args):
    project.check("--no-run")
    project.write({"verify.json": '{"verdict": "mine"}'})
    assert "did not write" in refusal(project, *args, config=False)
    assert (project.root / "verify.json").read_text() == '{"verdict": "mine"}'
    project.write({"verify.json": None})
    assert [project.run(*args, config=False).returncode for _ in range(2)] == [0, 0]


def test_a_builds_branch_is_not_moved_off_a_persons_commit(project):
    start, built = project.git("rev-parse", "main", "work").split()
    with Repository(project.root) as repository:
        for head in (built, start):  # it may take back its own work
            move_branch(repository, "demur/x", head)
        project.git("switch", "demur/x")
        project.commit({"mine.txt": "By hand.\n"}, "Mine")
        with pytest.raises(UsageError, match="someone else"):
            move_branch(repository, "demur/x", built)
    assert project.git("log", "-1", "--format=%s", "demur/x") == "Mine"
