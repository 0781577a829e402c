"""What a pass covers: the gate answers for the commit, and a check for what it ran."""

import pytest
from harness import Project
from sample import BASE, CHANGE


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, BASE, "true")
    project.reviewer("openai")
    project.commit(CHANGE)
    return project


def gate(project, *flags):
    done = project.run("gate", "--base", "main", *flags)
    return done.returncode, done.stdout


def test_accepted_files_that_are_not_committed_are_named(project):
    project.write({"adding.py": "add = sum\n", "shop.py": CHANGE["shop.py"] + "import adding\n"})
    assert project.review()["verdict"] == "ACCEPT"
    assert gate(project)[0] == 1 and "not committed: adding.py, shop.py" in gate(project)[1]
    project.git("commit", "-am", "Leave the new file out")
    assert gate(project)[0] == 1 and "not committed: adding.py\n" in gate(project)[1]
    project.commit({})
    assert gate(project)[0] == 0


def test_an_accepted_commit_is_closed_beside_later_work_unless_it_is_asked_about_alone(project):
    assert project.review()["verdict"] == "ACCEPT"
    project.write({"notes.txt": "Ask about tax.\n"})
    assert gate(project)[0] == 1 and "notes.txt" in gate(project)[1]
    project.write({"shop.py": "broken\n"})
    assert gate(project)[0] == 1 and "shop.py" in gate(project)[1]
    assert gate(project, "--head", "HEAD")[0] == 0


@pytest.mark.slow
def test_a_base_that_moved_after_the_review_closes_the_gate_until_the_merge_is_tested(project):
    def move_main(files):
        project.git("checkout", "main")
        project.commit(files)
        project.git("checkout", "-")

    assert project.review()["verdict"] == "ACCEPT"
    for name in ("tax.py", "fees.py"):
        move_main({name: "RATE = 1\n"})
        assert gate(project)[0] == 1 and "main has moved on since the review" in gate(project)[1]
        assert project.review()["verdict"] == "ACCEPT"
        assert gate(project)[0] == 0


def test_a_check_that_ran_no_test_says_that_only_the_scans_passed(project):
    first = project.run("check", "--base", "main", "--no-run").stdout.partition("\n")[0]
    assert first.startswith("PASSED  the scans alone, on 2 files") and "no tests run" not in first
