"""The base and the files of a change, beside remotes, other agents' worktrees, submodules and sandboxes."""

import json
import subprocess

import pytest
from changes import needs
from harness import Project
from sample import BASE, CHANGE, SOURCE
from stops import SKIPPED, stop

from demur.repo.git import Repository
from demur.repo.pin import pin_change

DROP = {"db/0002.sql": "DROP TABLE coupons;\n"}


def changed(project):
    with Repository(project.root) as repository:
        return {file.path for file in pin_change(repository).files}


@pytest.fixture
def cloned(bare, monkeypatch):
    """With a remote that has `main`, and no origin/HEAD."""
    monkeypatch.delenv("GITHUB_BASE_REF", raising=False)
    bare.git("init", "-q", "--bare", "-b", "main", str(bare.folder / "origin.git"))
    bare.git("remote", "add", "origin", str(bare.folder / "origin.git"))
    bare.git("push", "-q", "-u", "origin", "main")
    return bare


@pytest.mark.parametrize(
    ("steps", "is_beneath"),
    [
        (["push origin work:main"], True),
        (["branch -f main work"], True),
        (["branch -f main work", "remote set-head origin main"], True),
        (["push origin work:develop", "branch -u origin/develop"], True),
        (["push origin work:release/1.2", "branch -u origin/release/1.2"], True),
        (["push origin work:lower", "config branch.work.gh-merge-base lower"], True),
        (["push -u origin work"], False),
        (["push -u origin work", "branch -m renamed"], False),
        (["branch -m dev", "push -u origin dev"], False),
        (["remote add fork .", "update-ref refs/remotes/fork/main work", "branch -u fork/main"], False),
        (["checkout -B main"], False),
    ],
    ids=lambda value: ", ".join(value) if isinstance(value, list) else "",
)
def test_the_base_is_where_the_branch_left(cloned, steps, is_beneath):
    cloned.commit(DROP)
    for step in steps:
        cloned.git(*step.split())
    cloned.commit(CHANGE)
    assert changed(cloned) == set(CHANGE if is_beneath else CHANGE | DROP)


@pytest.mark.parametrize(
    ("committer", "message", "is_beneath"),
    [
        ("noreply@github.com", "Merge pull request #7 from shop/coupons", True),
        ("noreply@github.com", "Drop the coupons (#7)\n\nNobody uses them.", True),
        ("ann@example.com", "Merge branch 'coupons' into 'sprint-12'\n\nSee merge request shop/shop!7", True),
        ("ann@example.com", "Drop the coupons (#7)", False),
    ],
)
def test_a_branch_that_takes_pull_requests_is_a_base_by_any_name(cloned, committer, message, is_beneath):
    cloned.commit(DROP)
    amend = ["git", "commit", "-q", "--amend", "-m", message]
    subprocess.run(amend, cwd=cloned.root, env=cloned.env | {"GIT_COMMITTER_EMAIL": committer}, check=True)
    cloned.git("push", "origin", "work:sprint-12")
    cloned.git("checkout", "-q", "-b", "topic", "--track", "origin/sprint-12")
    cloned.commit(CHANGE)
    assert changed(cloned) == set(CHANGE if is_beneath else CHANGE | DROP)
    cloned.git("push", "origin", "topic:sprint-12")
    assert changed(cloned) == set(CHANGE | DROP)


def test_a_pull_requests_job_names_the_target(cloned, monkeypatch):
    cloned.commit(DROP)
    cloned.git("push", "origin", "work:lower")
    cloned.commit(CHANGE)
    monkeypatch.setenv("GITHUB_BASE_REF", "lower")
    assert changed(cloned) == set(CHANGE)


def test_other_worktrees_and_mount_points_are_no_part_of_it(project):
    project.git("worktree", "add", "-q", "-b", "other", ".claude/worktrees/other", "main")
    project.write({"spaces/second/.jj/repo": "", "spaces/second/shop.py": SOURCE, "spaces/own.py": "", ".bashrc": ""})
    assert changed(project) == {*CHANGE, "spaces/own.py"}
    assert project.check("--no-run")["status"] == "passed"


def test_a_jj_workspace_is_not_judged_by_the_tree_around_it(project):
    project.write({"second/.jj/repo": "", "second/src/shop.py": SOURCE})
    inside = project.root / "second/src"
    done = project.run("check", cwd=inside)
    assert done.returncode == 2 and "jj" in done.stderr
    assert stop(project) is None and "jj" in stop(project, cwd=str(inside))["systemMessage"]


@needs("bwrap")
def test_what_an_agents_sandbox_hides_is_no_part_of_it(tmp_path):
    project = Project(tmp_path, BASE | {".mcp.json": "{}\n", ".claude/commands/ship.md": "Ship it.\n"})
    project.write({"test_shop.py": SKIPPED})
    masks = [word for name in (".bashrc", ".mcp.json") for word in ("--ro-bind", "/dev/null", project.root / name)]
    sandbox = ["bwrap", "--unshare-net", "--dev-bind", "/", "/", *masks, "--tmpfs", project.root / ".claude/commands"]
    command = [*sandbox, *project.command("check", "--no-run", "--json")]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True)
    assert done.returncode == 4, done.stderr
    assert [file["path"] for file in json.loads(done.stdout)["files"]] == ["test_shop.py"]


def test_uncommitted_work_in_a_submodule_is_named(tmp_path):
    library, project = Project(tmp_path / "library", {"adding.py": SOURCE}), Project(tmp_path / "app", BASE)
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "lib")
    project.commit({})
    project.git("branch", "-f", "main")
    project.write(CHANGE)
    assert not project.check("--no-run").notes
    project.write({"lib/adding.py": "BROKEN = 1\n"})
    assert "submodule lib has uncommitted work" in project.run("check", "--no-run").stdout
