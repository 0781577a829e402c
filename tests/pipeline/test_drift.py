"""A second look at the working tree sees every kind of edit, and nothing else."""

import subprocess

import pytest
from harness import Project

from demur.repo.git import Repository
from demur.repo.pin import pin_change

EDITS = {
    "same size, same instant": ("echo 3 > a.py", True),
    "new file": ("echo 1 > new.py", True),
    "deleted": ("rm b.py", True),
    "mode": ("chmod +x b.py", True),
    "ignored file forced in": ("echo 1 > x.log && git add -f x.log", True),
    "ignored file": ("echo 1 > x.log", False),
    "written again": ("echo 2 > a.py && touch b.py", False),
    "staged": ("git add a.py", False),
}


@pytest.mark.parametrize(("command", "moved"), EDITS.values(), ids=EDITS)
def test_a_second_look(tmp_path, command, moved):
    project = Project(tmp_path, {"a.py": "1\n", "b.py": "1\n", ".gitignore": "*.log\n"})
    project.write({"a.py": "2\n"})
    with Repository(project.root) as repository:
        change = pin_change(repository, "main")
        assert not change.has_moved()
        subprocess.run(command, shell=True, cwd=project.root, env=project.env, check=True)
        assert change.has_moved() is moved
