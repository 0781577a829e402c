import json

import pytest
from sample import CHANGE, SOURCE

pytestmark = pytest.mark.slow


def history(project, *args, **options):
    done = project.run("check", "--history", *args, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def past(bare):
    bare.commit({"shop.py": SOURCE.replace("sum", "len")}, "Count \x1b[2Jinstead")
    bare.commit(CHANGE, "Add shipping")
    return bare


def test_it_names_the_commit_that_it_would_have_stopped(past):
    found = history(past, "99999999999999")
    assert [commit["status"] for commit in found["commits"]] == ["passed", "failed"]
    assert (found["schema"], found["stopped"], found["incomplete"], found["skipped"]) == (1, 1, 0, 1)
    state = past.root / ".git" / "demur"
    jobs = {path: path.stat().st_ino for path in (state / "jobs").rglob("*")}
    row, closing, _ = past.run("check", "--history", "5").stdout.splitlines()
    assert row.startswith(f"{past.git('rev-parse', 'HEAD~1')[:8]}  Count \ufffd[2Jinstead  tests_failed  test_shop.py")
    assert closing == "1 of 2 commits would have been stopped"
    assert jobs and jobs == {path: path.stat().st_ino for path in (state / "jobs").rglob("*")}
    assert not (state / "cases").exists()


def test_merges_are_left_out_and_no_run_runs_nothing(past):
    past.git("checkout", "-q", "main")
    past.git("merge", "-q", "--no-ff", "work")
    found = history(past, "2", "--no-run")
    assert [commit["commit"] for commit in found["commits"]] == past.git("rev-parse", "work", "work~1").split()
    assert found["stopped"] == 0
    assert history(past, "1", "--no-run", "--head", "work~1")["commits"] == found["commits"][1:]


def test_todays_policy_applies_and_incomplete_is_counted_apart(past):
    past.git("checkout", "-q", "main")
    past.commit({"demur.toml": '[tests]\ncommand = "no-such-runner {junit}"\n'})
    found = history(past, "1", "--head", "work", config=False)
    assert (found["stopped"], found["incomplete"]) == (0, 1)
    closing, why = past.run("check", "--history", "1", "--head", "work", config=False).stdout.splitlines()
    assert closing.endswith("1 could not be checked") and "no-such-runner" in why


def test_a_shallow_clone_is_checked_as_far_as_it_goes(past):
    past.git("clone", "-q", "--depth=2", past.root.as_uri(), "../shallow")
    found = history(past, "10", "--no-run", cwd=past.folder / "shallow")
    assert ([commit["subject"] for commit in found["commits"]], found["skipped"]) == (["Add shipping"], 1)


@pytest.mark.parametrize("args", [["0"], ["1", "--base", "main"], ["1", "--head", "nowhere"], ["1", "--refactor"]])
def test_bad_usage(bare, args):
    done = bare.run("check", "--history", *args)
    assert done.returncode == 2 and "Traceback" not in done.stderr
