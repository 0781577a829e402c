"""A git that fails has not said no, and only repo/ passes it arguments."""

import re
from pathlib import Path

import pytest
from harness import Project
from sample import BASE, CHANGE

import demur
from demur.repo.commits import is_ancestor, log, merge_base
from demur.repo.config.policy import load_policy
from demur.repo.git import Repository


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    project = Project(tmp_path, BASE, "true")
    project.commit(CHANGE)
    return project


def test_a_history_that_git_cannot_read_is_not_taken_for_an_unrelated_one(project):
    project.commit({"a.txt": "a\n"})
    with Repository(project.root) as repository:
        assert [len(commit.parents) for commit in log(repository, "main..HEAD")] == [1, 1]
        assert is_ancestor(repository, "main", "HEAD") and not is_ancestor(repository, "HEAD", "main")
        assert not is_ancestor(repository, "1" * 40, "HEAD")
        lost = repository.commit("HEAD~1")
        (repository.git_dir / "objects" / lost[:2] / lost[2:]).unlink()
        with pytest.raises(demur.UsageError, match="`git merge-base` failed"):
            merge_base(repository, lost, "HEAD")


def test_no_other_package_passes_arguments_to_git():
    source = Path(demur.__file__).parent
    others = (file for file in source.rglob("*.py") if not file.is_relative_to(source / "repo"))
    speaks = re.compile(r"repository\.(run|run_in|line|ask)\(|start_git\(")
    assert not [file.name for file in others if speaks.search(file.read_text())]


def test_a_users_file_that_is_not_utf8_is_named(project, tmp_path):
    (file := tmp_path / "given").write_bytes("# one\n# café\n".encode("latin-1"))
    done = project.run("review", "--base", "main", "--handoff", str(file))
    assert done.returncode == 2 and "is not UTF-8 text (line 2)" in " ".join(done.stderr.split())
    with Repository(project.root) as repository, pytest.raises(demur.UsageError, match="given is not UTF-8 text"):
        load_policy(repository, "main", file)
